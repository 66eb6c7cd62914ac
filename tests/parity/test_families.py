"""A tiny checkpoint of each family and each RoPE form, against transformers."""

import shutil
from typing import NamedTuple

import pytest
from parity.cases import CASES, LONG, LONGROPE, SHORT, YARN
from support.gguf_writer import write_gguf
from support.parity import (
    assert_default_gate,
    assert_exact_gate,
    assert_same_bits,
    transformers_logits,
)
from support.tiny_models import make_tiny, random_ids

BACKENDS = ["reference", "cpu"]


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


def test_config_as_transformers_spells_it(logits, case, tmp_path):
    """That states every default, and gives each layer its type."""
    from transformers import AutoConfig

    original = case.files["safetensors"]
    folder = shutil.copytree(original, tmp_path / "respelled")
    AutoConfig.from_pretrained(original).save_pretrained(folder)
    ids = case.ids[:SHORT]
    assert_same_bits(logits(folder, ids), logits(original, ids), "respelled")


@pytest.mark.parametrize("form", ["safetensors", "gguf"])
def test_longrope_follows_the_context_and_not_the_prompt(logits, tmp_path, form):
    folder = make_tiny(tmp_path / "hf", "phi3", **LONGROPE)
    model = folder if form == "safetensors" else write_gguf(folder, tmp_path / "model.gguf")
    ids = random_ids(300)  # The original context is 256, and transformers switches beyond it.
    short = logits(model, ids[:SHORT], context=256, kv_type="f32")
    assert_exact_gate(short, transformers_logits(folder, ids[:SHORT]))
    long = logits(model, ids[:SHORT], context=257, kv_type="f32")
    assert_exact_gate(long, transformers_logits(folder, ids)[:SHORT])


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


def test_exact_gelu(logits, tmp_path):
    """GGUF has no way to ask for it."""
    folder = make_tiny(tmp_path, "gpt2", activation_function="gelu")
    ids = random_ids(SHORT)
    assert_exact_gate(logits(folder, ids, kv_type="f32"), transformers_logits(folder, ids))
