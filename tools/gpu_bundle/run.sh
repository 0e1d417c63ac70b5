#!/usr/bin/env bash
# usage: ./run.sh [FOLDER]
# Tests and times opsel on this machine's GPU, within 8 minutes. Logs go to FOLDER (default: results).
# Exit status: 0 if every step passed, 1 if one failed, 3 if none failed but some were skipped.
set -uo pipefail
results=$(readlink -m "${1:-results}")
mkdir -p "$results" || exit 2
cd "$(dirname "$(readlink -f "$0")")" || exit 2
python=${PYTHON:-python3}
failed=0 skipped=0

# step NAME SECONDS COMMAND...
step() {
  local name=$1 limit=$2 start=$SECONDS outcome=passed
  shift 2
  timeout --kill-after=2 "$limit" "$@" >"$results/$name.log" 2>&1
  case $? in
    0) ;;
    124 | 137) outcome="FAILED: out of time" failed=1 ;;
    *) outcome=FAILED failed=1 ;;
  esac
  printf '%-20s %4d s  %s\n' "$name" $((SECONDS - start)) "$outcome"
  if [[ $outcome != passed ]]; then tail -n 15 "$results/$name.log"; fi
}

skip() {
  printf '%-28s skipped: %s\n' "$1" "$2"
  skipped=1
}

# cuBLAS comes from the toolkit, or else from the packages that pip installed with PyTorch.
cuda=${CUDA_HOME:-/usr/local/cuda}
packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))' 2>/dev/null)
libraries=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$cuda/lib64:$packages/nvidia/cu13/lib
PATH=$PATH:$cuda/bin
export OPSEL_CUDA_MODULE=${OPSEL_CUDA_MODULE:-$(echo "$PWD"/lib*/libopsel_cuda.so)}
with_libraries=(env "LD_LIBRARY_PATH=$PWD/tests/lib:$libraries" GTEST_BRIEF=1)
on_gpu=("${with_libraries[@]}" OPSEL_TEST_DEVICE=cuda)

compare() {
  if "$python" -c 'import numpy, torch' 2>/dev/null; then
    step "$1" "$2" "$python" -B -m tools.gpu_bundle.compare --opsel bin/opsel \
      --libraries "$libraries" --json "$results/$1.json" "${@:3}"
  else
    skip "$1" "$python lacks PyTorch or NumPy; set PYTHON"
  fi
}

step cpu_conformance 25 "${with_libraries[@]}" tests/opsel_conformance_test --gtest_filter='*/matmul'

if ! reason=$(LD_LIBRARY_PATH=$libraries bin/opsel info --device cuda 2>&1); then
  compare cpu_benchmark 150 --device cpu --shrink 16
  skip "every GPU step" "$reason"
else
  echo "$reason" >"$results/info.log"
  step conformance 120 "${on_gpu[@]}" OPSEL_TEST_PROBLEMS=120 tests/opsel_conformance_test
  step capture 15 "${on_gpu[@]}" tests/opsel_cuda_test --gtest_filter='Capture.*'
  step runtime 40 "${on_gpu[@]}" tests/opsel_cuda_test --gtest_filter='-Capture.*'
  if command -v compute-sanitizer >/dev/null; then
    # Some tests provoke errors from CUDA's interface on purpose.
    sanitize=(compute-sanitizer --error-exitcode 1 --report-api-errors no)
    sample=(tests/opsel_conformance_test --gtest_filter='Operators/*')
    step memcheck 45 "${on_gpu[@]}" OPSEL_TEST_PROBLEMS=10 "${sanitize[@]}" "${sample[@]}"
    step memcheck_bad_data 20 "${on_gpu[@]}" "${sanitize[@]}" tests/opsel_cuda_test \
      --gtest_filter='*OnTheDevice:*OutsideThePlane'
    step racecheck 40 "${on_gpu[@]}" OPSEL_TEST_PROBLEMS=3 "${sanitize[@]}" --tool racecheck \
      --kernel-name kns=run_blocks "${sample[@]}"
  else
    skip compute-sanitizer "it is not on PATH or in $cuda/bin"
  fi
  compare benchmark 140 --device cuda --seconds 120
fi

cat "$results"/*benchmark.log 2>/dev/null
exit $((failed ? 1 : skipped ? 3 : 0))
