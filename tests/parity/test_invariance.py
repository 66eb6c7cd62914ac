"""A token's logits have the same bits whatever the chunk size and the thread count."""

import itertools

import pytest
from parity.cases import CASES, GEMMA4_MOE
from support.gguf_writer import write_gguf
from support.parity import assert_same_bits
from support.tiny_models import make_tiny, random_ids

THREADS = [1, 2, 5]
WIDE = {"hidden_size": 256, "intermediate_size": 512}  # Rows that K-quants can hold.


def k_mix(name):
    return "Q6_K" if any(part in name for part in ("attn_v", "ffn_down", "embd")) else "Q4_K"


TINY = {
    "llama-q8_0": ("llama", "Q8_0", {}),
    "mistral-q4_0": ("mistral", "Q4_0", {}),
    "qwen2-q5_0": ("qwen2", "Q5_0", {}),
    "qwen3-q4_k-q6_k": ("qwen3", k_mix, WIDE),
    "qwen3-q5_k": ("qwen3", "Q5_K", WIDE),
    "olmoe-q4_0": ("olmoe", "Q4_0", {}),
    "qwen3_5-moe-q8_0": ("qwen3_5_moe_text", "Q8_0", {}),
    "phi3-bf16": ("phi3", "BF16", {}),
    "gemma2-q8_0": ("gemma2", "Q8_0", {}),
    "gemma4-moe-q8_0": ("gemma4_text", "Q8_0", GEMMA4_MOE | {"num_kv_shared_layers": 2}),
    "gpt_oss-mxfp4": ("gpt_oss", lambda name: "MXFP4" if "_exps" in name else "Q8_0", {}),
    "ministral3-q8_0": ("ministral3", "Q8_0", {}),
    "gpt2-f16": ("gpt2", "F16", {"n_positions": 512}),
}


def assert_invariant(logits, model, ids, settings, **options):
    """`settings` are pairs of chunk size and thread count."""
    expected = logits(model, ids, chunk=len(ids), threads=1, **options)
    for chunk, threads in settings:
        actual = logits(model, ids, chunk=chunk, threads=threads, **options)
        assert_same_bits(actual, expected, f"chunks of {chunk} on {threads} threads")


@pytest.mark.parametrize("kv_type", ["f16", "f32"])
@pytest.mark.parametrize("name", TINY)
def test_tiny_models(logits, tmp_path, name, kv_type):
    model_type, encoding, settings = TINY[name]
    folder = make_tiny(tmp_path / "hf", model_type, **settings)
    file = write_gguf(folder, tmp_path / "model.gguf", encoding)
    ids = random_ids(301)
    every_pair = itertools.product([1, 3, 64, len(ids)], THREADS)
    assert_invariant(logits, file, ids, every_pair, backend="cpu", kv_type=kv_type)


@pytest.mark.parametrize(
    "name",
    ["qwen3-next", "lfm2-moe", "lfm3", "granite4-hybrid-moe", "nemotron-h-latent", "glm4-moe"]
    + ["deepseek-v3", "glm5", "deepseek-v4", "qwen3.8-flash-next", "inkling2-mini"],
)
def test_tiny_models_as_tenon_quantizes_them(tenon, logits, tmp_path, name):
    model_type, _, settings = CASES[name]
    folder = make_tiny(tmp_path / "hf", model_type, **settings)
    tenon("quantize", folder, "--type", "Q8_0", "--out", tmp_path / "model.gguf")
    ids = random_ids(301)
    assert_invariant(logits, tmp_path / "model.gguf", ids, [(1, 2), (3, 5), (64, 1), (301, 2)])


def test_reference_plugin(logits, tiny):
    settings = [(1, 2), (3, 5), (64, 1)]
    assert_invariant(logits, tiny("mistral"), random_ids(100), settings, backend="reference")


@pytest.mark.parametrize("form", ["safetensors", "Q8_0"])
def test_real_model(logits, real_model, real_gguf, prose_ids, form):
    model = real_model if form == "safetensors" else real_gguf(form)
    ids = prose_ids(real_model, 134)
    assert_invariant(logits, model, ids, [(1, 2), (3, 1), (64, 5), (len(ids), 2)], backend="cpu")
