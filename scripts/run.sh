#!/usr/bin/env bash
# Installs what is missing, builds the ptxkit command, and runs it with these arguments, or else `check`.
set -euo pipefail
source "$(dirname "$0")/common.sh"

# Standard output is the command's alone.
{
  if [[ ! -x $build/bin/ptxkit ]]; then
    install_build_dependencies
    configure -DPTXKIT_BUILD_TOOLS=ON
  fi
  build_targets ptxkit
} >&2 </dev/null
exec "$build/bin/ptxkit" "${@:-check}"
