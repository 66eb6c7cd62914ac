#!/usr/bin/env bash
# Prints the folder of an nvcc that can build the CUDA plugin. If the system has none, it first
# fetches NVIDIA's own packages from PyPI.
#
#   scripts/nvcc.sh
# shellcheck source=common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

(($# == 0)) || usage_error scripts/nvcc.sh

if own=$(PATH=$PATH:/usr/local/cuda/bin command -v nvcc) &&
  [[ $("$own" --list-gpu-code) == *sm_120* ]]; then
  dirname "$own"
  exit
fi

packages=$(fetch_from_pypi nvcc nvidia-cuda-nvcc==13.0.88 nvidia-cuda-crt==13.0.88 \
  nvidia-nvvm==13.0.88 nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85)
echo "$packages/nvidia/cu13/bin"
