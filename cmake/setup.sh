# Installing and building, for ./run and .ci/run, which set $root. Everything goes to standard error,
# so that standard output is mambacheck's alone. A failure exits with 2, since 1 is a verdict.

build_packages=(
  g++ cmake ninja-build libboost-dev libmpfr-dev libeigen3-dev libhwy-dev libtbb-dev libdlpack-dev
  libcli11-dev libfmt-dev nlohmann-json3-dev libgtest-dev librapidcheck-dev libbenchmark-dev
  libminizip-dev libmd-dev
)

fail() {
  echo "$*" >&2
  exit 2
}

# Without dpkg, CMake names what is missing.
install_packages() {
  command -v dpkg-query >/dev/null || return 0
  local installed package missing=()
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
  for package in "$@"; do
    [[ $installed$'\n' =~ (^|$'\n')"installed $package"$'\n' ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    fail "Some packages are missing. Install them, then run this again:
  sudo apt-get update && sudo apt-get install -y --no-install-recommends ${missing[*]}"
  fi
  echo "Installing ${missing[*]}" >&2
  { apt-get update -qq &&
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"; } >&2 ||
    fail "apt-get could not install them."
}

# The lock lets several commands start at once.
build() {
  mkdir -p "$root/build"
  (
    flock 9
    cd "$root"
    [[ -f build/build.ninja ]] || cmake --preset default --log-level=NOTICE || exit
    [[ $(ninja -C build -n "$1") == *"no work to do"* ]] || ninja -C build -j "$(nproc)" "$1"
  ) 9>"$root/build/.lock" >&2 || fail "The build failed."
}

install_python() {
  local venv=$root/build/venv
  { [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"; } >&2 &&
    "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$root/$1" >&2 ||
    fail "Could not install the Python packages of $1."
}
