#!/usr/bin/env bash
# Builds Tenon, and sets its speed beside its peers' and the machine's ceilings. --help lists the
# options. The first run compiles llama.cpp for this machine, which takes minutes, and fetches the
# other peers from PyPI. Set PEER_PYTHON to a Python that already has numpy and llama-cpp-python to
# use that one.
caller=$PWD
# shellcheck source=common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

root=$PWD
peer=$root/.venv-peer
pins=(llama-cpp-python==0.3.38 numpy==2.4.6)
# OpenVINO's exporter cannot trace a model with a later torch.
wheels=(openvino-genai==2026.4.1.0 optimum-intel==2.4.0 nncf==3.4.0 torch==2.11.0
  onnxruntime-genai==0.18.0 onnx onnx-ir)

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
packages=$(fetch_from_pypi peers "${wheels[@]}")
cd "$caller"
PYTHONPATH=$root/tests exec "${PEER_PYTHON:-$peer/bin/python}" -m benchmarks.compare \
  --wheels "${packages%/lib/*}/bin/python" "$@"
