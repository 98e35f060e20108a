#!/usr/bin/env bash
# Uses ptxkit as other projects do, from outside the checkout: installed from build/, and fetched from git.
#
#   scripts/check-package.sh [parent|install|git]...     all three by default; `git` sees only what is committed
set -euo pipefail
source "$(dirname "$0")/common.sh"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$root/examples/standalone" "$scratch/"
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

# Shows the command's output only if it fails.
quietly() { "$@" >"$scratch/log" 2>&1 || { cat "$scratch/log" >&2 && return 1; }; }

# configure_project SOURCE NAME OPTION...: with neither optimisation nor debug information, which is the fastest.
configure_project() {
  quietly cmake -S "$1" -B "$scratch/$2" -G Ninja -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG= "${@:3}"
}

# run_standalone NAME OPTION...
run_standalone() {
  configure_project "$scratch/standalone" "$@"
  quietly cmake --build "$scratch/$1"
  quietly ctest --test-dir "$scratch/$1" --output-on-failure --no-tests=error
}

check_parent() { quietly cmake -S "$root/tests/package/parent" -B "$scratch/parent" -G Ninja; }

check_install() {
  local prefix="$scratch/moved prefix"
  [[ -f $build/CMakeCache.txt ]] || configure
  quietly build_targets ptxkit ptxkit_generator
  quietly cmake --install "$build" --prefix "$scratch/prefix"
  mv "$scratch/prefix" "$prefix"
  if grep -rIF -e "$root/" -e "$scratch" "$prefix"; then
    echo "These lines tie the package to where it was built or installed." >&2
    return 1
  fi
  quietly "$prefix/bin/ptxkit" check argmax --device sim
  run_standalone from-install -DCMAKE_PREFIX_PATH="$prefix"
  configure_project "$root/tests/package/installed" installed -DCMAKE_PREFIX_PATH="$prefix"
  quietly cmake --build "$scratch/installed"
}

# A parent's strict warnings must not trip over ptxkit's sources or headers.
check_git() {
  run_standalone from-git -DPTXKIT_GIT_URL="file://$root" -DCMAKE_CXX_FLAGS="-Werror -Wconversion -Wshadow"
}

(($# > 0)) || set -- parent install git
for part; do
  if [[ ! $part =~ ^(parent|install|git)$ ]]; then
    echo "usage: $0 [parent|install|git]..." >&2
    exit 2
  fi
  SECONDS=0
  "check_$part"
  echo "$part: passed in $SECONDS s"
done
