#!/usr/bin/env bash
# Checks and times a GPU. It needs the GPU's driver, Python 3.11, and the C and C++ runtimes of
# Debian 12 or a later system. A stage that needs more, such as PyTorch, is skipped without it.
#
#   run.sh FOLDER [PART_OR_STAGE...] [--small] [--device N]       --help has the rest
set -euo pipefail

here=$(dirname "$(readlink -f "$0")")
if [[ -e $here/cuda.tar.xz && ! -e $here/unpacked ]]; then
  python3 -m tarfile --extract "$here/cuda.tar.xz" "$here"
  : >"$here/unpacked"
fi
export PYTHONPATH=$here/python${PYTHONPATH:+:$PYTHONPATH}
export PYTHONSAFEPATH=1 HF_HUB_OFFLINE=1 HF_HUB_DISABLE_PROGRESS_BARS=1
exec python3 -m evidence "$@"
