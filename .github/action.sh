#!/usr/bin/env bash
# The step of action.yml. Its inputs come through the environment, so that none is read as code.
set -euo pipefail
root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")

executable=${MC_EXECUTABLE:-}
if [[ -z $executable ]]; then
  executable=$root/run
  if ((EUID != 0)); then
    sudo "$root/.github/install.sh"
  fi
fi

read -r -d '' -a flags <<<"${MC_FLAGS:-}" || true
flags+=(--json "$MC_REPORTS.json" --junit "$MC_REPORTS.xml")
flags+=(--markdown "$MC_REPORTS.md" --html "$MC_REPORTS.html")
[[ -z ${MC_SHARD:-} ]] || flags+=(--shard "$MC_SHARD")
[[ -z ${MC_KNOWN_FAILURES:-} ]] || flags+=(--known-failures "$MC_KNOWN_FAILURES")
[[ -z ${MC_BASELINE:-} ]] || flags+=(--baseline "$MC_BASELINE")

targets=()
while read -r target; do
  if [[ $MC_COMMAND == report && -d $target ]]; then
    targets+=("$target"/*.json)
  elif [[ -n $target ]]; then
    targets+=("$target")
  fi
done <<<"${MC_TARGETS:-}"
((${#targets[@]} == 0)) || flags+=(-- "${targets[@]}")

mkdir -p -- "$(dirname -- "$MC_REPORTS")"
# An earlier step's summary must not stand for this one. Each report is a new file, with a new inode.
identity() { stat -c '%i %y' -- "$MC_REPORTS.md" 2>/dev/null || true; }
earlier=$(identity)
# The runner takes lines that begin with :: for commands, and an implementation may print anything.
token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "::stop-commands::$token"
status=0
"$executable" "$MC_COMMAND" "${flags[@]}" 2>&1 || status=$?
printf '\n::%s::\n' "$token"

[[ $(identity) == "$earlier" ]] || cat -- "$MC_REPORTS.md" >>"$GITHUB_STEP_SUMMARY"
echo "status=$status" >>"$GITHUB_OUTPUT"
exit "$status"
