"""Quantized safetensors give transformers' logits on the values that their weights stand for."""

import json
import re

import pytest
from support.parity import assert_exact_gate, assert_rounded_gate, transformers_logits
from support.quantizers import (
    Awq,
    Compressed,
    Fp8,
    Gptq,
    Nvfp4,
    quantize_gpt_oss,
    quantize_model,
    save_tensors,
)
from support.tiny_models import make_tiny, random_ids

IDS = random_ids(70)
INT4 = {"num_bits": 4, "strategy": "group", "group_size": 32, "symmetric": False}
INT8 = {"num_bits": 8, "strategy": "channel"}
FP8 = {"num_bits": 8, "type": "float", "strategy": "channel"}
PROJECTIONS = r"(proj(_qkv|_z)?|w[123])\.weight$"

# A model type, a quantizer, and the matrices that it is given.
CASES = {
    "awq": ("qwen2", Awq(), PROJECTIONS),
    "awq-experts": ("qwen3_moe", Awq(), PROJECTIONS),
    "awq-hybrid": ("qwen3_5_text", Awq(8), PROJECTIONS),
    "gptq-act-order": ("llama", Gptq(act_order=True), PROJECTIONS),
    "gptq-joined": ("phi3", Gptq(8, 64, act_order=True, zeros_by="GPTQModel v2"), PROJECTIONS),
    "gptq-experts": ("mixtral", Gptq(act_order=True), PROJECTIONS),
    "fp8-block": ("qwen3", Fp8((48, 64)), PROJECTIONS),
    "fp8-experts": ("qwen3_moe", Fp8((32, 32), "bfloat16"), PROJECTIONS),
    "fp8-by-key-head": ("qwen3_next", Fp8((32, 32)), r"proj(_qkvz)?\.weight$"),
    "fp8-tensor": ("gemma2", Fp8("tensor", scale_name="weight_scale"), r"mlp.*weight$"),
    "nvfp4": ("qwen2", Nvfp4(), r"(proj|lm_head)\.weight$"),
    "nvfp4-experts": ("qwen3_moe", Nvfp4(), PROJECTIONS),
    "some-experts": ("qwen3_moe", Awq(), r"experts\.[03]\.(up|down)_proj\.weight$"),
    "fp8-latent": (
        "deepseek_v32",
        Fp8((32, 32)),
        r"((?<!weights_)proj(_with_mqa)?|wq_b|wk)\.weight$",
    ),
    "int4-head": ("llama", Compressed("pack-quantized", INT4), r"(proj|lm_head)\.weight$"),
    "int8-embedding": ("qwen3", Compressed("int-quantized", INT8), r"(proj|tokens)\.weight$"),
}


@pytest.mark.parametrize("case", CASES)
def test_tiny_model(logits, tiny, tmp_path, case):
    model_type, quantizer, matrices = CASES[case]
    packed, dense = quantize_model(
        tiny(model_type), tmp_path, quantizer, re.compile(matrices).search
    )
    expected = transformers_logits(dense, IDS)
    assert_exact_gate(logits(packed, IDS, backend="reference", kv_type="f32"), expected)
    assert_rounded_gate(logits(packed, IDS, backend="cpu"), expected)


DENSE = ["llama", "phi3", "gemma3_text", "gemma4_text", "qwen3_5_text", "lfm2", "lfm3", "granite"]


@pytest.mark.parametrize("model_type", [*DENSE, "nemotron_h", "glm4", "muse_glimmer"])
def test_the_factor_of_nvfp4_reaches_every_part_of_a_matrix(logits, tiny, tmp_path, model_type):
    chosen = re.compile(r"layers\..*(proj(_\w+)?|w[123])\.weight$").search
    packed, dense = quantize_model(tiny(model_type), tmp_path, Nvfp4(as_modelopt=True), chosen)
    actual = logits(packed, IDS, backend="reference", kv_type="f32")
    assert_exact_gate(actual, transformers_logits(dense, IDS))


@pytest.mark.parametrize(
    ("algorithm", "quantizer"),
    [("FP8", Fp8("tensor", scale_name="weight_scale")), ("NVFP4", Nvfp4(as_modelopt=True))],
)
def test_modelopt_with_its_settings_in_a_file_of_their_own(
    logits, tenon, tiny, tmp_path, algorithm, quantizer
):
    packed, dense = quantize_model(tiny("llama"), tmp_path, quantizer)
    (packed / "config.json").write_text((dense / "config.json").read_text())
    settings = {"quant_algo": algorithm, "kv_cache_quant_algo": "FP8"}
    (packed / "hf_quant_config.json").write_text(json.dumps({"quantization": settings}))
    expected = transformers_logits(dense, IDS)
    assert_exact_gate(logits(packed, IDS, backend="reference", kv_type="f32"), expected)
    assert_rounded_gate(logits(packed, IDS, backend="cpu"), expected)

    tenon("quantize", packed, tmp_path / "m.gguf", "--type", "F32")
    converted = logits(tmp_path / "m.gguf", IDS, backend="reference", kv_type="f32")
    assert_exact_gate(converted, expected)


