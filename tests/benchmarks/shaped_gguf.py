"""Writes a GGUF file with a published model's shapes and seeded random weights.

Speed depends on shapes and encodings, not on what the weights mean, so these files benchmark any
engine without a download. Their output is noise: never judge accuracy on them.
"""

import argparse
import functools
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import shapes
from benchmarks.shapes import MIXES, SHAPES, Encoding, Mix, Shape, Tensor, tensors

ALIGNMENT = 32
SPREAD = 0.02

# A matrix repeats this many random blocks. It is prime, so as many rows in succession all differ.
POOL_BLOCKS = 160_001

# Random attention gives every token much the same output. Unless each token's own embedding
# outweighs that in every layer, they all choose the same few experts.
EMBEDDING_GAIN = 200

Value = int | float | str | list[str] | list[int]


@functools.lru_cache(maxsize=4)
def _pool(encoding: Encoding, gain: float) -> bytes:
    rng = np.random.default_rng(0)
    if encoding.block_weights == 1:
        values = rng.normal(0, gain * SPREAD, POOL_BLOCKS).astype("<f4")
        halves = values.astype("<f2") if encoding == shapes.F16 else values.view("<u2")[1::2]
        return halves.tobytes()
    noise = bytearray(rng.bytes(POOL_BLOCKS * encoding.block_bytes))
    blocks = np.frombuffer(noise, np.uint8).reshape(POOL_BLOCKS, -1)
    if encoding == shapes.Q8_0:
        blocks[blocks == 0x80] = 0  # No quantizer emits -128.
    if encoding == shapes.MXFP4:
        blocks[:, 0] = 127 + round(np.log2(gain * SPREAD / 3))  # Its codes spread by about 3.
    # A random sign for each block keeps the weights' mean at zero.
    gains = gain * rng.uniform(0.5, 1.5, (POOL_BLOCKS, 1)) * rng.choice([-1, 1], (POOL_BLOCKS, 1))
    for offset, scale in encoding.scales:
        blocks[:, offset : offset + 2] = (gains * scale).astype("<f2").view(np.uint8)
    return bytes(noise)


def _floats(rng: np.random.Generator, tensor: Tensor) -> bytes:
    size = tensor.dimensions[::-1]
    if tensor.name.endswith("ssm_a"):
        values = rng.uniform(-0.4, -0.01, size)
    elif tensor.name.endswith(("ssm_conv1d.weight", "shortconv.conv.weight")):
        values = rng.normal(0, 0.5, size)
    elif tensor.name.endswith("ffn_gate_inp.weight"):
        # Some experts are several times as popular as others.
        values = rng.normal(0, SPREAD, size) * rng.lognormal(0, 0.2, (size[0], 1))
    else:
        values = rng.normal(1, 0.05, size)
    return values.astype("<f4").tobytes()


def _contents(
    rng: np.random.Generator, shape: Shape, tensor: Tensor
) -> Iterator[bytes | memoryview]:
    if tensor.encoding == shapes.F32:
        yield _floats(rng, tensor)
        return
    is_input_only = tensor.name == "token_embd.weight" and not shape.tied
    pool = memoryview(_pool(tensor.encoding, EMBEDDING_GAIN if is_input_only else 1))
    start, left = int(rng.integers(POOL_BLOCKS)) * tensor.encoding.block_bytes, tensor.size
    while left:
        piece = pool[start : start + left]
        yield piece
        start, left = 0, left - len(piece)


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
    if delta := shape.delta:
        model["full_attention_interval"] = delta.interval
        model["rope.dimension_count"] = 64
        model["rope.dimension_sections"] = [11, 11, 10, 0]
        model["ssm.conv_kernel"] = delta.taps
        model["ssm.state_size"] = delta.head_dim
        model["ssm.group_count"] = model["ssm.time_step_rank"] = delta.heads
        model["ssm.inner_size"] = delta.heads * delta.head_dim
    if latent := shape.latent:
        model["feed_forward_length"] = latent.dense_ffn
        model["leading_dense_block_count"] = 1
        model["expert_shared_count"] = latent.shared_experts
        model["expert_weights_scale"] = 1.0
        model["vocab_size"] = shape.vocabulary
        model["attention.kv_lora_rank"] = model["attention.value_length"] = latent.rank
        model["attention.q_lora_rank"] = latent.query_rank
        model["attention.key_length"] = latent.rank + latent.rope_dim
        model["attention.key_length_mla"] = shape.head_dim + latent.rope_dim
        model["attention.value_length_mla"] = shape.head_dim
        model["rope.dimension_count"] = latent.rope_dim
    if kinds := shape.pattern[: shape.layers]:
        model["attention.head_count_kv"] = [shape.kv_heads * (kind in "a*") for kind in kinds]
    if "c" in kinds:
        model["shortconv.l_cache"] = shapes.SHORT_TAPS
    if mamba := shape.mamba:
        model["feed_forward_length"] = [shape.ffn * (kind == "-") for kind in kinds]
        model["attention.layer_norm_epsilon"] = 1e-6
        model["ssm.conv_kernel"] = mamba.taps
        model["ssm.state_size"] = mamba.state_dim
        model["ssm.group_count"] = mamba.groups
        model["ssm.time_step_rank"] = mamba.heads
        model["ssm.inner_size"] = mamba.inner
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


def write_shaped_gguf(
    shape: Shape, mix: Mix, path: Path, overrides: dict[str, Value] | None = None
) -> None:
    """The file appears under its name only once it is whole."""
    table = tensors(shape, mix)
    rng = np.random.default_rng(0)
    partial = path.with_suffix(".partial")
    with partial.open("wb") as out:
        out.write(_header(_metadata(shape, mix) | (overrides or {}), table))
        for tensor in table:
            out.write(bytes(-out.tell() % ALIGNMENT))
            out.writelines(_contents(rng, shape, tensor))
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
