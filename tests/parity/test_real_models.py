"""Published models against transformers, and what they answer."""

import json

import gguf
import numpy as np
import pytest
from support.parity import assert_default_gate, assert_exact_gate, transformers_logits


@pytest.fixture(scope="module")
def ids(real_model, prose_ids):
    return prose_ids(real_model, 520)


@pytest.fixture(scope="module")
def expected(real_model, ids):
    return transformers_logits(real_model, ids)


@pytest.fixture(params=["safetensors", "gguf"])
def model(request, real_model, real_gguf):
    """The original weights are BF16, so both files hold the same numbers."""
    return real_model if request.param == "safetensors" else real_gguf("BF16")


def test_reference_plugin(logits, real_model, ids, expected):
    assert_exact_gate(logits(real_model, ids, backend="reference", kv_type="f32"), expected)


def test_cpu_plugin(logits, model, ids, expected):
    assert_exact_gate(logits(model, ids, "f32", backend="cpu", kv_type="f32"), expected)


def test_default_settings(logits, model, ids, expected):
    assert_default_gate(logits(model, ids), expected)


def test_gpt2(logits, gpt2_model, prose_ids):
    """Its file has no name prefix and holds causal masks, unlike those that transformers saves."""
    ids = prose_ids(gpt2_model, 130)
    actual = logits(gpt2_model, ids, backend="cpu", kv_type="f32")
    assert_exact_gate(actual, transformers_logits(gpt2_model, ids))


def test_gpt2s_outliers_survive_a_quantized_head(tenon, gpt2_model, tmp_path):
    """With the head's input in int8 it is about 0.03, ten times that of other models."""
    model = tmp_path / "gpt2.gguf"
    tenon("quantize", gpt2_model, "--type", "Q8_0", "--out", model)
    text = ["--file", "/usr/share/common-licenses/GPL-3", "--max-tokens", 256]
    report = tenon("perplexity", model, *text, "--against", gpt2_model, "--json").stdout
    assert json.loads(report)["mean_kl_divergence"] < 0.01
    # Calibration still sees them.
    tenon("imatrix", model, *text, "--out", tmp_path / "importance.gguf")
    sums = {t.name: t.data for t in gguf.GGUFReader(tmp_path / "importance.gguf").tensors}
    assert not [name for name in sums if "outlier" in name]
    assert sums["output.weight.in_sum2"].max() > 1000 * np.median(sums["output.weight.in_sum2"])


def answer(tenon, model):
    prompt = "What is the capital of France?"
    return tenon("run", model, prompt, "--temperature", 0, "--max-tokens", 24).stdout


def test_both_formats_give_one_sensible_answer(tenon, real_model, real_gguf):
    from_gguf = answer(tenon, real_gguf("BF16"))
    assert "The capital of France is Paris" in from_gguf
    assert from_gguf == answer(tenon, real_model)


def test_quantized_answer(tenon, real_gguf):
    assert "The capital of France is Paris" in answer(tenon, real_gguf("Q8_0"))
