#!/usr/bin/env bash
# Installs what the build needs. Only this runs as root on a hosted runner.
set -euo pipefail
root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
source "$root/cmake/setup.sh"
install_packages "${build_packages[@]}"
