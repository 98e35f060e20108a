#!/usr/bin/env bash
# Builds and tests everything, with warnings as errors, at both ends of the supported compilers and libraries.
#
#   scripts/check-toolchains.sh [COMPILER:LIBRARIES]...     by default g++-12:system clang++-19:current
#
# `system` is the installed abseil and Catch2; Debian 12 has the oldest that ptxkit supports. `current` is the
# newest of conda-forge, which needs micromamba. Each pair is built in build-toolchains-<compiler>-<libraries>/.
set -euo pipefail
source "$(dirname "$0")/common.sh"

current=$root/build-toolchains-libraries

check() {
  local compiler=$1 libraries=$2 options=()
  build=$root/build-toolchains-${compiler##*/}-$libraries
  if [[ $libraries == current ]]; then
    [[ -d $current ]] ||
      micromamba create --yes --quiet --prefix "$current" --override-channels --channel conda-forge libabseil catch2
    # They need the newer C++ library that comes with them.
    options=(-DCMAKE_PREFIX_PATH="$current" -DCMAKE_EXE_LINKER_FLAGS="-L$current/lib -Wl,-rpath,$current/lib")
  fi
  configure -DCMAKE_CXX_COMPILER="$compiler" -DPTXKIT_WERROR=ON "${options[@]}"
  "$compiler" --version | sed -n 1p
  grep -E '^(absl|Catch2)_DIR' "$build/CMakeCache.txt"
  build_targets all
  ctest --test-dir "$build" --parallel "${CTEST_PARALLEL_LEVEL:-$(nproc)}" --output-on-failure --no-tests=error
}

(($# > 0)) || set -- g++-12:system clang++-19:current
for pair; do
  if [[ ! $pair =~ ^(.+):(system|current)$ ]]; then
    echo "usage: $0 [COMPILER:system|COMPILER:current]..." >&2
    exit 2
  fi
  check "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}"
done
