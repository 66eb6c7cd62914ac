"""A tiny checkpoint of each family and each RoPE form, against transformers."""

import shutil
from typing import NamedTuple

import pytest
from parity.cases import CASES, LONG, LONGROPE, SHORT, YARN
from support.gguf_settings import ARCHITECTURES
from support.gguf_writer import write_gguf
from support.parity import (
    assert_default_gate,
    assert_exact_gate,
    assert_same_bits,
    model_logits,
    prompt_without_ties,
    transformers_logits,
    transformers_model,
)
from support.tiny_models import (
    MINISTRAL3_ROPE,
    add_byte_tokenizer,
    edited_copy,
    make_tiny,
    random_ids,
)

BACKENDS = ["reference", "cpu"]
# Their routers and indexers choose so often that a random prompt has near ties.
MANY_CHOICES = ("deepseek_v2", "deepseek_v32", "glm_moe_dsa", "inkling2_loop_text")


class Case(NamedTuple):
    files: dict
    ids: list
    expected: object


@pytest.fixture(scope="module", params=CASES)
def case(request, tenon, tmp_path_factory):
    model_type, length, settings = CASES[request.param]
    root = tmp_path_factory.mktemp(request.param)
    folder = make_tiny(root / "hf", model_type, **settings)
    model = transformers_model(folder)
    ids = prompt_without_ties(model, length) if model_type in MANY_CHOICES else random_ids(length)
    files = {"safetensors": folder, "gguf": root / "model.gguf"}
    if model_type in ARCHITECTURES:
        write_gguf(folder, files["gguf"])
    else:  # test_converter.py has the files that llama.cpp makes of these.
        tenon("quantize", folder, "--type", "F32", "--out", files["gguf"])
    return Case(files, ids, model_logits(model, ids))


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
def test_longrope_follows_the_position_and_not_the_context(logits, tmp_path, form):
    folder = make_tiny(tmp_path / "hf", "phi3", **LONGROPE)
    model = folder if form == "safetensors" else write_gguf(folder, tmp_path / "model.gguf")
    ids = random_ids(300)  # The original context is 256, and transformers switches beyond it.
    short = logits(model, ids[:80])
    assert_default_gate(short, transformers_logits(folder, ids[:80]))
    assert_same_bits(logits(model, ids[:80], context=256), short, "in the original context")
    whole = logits(model, ids)
    assert_same_bits(whole[:80], short, "in a longer prompt")
    for chunk in (1, 100):
        assert_same_bits(logits(model, ids, chunk=chunk), whole, f"in chunks of {chunk}")


def test_a_longrope_reply_crosses_the_original_context(serve, tmp_path):
    """transformers' own `generate` recomputes the prefix there."""
    import torch
    from transformers import AutoModelForCausalLM

    folder = add_byte_tokenizer(make_tiny(tmp_path, "phi3", eos_token_id=257, **LONGROPE))
    prompt = random_ids(245)
    inputs = {"input_ids": torch.tensor([prompt]), "attention_mask": torch.ones(1, len(prompt))}
    theirs = AutoModelForCausalLM.from_pretrained(folder).generate(
        **inputs, max_new_tokens=24, return_dict_in_generate=True, output_logits=True
    )
    request = {"prompt": prompt, "max_tokens": 24, "temperature": 0, "logprobs": 0}
    reply = serve(folder, "--kv-type", "f32").post("/v1/completions", request).json()
    expected = [row.log_softmax(-1).max().item() for row in theirs.logits]
    assert len(expected) == 24
    assert reply["choices"][0]["logprobs"]["token_logprobs"] == pytest.approx(expected, abs=1e-3)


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


@pytest.mark.parametrize(
    "nope", [{"no_rope_layer_interval": 2}, {"no_rope_layers": [0, 1, 0, 1, 1]}]
)
def test_smollm3_with_other_nope_layers(logits, tmp_path, nope):
    """Not among the cases, since `tenon quantize` refuses these."""
    folder = make_tiny(tmp_path / "hf", "smollm3", **nope)
    ids = random_ids(SHORT)
    expected = transformers_logits(folder, ids)
    for model in (folder, write_gguf(folder, tmp_path / "model.gguf")):
        assert_exact_gate(logits(model, ids, kv_type="f32"), expected)


