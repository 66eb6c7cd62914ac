"""Writes model.gguf, and the folder `decoded` with its values, by the `gguf` package on the path.

Arguments: a tiny checkpoint, an encoding, and the folder to write in.
"""

import sys
from pathlib import Path

import torch
from support import gguf_writer
from support.tiny_models import edited_copy

source, encoding, out = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])


def as_fp8(matrix, _encoding):
    """The package only decodes it."""
    return torch.from_numpy(matrix).to(torch.float8_e4m3fn).view(torch.uint8).numpy()


def decoded(tensors):
    return {k: gguf_writer.as_stored(v, encoding) if v.ndim == 2 else v for k, v in tensors.items()}


if encoding == "F8_E4M3":
    gguf_writer.encode = as_fp8
gguf_writer.write_gguf(source, out / "model.gguf", encoding)
edited_copy(source, out / "decoded", edit_tensors=decoded)
