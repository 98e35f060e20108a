#!/usr/bin/env bash
# Runs the GPU bundle: the device tests side by side, then the benchmarks one at a time.
#
#   run.sh [all|tests|bench] [RESULTS_FOLDER]
#
# Each step's output goes to RESULTS_FOLDER/<step>.log, by default under ./results. A missing GPU is a
# failure, unless PTXKIT_DEVICE chooses otherwise. A step is stopped after PTXKIT_STEP_SECONDS (240).
set -uo pipefail
shopt -s nullglob

what=${1:-all}
if [[ ! $what =~ ^(all|tests|bench)$ ]]; then
  echo "usage: $0 [all|tests|bench] [RESULTS_FOLDER]" >&2
  exit 2
fi
bundle=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${2:-results}" && cd "${2:-results}" && : >summary.txt || exit 2

export PATH=$bundle/bin:$PATH
export PTXKIT_DEVICE=${PTXKIT_DEVICE:-cuda}
export PTXKIT_TEST_DATA=$bundle/data
carried=(env "LD_LIBRARY_PATH=$bundle/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}")

# step NAME COMMAND...
step() {
  local name=$1 start=$SECONDS verdict=passed
  shift
  timeout "${PTXKIT_STEP_SECONDS:-240}" "$@" >"$name.log" 2>&1
  case $? in
    0) ;;
    124) verdict=TIMEOUT ;;
    *) verdict=FAILED ;;
  esac
  printf '%-8s %-28s %4d s\n' "$verdict" "$name" $((SECONDS - start)) | tee -a summary.txt
}

run_tests() {
  step check ptxkit check &
  step runtime_fault "${carried[@]}" "$bundle/tests/runtime_test" '[fault]' &
  for program in "$bundle"/tests/*; do
    while (($(jobs -pr | wc -l) >= $(nproc))); do wait -n; done
    step "${program##*/}" "${carried[@]}" "$program" &
  done
  wait
}

run_benchmarks() {
  step bench ptxkit bench && cat bench.log
  for program in "$bundle"/bench/*_{bench,example}; do
    step "${program##*/}" "${carried[@]}" "$program"
  done
  if [[ -f $bundle/bench/peers.py ]]; then step peers python3 "$bundle/bench/peers.py" && cat peers.log; fi
}

ptxkit devices | tee devices.log
[[ $what == bench ]] || run_tests
[[ $what == tests ]] || run_benchmarks

mapfile -t failures < <(awk '$1 != "passed" { print $2 }' summary.txt)
for name in "${failures[@]}"; do
  printf '\n--- the end of %s.log\n' "$name"
  tail -n 25 "$name.log"
done
printf '\n%s\n%d of %d steps failed. The logs are in %s.\n' "$(sort summary.txt)" "${#failures[@]}" \
  "$(wc -l <summary.txt)" "$PWD"
((${#failures[@]} == 0))
