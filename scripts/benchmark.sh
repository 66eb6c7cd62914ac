#!/usr/bin/env bash
# Builds Tenon, and sets its speed beside its peers' and the machine's ceilings. --help lists the
# options. The first run compiles llama.cpp for this machine, which takes minutes; set PEER_PYTHON
# to a Python that already has numpy and llama-cpp-python to use that one.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
peer=$root/.venv-peer
pins=(llama-cpp-python==0.3.38 numpy==2.4.6)

# The stamp names the CPU's features too, since the build is of no use on another CPU.
make_peer() {
  local stamp
  stamp="${pins[*]} $(grep -m1 -E '^(flags|Features)' /proc/cpuinfo)"
  if [[ -f $peer/stamp && $(<"$peer/stamp") == "$stamp" ]]; then return; fi
  echo "Compiling llama.cpp for this machine, in $peer"
  python3 -m venv --clear "$peer"
  CMAKE_ARGS=-DLLAVA_BUILD=OFF "$peer/bin/pip" install --quiet --no-cache-dir \
    --no-binary llama-cpp-python "${pins[@]}"
  echo "$stamp" >"$peer/stamp"
}

build_tenon() {
  cmake -S "$root" --preset test --log-level=WARNING
  cmake --build "$root/build" --target host/all plugins/all roofline
}

"$root/scripts/packages.sh" test >&2
if [[ -z ${PEER_PYTHON:-} ]]; then make_peer >&2; fi
build_tenon >&2
PYTHONPATH=$root/tests exec "${PEER_PYTHON:-$peer/bin/python}" -m benchmarks.compare "$@"
