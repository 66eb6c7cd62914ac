"""Writes a GGUF file with a published model's shapes and seeded random weights.

Speed depends on shapes and encodings, not on what the weights mean, so these files benchmark any
engine without a download. Their output is noise: never judge accuracy on them.
"""

import argparse
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.shapes import F32, MIXES, Q8_0, SHAPES, Mix, Shape, Tensor, tensors

ALIGNMENT = 32

Value = int | float | str | list[str] | list[int]


def _random_weights(rng: np.random.Generator, tensor: Tensor) -> bytes:
    encoding = tensor.encoding
    if encoding == F32:
        mean = 1.0 if len(tensor.dimensions) == 1 else 0.0
        return rng.normal(mean, 0.05, tensor.weights).astype("<f4").tobytes()
    noise = bytearray(rng.bytes(tensor.size))
    blocks = np.frombuffer(noise, np.uint8).reshape(-1, encoding.block_bytes)
    if encoding == Q8_0:
        blocks[blocks == 0x80] = 0  # No quantizer emits -128.
    # A random sign per block keeps the weights' mean at zero, so expert routing stays spread out.
    gain = rng.uniform(0.5, 1.5, (len(blocks), 1)) * rng.choice([-1.0, 1.0], (len(blocks), 1))
    for offset, scale in encoding.scales:
        blocks[:, offset : offset + 2] = (gain * scale).astype("<f2").view(np.uint8)
    return bytes(noise)


def _vocabulary(size: int) -> list[str]:
    """The 256 byte-level tokens, one merge, fillers, and two special tokens at the end."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = [chr(b) for b in printable] + [chr(256 + n) for n in range(256 - len(printable))]
    tokens.append("ab")
    tokens += [f"\u0120w{n}" for n in range(size - len(tokens) - 2)]
    return [*tokens, "<|im_start|>", "<|im_end|>"]


def _metadata(shape: Shape, mix: Mix) -> dict[str, Value]:
    model: dict[str, Value] = {
        "block_count": shape.layers,
        "context_length": 32768,
        "embedding_length": shape.hidden,
        "feed_forward_length": shape.ffn * max(shape.experts_used, 1),
        "attention.head_count": shape.heads,
        "attention.head_count_kv": shape.kv_heads,
        "attention.key_length": shape.head_dim,
        "attention.value_length": shape.head_dim,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.freq_base": 1e6,
    }
    if shape.experts:
        model["expert_count"] = shape.experts
        model["expert_used_count"] = shape.experts_used
        model["expert_feed_forward_length"] = shape.ffn
    return {
        "general.architecture": shape.architecture,
        "general.name": "random weights",
        "general.file_type": mix.file_type,
        "general.quantization_version": 2,
        **{f"{shape.architecture}.{key}": value for key, value in model.items()},
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen2",
        "tokenizer.ggml.tokens": _vocabulary(shape.vocabulary),
        "tokenizer.ggml.token_type": [1] * (shape.vocabulary - 2) + [3, 3],
        "tokenizer.ggml.merges": ["a b"],
        "tokenizer.ggml.bos_token_id": shape.vocabulary - 2,
        "tokenizer.ggml.eos_token_id": shape.vocabulary - 1,
        "tokenizer.chat_template": (
            "{% for m in messages %}<|im_start|>{{ m['role'] }}\n{{ m['content'] }}<|im_end|>\n"
            "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
        ),
    }


def _text(value: str) -> bytes:
    return struct.pack("<Q", len(value.encode())) + value.encode()


def _typed(value: Value) -> bytes:
    if isinstance(value, int):
        return struct.pack("<II", 4, value)
    if isinstance(value, float):
        return struct.pack("<If", 6, value)
    if isinstance(value, str):
        return struct.pack("<I", 8) + _text(value)
    if isinstance(value[0], str):
        return struct.pack("<IIQ", 9, 8, len(value)) + b"".join(_text(str(v)) for v in value)
    return struct.pack(f"<IIQ{len(value)}i", 9, 5, len(value), *value)


def _header(metadata: dict[str, Value], table: list[Tensor]) -> bytes:
    parts = [b"GGUF", struct.pack("<IQQ", 3, len(table), len(metadata))]
    parts += [_text(key) + _typed(value) for key, value in metadata.items()]
    offset = 0
    for tensor in table:
        rank = len(tensor.dimensions)
        fields = (rank, *tensor.dimensions, tensor.encoding.type_id, offset)
        parts.append(_text(tensor.name) + struct.pack(f"<I{rank}QIQ", *fields))
        offset += tensor.size + -tensor.size % ALIGNMENT
    return b"".join(parts)


def write_shaped_gguf(shape: Shape, mix: Mix, path: Path) -> None:
    """The file appears under its name only once it is whole."""
    table = tensors(shape, mix)
    rng = np.random.default_rng(0)
    partial = path.with_suffix(".partial")
    with partial.open("wb") as out:
        out.write(_header(_metadata(shape, mix), table))
        for tensor in table:
            out.write(bytes(-out.tell() % ALIGNMENT))
            out.write(_random_weights(rng, tensor))
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("mix", choices=MIXES)
    parser.add_argument("output", type=Path)
    parser.add_argument("--layers", type=int, help="in place of the published model's")
    arguments = parser.parse_args()
    shape = SHAPES[arguments.shape]
    shape = replace(shape, layers=arguments.layers or shape.layers)
    write_shaped_gguf(shape, MIXES[arguments.mix], arguments.output)


if __name__ == "__main__":
    main()
