"""Sets the peak resident memory of `tenon bench` beside the size of the weights on disk.

The models have random weights, as GGUF, AWQ, GPTQ and FP8. Exits with 1 if one takes more than 1.1
times its size on disk, plus the cache and 150 MB.
"""

import argparse
import json
import math
import os
import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.machine import BUILD, cpu_field
from benchmarks.shaped_gguf import write_shaped_gguf
from benchmarks.shapes import MIXES, SHAPES, Shape

MB = 10**6
GROUP = 128
PROMPT = 512

MODELS = {name: SHAPES[name] for name in ("qwen3-0.6b", "qwen3-4b")}
# 9,216 small matrices, among which a cost for each one shows.
MODELS["small-experts"] = replace(
    SHAPES["qwen3-30b-a3b"], layers=24, hidden=512, ffn=256, heads=8, tied=True
)


@dataclass(frozen=True)
class Entry:
    name: str
    dtype: str
    shape: tuple[int, ...]
    values: Callable[[np.random.Generator, int], np.ndarray]  # That many, as they are stored.


def _words(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.integers(2**32, size=count, dtype=np.uint32)


def _fp8(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.integers(256, size=count, dtype=np.uint8) & 0xF7  # Never NaN.


def _floats(name: str, dtype: str, shape: tuple[int, ...], low: float, high: float) -> Entry:
    def values(rng: np.random.Generator, count: int) -> np.ndarray:
        numbers = low + (high - low) * rng.random(count, np.float32)
        return numbers.astype({"F16": np.float16, "F32": np.float32}[dtype])

    return Entry(name, dtype, shape, values)


def _module(name: str, method: str, outputs: int, inputs: int) -> Iterator[Entry]:
    groups = inputs // GROUP
    if method == "fp8":
        yield Entry(f"{name}.weight", "F8_E4M3", (outputs, inputs), _fp8)
        yield _floats(f"{name}.weight_scale_inv", "F32", (outputs // GROUP, groups), 2e-4, 4e-4)
        return
    codes = (inputs, outputs // 8) if method == "awq" else (inputs // 8, outputs)
    yield Entry(f"{name}.qweight", "I32", codes, _words)
    yield Entry(f"{name}.qzeros", "I32", (groups, outputs // 8), _words)
    yield _floats(f"{name}.scales", "F16", (groups, outputs), 2e-3, 4e-3)
    if method == "gptq":
        yield Entry(
            f"{name}.g_idx", "I32", (inputs,), lambda r, n: r.permutation(n).astype("<i4") // GROUP
        )


def _entries(shape: Shape, method: str) -> Iterator[Entry]:
    queries, keys = shape.heads * shape.head_dim, shape.kv_heads * shape.head_dim
    norms = {"input_layernorm": shape.hidden, "post_attention_layernorm": shape.hidden}
    norms |= {"self_attn.q_norm": shape.head_dim, "self_attn.k_norm": shape.head_dim}
    matrices = {
        "self_attn.q_proj": (queries, shape.hidden),
        "self_attn.k_proj": (keys, shape.hidden),
        "self_attn.v_proj": (keys, shape.hidden),
        "self_attn.o_proj": (shape.hidden, queries),
    }
    for network in [f"mlp.experts.{expert}" for expert in range(shape.experts)] or ["mlp"]:
        matrices[f"{network}.gate_proj"] = (shape.ffn, shape.hidden)
        matrices[f"{network}.up_proj"] = (shape.ffn, shape.hidden)
        matrices[f"{network}.down_proj"] = (shape.hidden, shape.ffn)
    yield _floats("model.embed_tokens.weight", "F16", (shape.vocabulary, shape.hidden), -0.1, 0.1)
    yield _floats("model.norm.weight", "F16", (shape.hidden,), 0.9, 1.1)
    for layer in range(shape.layers):
        for name, size in norms.items():
            yield _floats(f"model.layers.{layer}.{name}.weight", "F16", (size,), 0.9, 1.1)
        if shape.experts:
            router = (shape.experts, shape.hidden)
            yield _floats(f"model.layers.{layer}.mlp.gate.weight", "F16", router, -0.1, 0.1)
        for name, sizes in matrices.items():
            yield from _module(f"model.layers.{layer}.{name}", method, *sizes)


def _write_safetensors(entries: list[Entry], path: Path) -> None:
    header, end = {}, 0
    for entry in entries:
        size = math.prod(entry.shape) * {"F8_E4M3": 1, "F16": 2}.get(entry.dtype, 4)
        span = [end, end := end + size]
        header[entry.name] = {"dtype": entry.dtype, "shape": entry.shape, "data_offsets": span}
    text = json.dumps(header).encode()
    rng = np.random.default_rng(0)
    with path.open("wb") as out:
        out.write(struct.pack("<Q", len(text)) + text)
        for entry in entries:
            out.write(entry.values(rng, math.prod(entry.shape)).tobytes())


QUANTIZATIONS: dict[str, dict[str, object]] = {
    "AWQ": {"quant_method": "awq", "bits": 4, "group_size": GROUP},
    "GPTQ-act-order": {"quant_method": "gptq", "bits": 4, "group_size": GROUP, "desc_act": True},
    "FP8": {"quant_method": "fp8", "weight_block_size": [GROUP, GROUP]},
}
FORMATS = ["Q4_K_M", *QUANTIZATIONS]


def write_model(shape: Shape, kind: str, folder: Path) -> Path:
    """A Qwen3 with tied embeddings. Returns what to give `tenon`."""
    if kind in MIXES:
        write_shaped_gguf(shape, MIXES[kind], folder / "model.gguf")
        return folder / "model.gguf"
    quantization = QUANTIZATIONS[kind]
    config = {
        "model_type": "qwen3_moe" if shape.experts else "qwen3",
        "num_hidden_layers": shape.layers,
        "hidden_size": shape.hidden,
        "intermediate_size": shape.ffn,
        "moe_intermediate_size": shape.ffn,
        "num_experts": shape.experts,
        "num_experts_per_tok": shape.experts_used,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "head_dim": shape.head_dim,
        "vocab_size": shape.vocabulary,
        "tie_word_embeddings": True,
        "quantization_config": quantization,
    }
    (folder / "config.json").write_text(json.dumps(config))
    entries = list(_entries(shape, str(quantization["quant_method"])))
    _write_safetensors(entries, folder / "model.safetensors")
    return folder


def peak_bytes(command: list[str]) -> int:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{' '.join(command)} failed")
    return usage.ru_maxrss * 1024


def measure(shape: Shape, kind: str, options: list[str]) -> tuple[int, int]:
    """The model's size on disk, and the peak while it loads, prefills and decodes."""
    with tempfile.TemporaryDirectory() as name:
        # A child's peak starts from its parent's, so this process has to stay small.
        with ProcessPoolExecutor(1) as writer:
            model = writer.submit(write_model, shape, kind, Path(name)).result()
        size = sum(file.stat().st_size for file in Path(name).iterdir())
        work = ["--prompt", str(PROMPT), "--generate", "16", "--repeat", "1", "--kv-type", "f16"]
        return size, peak_bytes([str(BUILD / "bin/tenon"), "bench", str(model), *work, *options])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=MODELS, default="qwen3-0.6b")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    shape = MODELS[arguments.shape]
    options = ["--threads", str(arguments.threads)] if arguments.threads else []
    cache = PROMPT * shape.layers * 2 * shape.kv_heads * shape.head_dim * 2

    print(f"{arguments.shape} on {cpu_field('model name')}, with {cache / MB:.0f} MB of cache\n")
    print("| Format | On disk (MB) | Peak resident (MB) | Limit (MB) |\n|---|---|---|---|")
    over = []
    for kind in arguments.formats:
        size, peak = measure(shape, kind, options)
        limit = 1.1 * size + cache + 150 * MB
        print(f"| {kind} | {size / MB:.0f} | {peak / MB:.0f} | {limit / MB:.0f} |", flush=True)
        if peak > limit:
            over.append(kind)
    if over:
        raise SystemExit(f"over the limit: {', '.join(over)}")


if __name__ == "__main__":
    main()
