"""The shapes of published models, the tensors of their GGUF files, and the cost of running them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class DeltaNet:
    """What takes the place of attention in all but every `interval`th layer of a hybrid."""

    heads: int
    head_dim: int
    taps: int = 4
    interval: int = 4


@dataclass(frozen=True)
class Mamba:
    heads: int
    head_dim: int
    state_dim: int
    groups: int
    taps: int = 4

    @property
    def inner(self) -> int:
        return self.heads * self.head_dim

    @property
    def channels(self) -> int:
        return self.inner + 2 * self.groups * self.state_dim


@dataclass(frozen=True)
class Latent:
    """DeepSeek's attention, with the MLPs that go with it. `head_dim` is that of the values."""

    rank: int
    rope_dim: int
    dense_ffn: int  # Of the first layer, which has no experts.
    shared_experts: int
    # Both peers tell V2-Lite, whose queries come from one matrix, by its 27 layers. With fewer it
    # needs two, which at this rank have 4% more weights than the one.
    query_rank: int = 1280


SHORT_TAPS = 3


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
    delta: DeltaNet | None = None
    # A letter for each layer of the other hybrids. With an MLP: c for a short convolution, a for
    # attention. Alone: M for Mamba, * for attention, - for an MLP without a gate.
    pattern: str = ""
    mamba: Mamba | None = None
    latent: Latent | None = None

    def kind_of(self, layer: int) -> str:
        return self.pattern[layer] if self.pattern else "a"

    def delta_of(self, layer: int) -> DeltaNet | None:
        return self.delta if self.delta and (layer + 1) % self.delta.interval else None


SHAPES = {
    "qwen3-0.6b": Shape("qwen3", 28, 1024, 3072, 16, 8, 128, 151936, True),
    "qwen3-4b": Shape("qwen3", 36, 2560, 9728, 32, 8, 128, 151936, True),
    "qwen3-8b": Shape("qwen3", 36, 4096, 12288, 32, 8, 128, 151936, False),
    "llama-3.2-1b": Shape("llama", 16, 2048, 8192, 32, 8, 64, 128256, True),
    "qwen3-30b-a3b": Shape("qwen3moe", 48, 2048, 768, 32, 4, 128, 151936, False, 128, 8),
    "qwen3.5-0.8b": Shape(
        "qwen35", 24, 1024, 3584, 8, 2, 256, 248320, True, 0, 0, DeltaNet(16, 128)
    ),
    "lfm2-1.2b": Shape("lfm2", 16, 2048, 8192, 32, 8, 64, 65536, True, pattern="ccaccaccacacacac"),
    "nemotron-h-8b": replace(
        Shape("nemotron_h", 52, 4096, 21504, 32, 8, 128, 131072, False),
        pattern="M-M-M-M*-" + "M-M-M-M-M*-" * 3 + "M-M-M-M-M-",
        mamba=Mamba(128, 64, 128, 8),
    ),
    "deepseek-v2-lite": replace(
        Shape("deepseek2", 27, 2048, 1408, 16, 1, 128, 102400, False, 64, 6),
        latent=Latent(512, 64, 10944, 2),
    ),
}


@dataclass(frozen=True)
class Encoding:
    type_id: int
    block_weights: int
    block_bytes: int
    # The byte offset of each f16 scale in a block, and a value that spreads the weights by 0.02.
    scales: tuple[tuple[int, float], ...] = ()


