"""A tiny checkpoint of each family and each RoPE form, against transformers."""

from typing import NamedTuple

import pytest
from support.gguf_writer import write_gguf
from support.parity import assert_default_gate, assert_exact_gate, transformers_logits
from support.tiny_models import make_tiny, random_ids

BACKENDS = ["reference", "cpu"]
SHORT = 200
LONG = 1500  # Several times the original context of the scaled forms.

LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.5,
    "high_freq_factor": 5.0,
    "original_max_position_embeddings": 256,
}
YARN = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 256}
QWEN_WINDOW = {"use_sliding_window": True, "sliding_window": 21}
SLIDING_FIRST = ["sliding_attention", "full_attention"]

CASES = {
    "llama": ("llama", SHORT, {}),
    "llama-2": ("llama", SHORT, {"num_key_value_heads": None, "head_dim": None}),
    "llama-biases": ("llama", SHORT, {"attention_bias": True, "mlp_bias": True}),
    "mistral": ("mistral", SHORT, {}),
    "mistral-no-window": ("mistral", SHORT, {"sliding_window": None}),
    "mistral-layer-types": ("mistral", SHORT, {"layer_types": SLIDING_FIRST}),
    "qwen2": ("qwen2", SHORT, {}),
    "qwen2-window-off": ("qwen2", SHORT, {"sliding_window": 21, "max_window_layers": 0}),
    "qwen2-upper-window": ("qwen2", SHORT, QWEN_WINDOW | {"max_window_layers": 1}),
    "qwen3": ("qwen3", SHORT, {}),
    "qwen3-biases": ("qwen3", SHORT, {"attention_bias": True}),
    "qwen3-layer-types": ("qwen3", SHORT, QWEN_WINDOW | {"layer_types": SLIDING_FIRST}),
    "gpt2": ("gpt2", 256, {}),
    "gpt2-untied": ("gpt2", SHORT, {"tie_word_embeddings": False, "n_inner": 96}),
    "rope-plain": ("llama", LONG, {"rope_theta": 500000.0, "rope_scaling": None}),
    "rope-linear": ("llama", LONG, {"rope_scaling": {"type": "linear", "factor": 3.0}}),
    "rope-llama3": ("llama", LONG, {"rope_theta": 500000.0, "rope_scaling": LLAMA3}),
    "rope-yarn": ("qwen2", LONG, {"rope_scaling": YARN}),
    "rope-yarn-tuned": (
        "llama",
        LONG,
        {"rope_parameters": YARN | {"rope_theta": 3e4, "beta_fast": 12.0, "beta_slow": 2.0}},
    ),
    "rope-yarn-untruncated": (
        "llama",
        LONG,
        {"rope_parameters": YARN | {"truncate": False, "attention_factor": 0.9}},
    ),
    "rope-yarn-mscale": (
        "mistral",
        LONG,
        {"rope_scaling": YARN | {"mscale": 1.3, "mscale_all_dim": 0.7}, "sliding_window": 700},
    ),
}


class Case(NamedTuple):
    files: dict
    ids: list
    expected: object


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    model_type, length, settings = CASES[request.param]
    root = tmp_path_factory.mktemp(request.param)
    folder = make_tiny(root / "hf", model_type, **settings)
    ids = random_ids(length)
    files = {"safetensors": folder, "gguf": write_gguf(folder, root / "model.gguf")}
    return Case(files, ids, transformers_logits(folder, ids))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("form", ["safetensors", "gguf"])
def test_f32_cache(logits, case, form, backend):
    actual = logits(case.files[form], case.ids, backend=backend, kv_type="f32")
    assert_exact_gate(actual, case.expected)


@pytest.mark.parametrize("form", ["safetensors", "gguf"])
def test_default_settings(logits, case, form):
    assert_default_gate(logits(case.files[form], case.ids), case.expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_partial_rotation(logits, tmp_path, monkeypatch, backend):
    """transformers' Llama rotates whole heads only, so it borrows the function of its Phi-3."""
    from transformers.models.llama import modeling_llama
    from transformers.models.phi3.modeling_phi3 import apply_rotary_pos_emb

    monkeypatch.setattr(modeling_llama, "apply_rotary_pos_emb", apply_rotary_pos_emb)
    folder = make_tiny(tmp_path, "llama", partial_rotary_factor=0.75, rope_scaling=YARN)
    ids = random_ids(LONG)
    actual = logits(folder, ids, backend=backend, kv_type="f32")
    assert_exact_gate(actual, transformers_logits(folder, ids))
