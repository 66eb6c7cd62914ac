"""The shapes of published models, the tensors of their GGUF files, and the cost of running them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Shape:
    architecture: str
    layers: int
    hidden: int
    ffn: int
    heads: int
    kv_heads: int
    head_dim: int
    vocabulary: int
    tied: bool
    experts: int = 0
    experts_used: int = 0


SHAPES = {
    "qwen3-0.6b": Shape("qwen3", 28, 1024, 3072, 16, 8, 128, 151936, True),
    "qwen3-4b": Shape("qwen3", 36, 2560, 9728, 32, 8, 128, 151936, True),
    "llama-3.2-1b": Shape("llama", 16, 2048, 8192, 32, 8, 64, 128256, True),
    "qwen3-30b-a3b": Shape("qwen3moe", 48, 2048, 768, 32, 4, 128, 151936, False, 128, 8),
}


@dataclass(frozen=True)
class Encoding:
    type_id: int
    block_weights: int
    block_bytes: int
    # The byte offset of each f16 scale in a block, and a value for it that keeps activations tame.
    scales: tuple[tuple[int, float], ...] = ()


F32 = Encoding(0, 1, 4)
Q4_0 = Encoding(2, 32, 18, ((0, 4e-3),))
Q8_0 = Encoding(8, 32, 34, ((0, 2.5e-4),))
Q4_K = Encoding(12, 256, 144, ((0, 8e-5), (2, 6e-4)))
Q6_K = Encoding(14, 256, 210, ((208, 1.5e-5),))


@dataclass(frozen=True)
class Mix:
    """Which encodings a type of file holds."""

    file_type: int
    base: Encoding
    promoted: Encoding  # For the value and down projections of about half the layers.
    head: Encoding


MIXES = {
    "Q4_K_M": Mix(15, Q4_K, Q6_K, Q6_K),
    "Q4_0": Mix(2, Q4_0, Q4_0, Q6_K),
    "Q8_0": Mix(7, Q8_0, Q8_0, Q8_0),
}


@dataclass(frozen=True)
class Tensor:
    name: str
    dimensions: tuple[int, ...]  # Innermost first. A third counts experts.
    encoding: Encoding

    @property
    def weights(self) -> int:
        return math.prod(self.dimensions)

    @property
    def size(self) -> int:
        return self.weights // self.encoding.block_weights * self.encoding.block_bytes


def _head(shape: Shape, mix: Mix) -> Tensor:
    name = "token_embd.weight" if shape.tied else "output.weight"
    return Tensor(name, (shape.hidden, shape.vocabulary), mix.head)


def _layer(shape: Shape, mix: Mix, index: int) -> Iterator[Tensor]:
    def tensor(name: str, encoding: Encoding, *dimensions: int) -> Tensor:
        return Tensor(f"blk.{index}.{name}.weight", dimensions, encoding)

    edge = shape.layers // 8
    promoted = index < edge or index >= 7 * shape.layers // 8 or (index - edge) % 3 == 2
    wide = mix.promoted if promoted else mix.base
    queries, keys = shape.heads * shape.head_dim, shape.kv_heads * shape.head_dim

    yield tensor("attn_norm", F32, shape.hidden)
    yield tensor("attn_q", mix.base, shape.hidden, queries)
    yield tensor("attn_k", mix.base, shape.hidden, keys)
    yield tensor("attn_v", wide, shape.hidden, keys)
    yield tensor("attn_output", mix.base, queries, shape.hidden)
    yield tensor("ffn_norm", F32, shape.hidden)
    if shape.architecture != "llama":
        yield tensor("attn_q_norm", F32, shape.head_dim)
        yield tensor("attn_k_norm", F32, shape.head_dim)
    suffix, stack = ("_exps", [shape.experts]) if shape.experts else ("", [])
    if shape.experts:
        yield tensor("ffn_gate_inp", F32, shape.hidden, shape.experts)
    yield tensor(f"ffn_gate{suffix}", mix.base, shape.hidden, shape.ffn, *stack)
    yield tensor(f"ffn_up{suffix}", mix.base, shape.hidden, shape.ffn, *stack)
    yield tensor(f"ffn_down{suffix}", wide, shape.ffn, shape.hidden, *stack)


def _layers(shape: Shape, mix: Mix) -> list[Tensor]:
    return [tensor for index in range(shape.layers) for tensor in _layer(shape, mix, index)]


def tensors(shape: Shape, mix: Mix) -> list[Tensor]:
    untied = Tensor("token_embd.weight", (shape.hidden, shape.vocabulary), mix.base)
    norm = Tensor("output_norm.weight", (shape.hidden,), F32)
    return [*([] if shape.tied else [untied]), norm, _head(shape, mix), *_layers(shape, mix)]


@dataclass(frozen=True)
class Cost:
    """The least work that one token takes."""

    bytes_read: float  # Of weights, and of an F16 cache.
    multiply_adds: float  # With weights. Attention's are not integer products.


def cost(shape: Shape, mix: Mix, *, rows: int, sequences: int, position: float) -> Cost:
    """For a step of `rows` tokens in all, from sequences that are at `position`."""
    head = _head(shape, mix)
    cache_per_token = shape.layers * 2 * shape.kv_heads * shape.head_dim * 2
    bytes_read = head.size + sequences * position * cache_per_token
    multiply_adds = float(sequences * head.weights)
    for tensor in _layers(shape, mix):
        used = shape.experts_used / shape.experts if len(tensor.dimensions) == 3 else 1.0
        bytes_read += tensor.size * (1 - (1 - used) ** rows)
        if len(tensor.dimensions) > 1:
            multiply_adds += rows * tensor.weights * used
    return Cost(bytes_read / rows, multiply_adds / rows)