F32 = Encoding(0, 1, 4)
F16 = Encoding(1, 1, 2)
BF16 = Encoding(30, 1, 2)
Q4_0 = Encoding(2, 32, 18, ((0, 4e-3),))
Q4_1 = Encoding(3, 32, 20, ((0, 4e-3), (2, -3e-2)))
Q5_0 = Encoding(6, 32, 22, ((0, 2e-3),))
Q5_1 = Encoding(7, 32, 24, ((0, 2e-3), (2, -3.1e-2)))
Q8_0 = Encoding(8, 32, 34, ((0, 2.5e-4),))
Q2_K = Encoding(10, 256, 84, ((80, 1.4e-3), (82, 2.1e-3)))
Q3_K = Encoding(11, 256, 110, ((108, 4.5e-4),))
Q4_K = Encoding(12, 256, 144, ((0, 8e-5), (2, 6e-4)))
Q5_K = Encoding(13, 256, 176, ((0, 3.8e-5), (2, 5.9e-4)))
Q6_K = Encoding(14, 256, 210, ((208, 1.5e-5),))
IQ4_NL = Encoding(20, 32, 18, ((0, 3e-4),))
IQ4_XS = Encoding(23, 256, 136, ((0, 1.6e-5),))
MXFP4 = Encoding(39, 32, 17)


@dataclass(frozen=True)
class Mix:
    """Which encodings a type of file holds."""

    file_type: int
    base: Encoding
    promoted: Encoding  # For the value and down projections of about half the layers.
    head: Encoding


def _only(file_type: int, encoding: Encoding) -> Mix:
    return Mix(file_type, encoding, encoding, encoding)


MIXES = {
    "Q4_K_M": Mix(15, Q4_K, Q6_K, Q6_K),
    "Q8_0": _only(7, Q8_0),
    "Q4_0": _only(2, Q4_0),
    "Q4_1": _only(3, Q4_1),
    "Q5_0": _only(8, Q5_0),
    "Q5_1": _only(9, Q5_1),
    "Q2_K": _only(10, Q2_K),
    "Q3_K": _only(11, Q3_K),
    "Q5_K": _only(16, Q5_K),
    "Q6_K": _only(18, Q6_K),
    "IQ4_NL": _only(25, IQ4_NL),
    "IQ4_XS": _only(30, IQ4_XS),
    "MXFP4": _only(38, MXFP4),
    "BF16": _only(32, BF16),
    # As AWQ and GPTQ checkpoints do, this leaves the head unquantized.
    "Q4_0-F16-head": Mix(2, Q4_0, Q4_0, F16),
}


@dataclass(frozen=True)
class Tensor:
    name: str
    dimensions: tuple[int, ...]  # Innermost first. A third counts experts or heads.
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


def _attention(shape: Shape, mix: Mix, wide: Encoding) -> Iterator[Tensor]:
    queries, keys = shape.heads * shape.head_dim, shape.kv_heads * shape.head_dim
    gates = queries if shape.delta else 0
    yield Tensor("attn_q.weight", (shape.hidden, queries + gates), mix.base)
    yield Tensor("attn_k.weight", (shape.hidden, keys), mix.base)
    yield Tensor("attn_v.weight", (shape.hidden, keys), wide)
    yield Tensor("attn_output.weight", (queries, shape.hidden), mix.base)
    if shape.architecture not in ("llama", "nemotron_h"):
        yield Tensor("attn_q_norm.weight", (shape.head_dim,), F32)
        yield Tensor("attn_k_norm.weight", (shape.head_dim,), F32)


def _latent_attention(shape: Shape, latent: Latent, mix: Mix) -> Iterator[Tensor]:
    hidden, heads, dim = shape.hidden, shape.heads, shape.head_dim
    yield Tensor("attn_q_a.weight", (hidden, latent.query_rank), mix.base)
    yield Tensor("attn_q_a_norm.weight", (latent.query_rank,), F32)
    yield Tensor("attn_q_b.weight", (latent.query_rank, heads * (dim + latent.rope_dim)), mix.base)
    yield Tensor("attn_kv_a_mqa.weight", (hidden, latent.rank + latent.rope_dim), mix.base)
    yield Tensor("attn_kv_a_norm.weight", (latent.rank,), F32)
    yield Tensor("attn_k_b.weight", (dim, latent.rank, heads), mix.base)
    yield Tensor("attn_v_b.weight", (latent.rank, dim, heads), mix.base)
    yield Tensor("attn_output.weight", (heads * dim, hidden), mix.base)


