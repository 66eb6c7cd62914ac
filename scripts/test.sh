#!/usr/bin/env bash
# Installs what the tests need, builds with warnings as errors, lints, and runs the tests.
#
#   scripts/test.sh [--full]
#
# --full adds the slow tests, the emulated CPUs, the comparisons with llama.cpp, and the sanitizer
# builds, with a little fuzzing.
# shellcheck source=common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

[[ $* == "" || $* == --full ]] || usage_error "scripts/test.sh [--full]"

# The environment is mostly a download, so it is made while the C++ compiles. It gets a process
# group of its own, so that pip too can be stopped if the build fails.
build_and_make_environment() {
  set -m
  scripts/python-env.sh </dev/null >/dev/null &
  set +m
  maker=$!
  trap 'kill -- -$maker 2>/dev/null || true' EXIT
  build_preset test
  wait $maker
  trap - EXIT
}

run_ctest() {
  announce "Running the C++ tests of the $1 preset"
  ctest --preset "$1" --parallel "$jobs" --no-tests=error
}

# A file's tests stay on one worker, since they share costly fixtures. Each worker holds torch and
# a model or two, hence the cap.
run_pytest() {
  announce "Running the Python tests"
  OMP_NUM_THREADS=1 "$environment/bin/pytest" --numprocesses "$jobs" --maxprocesses 4 \
    --dist loadfile --durations 10 "$@"
}

# run_sanitized PRESET MARKERS FOLDER...
run_sanitized() {
  build_preset "$1"
  run_ctest "$1"
  TENON_TEST_BUILD_DIR=build-$1 run_pytest -m "($2) and not unsanitized" "${@:3}"
}

if [[ $* == --full ]]; then scripts/packages.sh full; else scripts/packages.sh test; fi
PATH=$(scripts/nvcc.sh):$PATH
jobs=$(job_count)
build_and_make_environment
environment=$(scripts/python-env.sh "$@")

scripts/lint.sh
run_ctest test
if [[ $* == --full ]]; then
  run_pytest -m "not libfuzzer"
  run_sanitized asan "libfuzzer or not full" tests/core tests/fuzz tests/host tests/loaders
  run_sanitized tsan "not full and not heavy" tests/host/server
else
  run_pytest -m "not full and not libfuzzer"
fi
announce "Everything passed"