def test_ministral3_scales_queries_past_its_own_context(logits, tiny):
    folder, ids = tiny("ministral3"), random_ids(2100)
    actual = logits(folder, ids, kv_type="f32", context=len(ids))
    assert_exact_gate(actual, transformers_logits(folder, ids))


def test_ministral3_with_no_theta_in_its_rope_parameters(logits, tiny, tmp_path):
    rope = {key: value for key, value in MINISTRAL3_ROPE.items() if key != "rope_theta"}
    folder = edited_copy(tiny("ministral3"), tmp_path / "hf", rope_parameters=rope)
    ids = random_ids(SHORT)
    assert_exact_gate(logits(folder, ids, kv_type="f32"), transformers_logits(folder, ids))


def test_ministral3_refuses_query_scaling_without_yarn(tenon, tiny, tmp_path):
    plain = MINISTRAL3_ROPE | {"rope_type": "default"}
    folder = edited_copy(tiny("ministral3"), tmp_path / "hf", rope_parameters=plain)
    assert "llama_4_scaling_beta" in tenon("explain", folder, expect=1).stderr


def test_glms_draft_layer_is_left_unread(logits, tiny, tmp_path):
    def with_draft_layer(tensors):
        return tensors | {"model.layers.2.eh_proj.weight": tensors["lm_head.weight"]}

    folder = edited_copy(tiny("glm4_moe"), tmp_path / "hf", edit_tensors=with_draft_layer)
    ids = random_ids(20)
    assert_same_bits(logits(folder, ids), logits(tiny("glm4_moe"), ids), "with the layer")


@pytest.mark.parametrize(
    ("model_type", "setting"),
    [
        ("nemotron_h", {"time_step_limit": [0.001, 100.0]}),
        ("nemotron_h", {"hybrid_override_pattern": "M-*X-"}),
        ("nemotron_h", {"mamba_hidden_act": "gelu"}),
        ("granitemoehybrid", {"mamba_n_heads": 5}),
        ("lfm2", {"layer_types": ["conv", "sliding_attention", "conv"]}),
        ("glm4_moe", {"scoring_func": "softmax"}),
        ("minimax_m2", {"qk_norm_type": "per_head"}),
        ("qwen3_next", {"linear_num_value_heads": 5}),
        ("deepseek_v2", {"topk_method": "sampled"}),
        ("glm_moe_dsa", {"indexer_types": ["shared", "full", "full"]}),
        ("deepseek_v4", {"scoring_func": "tanh"}),
        ("deepseek_v4", {"compress_ratios": [0, 4]}),
        (
            "deepseek_v4",
            {"rope_parameters": {"main": {"partial_rotary_factor": 0.5}, "compress": {}}},
        ),
        ("qwen4_text", {"indexer_budget": 50}),
        ("qwen4_exp_text", {"ple_layer_ids": [9]}),
    ],
)
def test_a_setting_that_cannot_be_followed_is_named(tenon, tiny, tmp_path, model_type, setting):
    folder = edited_copy(tiny(model_type), tmp_path / "hf", **setting)
    error = tenon("explain", folder, expect=1).stderr
    assert next(iter(setting)) in error


@pytest.mark.parametrize("setting", [{"n_group": 5}, {"topk_group": 5}, {"num_experts_per_tok": 7}])
def test_groups_of_experts_that_do_not_fit_are_refused(tenon, tiny, tmp_path, setting):
    folder = edited_copy(tiny("glm4_moe"), tmp_path / "hf", **setting)
    assert "groups" in tenon("explain", folder, expect=1).stderr


@pytest.mark.parametrize(
    ("model_type", "flags", "cause"),
    [
        ("deepseek_v3", ("--kv-type", "q8"), "f16"),
        ("deepseek_v32", ("--kv-window", 64), "window"),
    ],
)
def test_a_cache_that_a_latent_cannot_have_is_refused(tenon, tiny, model_type, flags, cause):
    assert cause in tenon("explain", tiny(model_type), *flags, expect=None).stderr