def test_modelopt_with_an_algorithm_for_each_module(logits, tenon, tiny, tmp_path):
    algorithms = {"q_proj": "NVFP4", "up_proj": "FP8_PER_CHANNEL_PER_TOKEN"}

    class Mixed:
        """Tells the two apart by the width of the MLP."""

        @property
        def config(self):
            layers = {name: {"quant_algo": each} for name, each in algorithms.items()}
            return {"quant_algo": "MIXED_PRECISION", "quantized_layers": layers}

        def __call__(self, weight):
            by_channel = Fp8("channel", scale_name="weight_scale")
            return (by_channel if len(weight) == 160 else Nvfp4(as_modelopt=True))(weight)

    chosen = re.compile(r"(q|up)_proj\.weight$").search
    packed, dense = quantize_model(tiny("llama"), tmp_path / "known", Mixed(), chosen)
    header = (packed / "model.safetensors").read_bytes()
    assert b"q_proj.weight_scale_2" in header
    assert b"up_proj.weight_scale_2" not in header
    actual = logits(packed, IDS, backend="reference", kv_type="f32")
    assert_exact_gate(actual, transformers_logits(dense, IDS))

    algorithms["up_proj"] = "W4A8_AWQ"
    packed, _ = quantize_model(tiny("llama"), tmp_path / "unknown", Mixed(), chosen)
    assert "W4A8_AWQ" in tenon("explain", packed, expect=1).stderr


def test_experts_with_a_factor_each_survive_conversion(logits, tenon, tmp_path):
    source = make_tiny(tmp_path / "source", "deepseek_v3", moe_intermediate_size=128)
    packed, dense = quantize_model(source, tmp_path, Nvfp4(as_modelopt=True))
    expected = transformers_logits(dense, IDS)
    tenon("quantize", packed, tmp_path / "m.gguf", "--type", "F32")
    for model in (packed, tmp_path / "m.gguf"):
        assert_exact_gate(logits(model, IDS, backend="reference", kv_type="f32"), expected)
    assert_rounded_gate(logits(packed, IDS, backend="cpu"), expected)


def test_gptq_stores_gpt2_with_a_row_for_each_output(logits, tiny, tmp_path):
    class Transposing(Gptq):
        def __call__(self, weight):
            parts, values = super().__call__(weight.T)
            return parts, values.T

    chosen = re.compile(r"\.c_\w+\.weight$").search
    packed, dense = quantize_model(tiny("gpt2"), tmp_path, Transposing(), chosen)
    actual = logits(packed, IDS, backend="reference", kv_type="f32")
    assert_exact_gate(actual, transformers_logits(dense, IDS))


def test_mixed_schemes_as_compressed_tensors_saves_them(logits, tiny, tmp_path):
    """The library writes the whole folder, and transformers reads the same one."""
    from compressed_tensors import ModelCompressor
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
    from transformers import AutoModelForCausalLM

    schemes = {"Linear": INT4, "re:.*down_proj$": INT8, "re:.*[qk]_proj$": FP8}
    groups = {f"group_{i}": {"targets": [t], "weights": schemes[t]} for i, t in enumerate(schemes)}
    ignore = ["lm_head", r"re:.*layers\.0\.mlp.*"]
    model = AutoModelForCausalLM.from_pretrained(tiny("llama"))
    apply_quantization_config(model, QuantizationConfig(config_groups=groups, ignore=ignore))
    for module in model.modules():
        if scheme := getattr(module, "quantization_scheme", None):
            chooser = Compressed("", scheme.weights.model_dump())
            for name, value in chooser.parameters(module.weight.data).items():
                getattr(module, name).data = value
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    folder = tmp_path / "named-AWQ"
    model.save_pretrained(folder)
    compressor.update_config(folder)

    assert "mixed-precision" in (folder / "config.json").read_text()
    actual = logits(folder, IDS, backend="reference", kv_type="f32")
    assert_exact_gate(actual, transformers_logits(folder, IDS))


def test_gpt_oss_with_mxfp4_experts(logits, tiny, tmp_path):
    folder, dense = quantize_gpt_oss(tiny("gpt_oss"), tmp_path)
    expected = transformers_logits(dense, IDS)
    assert_exact_gate(logits(folder, IDS, backend="reference", kv_type="f32"), expected)
    assert_rounded_gate(logits(folder, IDS, backend="cpu"), expected)


def test_a_vision_tower_may_be_quantized_in_any_way(logits, tiny, tmp_path):
    import torch
    from safetensors.torch import load_file

    packed, _ = quantize_model(tiny("qwen3"), tmp_path, Awq())
    tensors = load_file(packed / "model.safetensors")
    tensors["model.visual.merger.qweight"] = torch.ones(3, 5)
    config = json.loads((packed / "config.json").read_text())
    wrapped = save_tensors(tmp_path / "wrapped", tensors, config)
    assert (logits(wrapped, IDS) == logits(packed, IDS)).all()


@pytest.mark.full
@pytest.mark.parametrize("quantizer", [Gptq(8, 128, act_order=True), Fp8()], ids=str)
def test_real_model(logits, real_model, prose_ids, tmp_path, quantizer):
    """Its rows of 576 are four and a half groups."""
    ids = prose_ids(real_model, 64)
    packed, dense = quantize_model(real_model, tmp_path, quantizer)
    expected = transformers_logits(dense, ids)
    assert_exact_gate(logits(packed, ids, backend="reference", kv_type="f32"), expected)
    assert_rounded_gate(logits(packed, ids, backend="cpu"), expected)