def _delta_net(hidden: int, delta: DeltaNet, mix: Mix, wide: Encoding) -> Iterator[Tensor]:
    width = delta.heads * delta.head_dim
    yield Tensor("attn_qkv.weight", (hidden, 3 * width), wide)
    yield Tensor("attn_gate.weight", (hidden, width), mix.base)
    yield Tensor("ssm_alpha.weight", (hidden, delta.heads), mix.base)
    yield Tensor("ssm_beta.weight", (hidden, delta.heads), mix.base)
    yield Tensor("ssm_conv1d.weight", (delta.taps, 3 * width), F32)
    yield Tensor("ssm_a", (delta.heads,), F32)
    yield Tensor("ssm_dt.bias", (delta.heads,), F32)
    yield Tensor("ssm_norm.weight", (delta.head_dim,), F32)
    yield Tensor("ssm_out.weight", (width, hidden), mix.base)


def _short_convolution(hidden: int, mix: Mix) -> Iterator[Tensor]:
    yield Tensor("shortconv.in_proj.weight", (hidden, 3 * hidden), mix.base)
    yield Tensor("shortconv.conv.weight", (SHORT_TAPS, hidden), F32)
    yield Tensor("shortconv.out_proj.weight", (hidden, hidden), mix.base)


def _mamba(hidden: int, mamba: Mamba, mix: Mix) -> Iterator[Tensor]:
    yield Tensor("ssm_in.weight", (hidden, mamba.inner + mamba.channels + mamba.heads), mix.base)
    yield Tensor("ssm_conv1d.weight", (mamba.taps, mamba.channels), F32)
    yield Tensor("ssm_conv1d.bias", (mamba.channels,), F32)
    yield Tensor("ssm_a", (1, mamba.heads), F32)
    yield Tensor("ssm_d", (1, mamba.heads), F32)
    yield Tensor("ssm_dt.bias", (mamba.heads,), F32)
    yield Tensor("ssm_norm.weight", (mamba.inner // mamba.groups, mamba.groups), F32)
    yield Tensor("ssm_out.weight", (mamba.inner, hidden), mix.base)


def _feed_forward(shape: Shape, mix: Mix, wide: Encoding) -> Iterator[Tensor]:
    suffix, stack = ("_exps", [shape.experts]) if shape.experts else ("", [])
    if shape.experts:
        yield Tensor("ffn_gate_inp.weight", (shape.hidden, shape.experts), F32)
    if not shape.mamba:
        yield Tensor(f"ffn_gate{suffix}.weight", (shape.hidden, shape.ffn, *stack), mix.base)
    yield Tensor(f"ffn_up{suffix}.weight", (shape.hidden, shape.ffn, *stack), mix.base)
    yield Tensor(f"ffn_down{suffix}.weight", (shape.ffn, shape.hidden, *stack), wide)


def _deepseek_mlps(
    shape: Shape, latent: Latent, mix: Mix, wide: Encoding, index: int
) -> Iterator[Tensor]:
    width = latent.shared_experts * shape.ffn if index else latent.dense_ffn
    for dense in _feed_forward(replace(shape, ffn=width, experts=0), mix, wide):
        yield replace(dense, name=dense.name.replace(".", "_shexp.")) if index else dense
    if index:
        yield from _feed_forward(shape, mix, wide)


def _fitted(tensor: Tensor) -> Tensor:
    """Rows that hold no whole K-quant get the type that llama.cpp falls back to."""
    if tensor.dimensions[0] % tensor.encoding.block_weights == 0:
        return tensor
    return replace(tensor, encoding={Q4_K: Q5_0, Q6_K: Q8_0}[tensor.encoding])


def _promoted_layers(layers: int) -> set[int]:
    """Where Q4_K_M has finer matrices, by llama.cpp's convention, which defines that name."""
    first_eighth, last_eighth = layers // 8, layers * 7 // 8
    ranges = (
        range(first_eighth),
        range(first_eighth + 2, last_eighth, 3),
        range(last_eighth, layers),
    )
    return set().union(*ranges)


def _layer(shape: Shape, mix: Mix, index: int) -> list[Tensor]:
    wide = mix.promoted if index in _promoted_layers(shape.layers) else mix.base
    kind = shape.kind_of(index)
    parts = [Tensor("attn_norm.weight", (shape.hidden,), F32)]
    if delta := shape.delta_of(index):
        parts += _delta_net(shape.hidden, delta, mix, wide)
    elif shape.mamba and kind == "M":
        parts += _mamba(shape.hidden, shape.mamba, mix)
    elif shape.latent:
        parts += _latent_attention(shape, shape.latent, mix)
    elif kind != "-":
        parts += (
            _short_convolution(shape.hidden, mix) if kind == "c" else _attention(shape, mix, wide)
        )
    if kind in "ac":
        second_norm = "post_attention_norm" if shape.delta else "ffn_norm"
        parts.append(Tensor(f"{second_norm}.weight", (shape.hidden,), F32))
    if shape.latent:
        parts += _deepseek_mlps(shape, shape.latent, mix, wide, index)
    elif kind in "ac-":
        parts += _feed_forward(shape, mix, wide)
    return [replace(_fitted(part), name=f"blk.{index}.{part.name}") for part in parts]


def _layers(shape: Shape, mix: Mix) -> list[Tensor]:
    return [tensor for index in range(shape.layers) for tensor in _layer(shape, mix, index)]


def tensors(shape: Shape, mix: Mix) -> list[Tensor]:
    untied = Tensor("token_embd.weight", (shape.hidden, shape.vocabulary), mix.base)
    last = "token_embd_norm" if shape.architecture == "lfm2" else "output_norm"
    norm = Tensor(f"{last}.weight", (shape.hidden,), F32)
    return [*([] if shape.tied else [untied]), norm, _head(shape, mix), *_layers(shape, mix)]


@dataclass(frozen=True)
class Cost:
    """The least work that one token takes."""

    bytes_read: float  # Of weights, of an F16 cache, and of recurrent state.
    multiply_adds: float  # With weights. Attention's are not integer products.


LAST_MATRICES = ("attn_output", "ssm_out", "shortconv.out", "ffn_")


def _state_bytes(shape: Shape, layer: int, position: float) -> float:
    if delta := shape.delta_of(layer):
        return 4 * delta.heads * delta.head_dim**2
    kind = shape.kind_of(layer)
    if shape.mamba and kind == "M":
        return 4 * shape.mamba.inner * shape.mamba.state_dim
    if kind in "c-":
        return 0
    if shape.latent:
        return 2 * (shape.latent.rank + shape.latent.rope_dim) * position
    return 2 * 2 * shape.kv_heads * shape.head_dim * position


def cost(shape: Shape, mix: Mix, *, rows: int, sequences: int, position: float) -> Cost:
    """For a step of `rows` tokens in all, from sequences that are at `position`."""
    head = _head(shape, mix)
    state = sum(_state_bytes(shape, layer, position) for layer in range(shape.layers))
    bytes_read = head.size + sequences * state
    multiply_adds = float(sequences * head.weights)
    # After the last layer's cache is written, only the rows that give logits need go on.
    tail = tuple(f"blk.{shape.layers - 1}.{name}" for name in LAST_MATRICES)
    for tensor in _layers(shape, mix):
        count = sequences if tensor.name.startswith(tail) else rows
        used = shape.experts_used / shape.experts if "_exps" in tensor.name else 1.0
        bytes_read += tensor.size * (1 - (1 - used) ** count)
        if len(tensor.dimensions) > 1:
            multiply_adds += count * tensor.weights * used
    return Cost(bytes_read / rows, multiply_adds / rows)
