"""With a LoRA adapter, in either format and over any base, the logits are peft's."""

import json
import subprocess
import sys

import pytest
from support.adapters import make_adapter, peft_logits, save_adapter, write_gguf_adapter
from support.gguf_writer import as_stored, write_gguf
from support.parity import (
    assert_default_gate,
    assert_exact_gate,
    assert_rounded_gate,
    assert_same_bits,
    model_logits,
    relative_error,
)
from support.quantizers import Awq, Fp8, Gptq, quantize_model
from support.tiny_models import CONFIGS, edited_copy, make_tiny, random_ids, randomize

IDS = random_ids(70)
ATTENTION = ["q_proj", "k_proj", "v_proj", "o_proj"]

SETTINGS = {
    "rslora": ("qwen2", {"r": 9, "use_rslora": True, "lora_alpha": 2.5}),
    "patterns": (
        "llama",
        {
            "rank_pattern": {"q_proj": 1, r"layers\.1\.mlp\..*": 11, "proj": 2},
            "alpha_pattern": {"^model.layers.0.self_attn.v_proj": 20, "[kq]_proj": 3},
        },
    ),
    "some-layers": ("qwen3", {"target_modules": ["v_proj", "up_proj"], "layers_to_transform": [1]}),
    "head": ("llama", {"target_modules": ["lm_head", "k_proj"]}),
    "tied-head": ("qwen3", {"target_modules": ["lm_head"]}),
    "bfloat16": ("mistral", {"dtype": "bfloat16"}),
    "float16": ("gemma2", {"dtype": "float16"}),
    "fan-in-fan-out": ("gpt2", {"fan_in_fan_out": True}),
    "joined-matrices": ("phi3", {}),
    "layer-inputs": ("gemma4_text", {}),
    "short-convolution": ("lfm2", {"target_modules": ["in_proj", "out_proj", "w1", "q_proj"]}),
    "mamba": ("granitemoehybrid", {"target_modules": ["in_proj", "input_linear", "q_proj"]}),
    "by-key-head": ("qwen3_next", {"target_modules": ["in_proj_qkvz", "in_proj_ba"]}),
    "latent": ("deepseek_v3", {"target_modules": ["q_a_proj", "q_b_proj", "kv_a_proj_with_mqa"]}),
    "compressed": (
        "deepseek_v4",
        {"target_modules": r".*attn\.(q_[ab]|o_b|(compressor\.)?kv)_proj"},
    ),
    "inkling": (
        "inkling2_text",
        {"target_modules": r".*attn\.(\w+\.linear|sink_proj|o_proj\.gate_proj)"},
    ),
    "beside-experts": ("qwen3_moe", {"target_modules": ATTENTION}),
}


@pytest.mark.parametrize("case", SETTINGS)
def test_peft_settings(logits, tiny, tmp_path, case):
    model_type, settings = SETTINGS[case]
    base = tiny(model_type)
    adapter = make_adapter(base, tmp_path, **settings)
    expected = peft_logits(base, adapter, IDS)
    assert relative_error(logits(base, IDS), expected) > 0.5
    for backend in ("reference", "cpu"):
        assert_exact_gate(logits(base, IDS, lora=adapter, backend=backend, kv_type="f32"), expected)
    assert_default_gate(logits(base, IDS, lora=adapter), expected)


def test_the_first_pattern_in_the_file_counts(logits, tiny, tmp_path):
    adapter = make_adapter(tiny("llama"), tmp_path)
    config = adapter / "adapter_config.json"
    unsorted = {"alpha_pattern": {"v_proj": 1, ".*_proj": 9}}
    config.write_text(json.dumps(json.loads(config.read_text()) | unsorted))
    actual = logits(tiny("llama"), IDS, lora=adapter, kv_type="f32")
    assert_exact_gate(actual, peft_logits(tiny("llama"), adapter, IDS))


# GGUF rearranges Llama's query and key rows, and Qwen3.5's value heads.
@pytest.mark.parametrize("model_type", ["llama", "qwen3", "qwen3_5_text", "gpt2"])
def test_either_format_over_either_format(logits, tiny, tmp_path, model_type):
    folder = tiny(model_type)
    adapter = make_adapter(folder, tmp_path / "peft")
    expected = peft_logits(folder, adapter, IDS)
    as_gguf = write_gguf_adapter(folder, adapter, tmp_path / "adapter.gguf")
    for base in (folder, write_gguf(folder, tmp_path / "base.gguf")):
        from_peft = logits(base, IDS, lora=adapter, kv_type="f32")
        assert_exact_gate(from_peft, expected)
        assert_same_bits(logits(base, IDS, lora=as_gguf, kv_type="f32"), from_peft, base.name)


@pytest.mark.full
@pytest.mark.parametrize("model_type", ["llama", "qwen3_5_text"])
def test_llama_cpps_converter(logits, llama_cpp_source, tmp_path, model_type):
    from transformers import AutoModelForCausalLM

    # The converter insists that Qwen3.5 has draft layers, as the published models do.
    folder = make_tiny(tmp_path / "base", model_type, mtp_num_hidden_layers=1)
    AutoModelForCausalLM.from_pretrained(folder).save_pretrained(tmp_path / "spelled-out")
    adapter = make_adapter(folder, tmp_path / "peft")
    converted = tmp_path / "adapter.gguf"
    command = [sys.executable, llama_cpp_source / "convert_lora_to_gguf.py", adapter]
    command += ["--base", tmp_path / "spelled-out", "--outfile", converted]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr[-3000:]
    expected = peft_logits(folder, adapter, IDS)
    for base in (folder, write_gguf(folder, tmp_path / "base.gguf")):
        assert_exact_gate(logits(base, IDS, lora=converted, kv_type="f32"), expected)


@pytest.mark.parametrize("encoding", ["F16", "BF16", "Q8_0"])
def test_narrow_gguf_factors(logits, tiny, tmp_path, encoding):
    from safetensors.numpy import load_file, save_file

    base = tiny("llama")
    adapter = make_adapter(base, tmp_path / "peft", r=32, lora_alpha=32)
    file = write_gguf_adapter(base, adapter, tmp_path / "adapter.gguf", encoding)
    weights = adapter / "adapter_model.safetensors"
    save_file({k: as_stored(v, encoding) for k, v in load_file(weights).items()}, weights)
    assert_exact_gate(logits(base, IDS, lora=file, kv_type="f32"), peft_logits(base, adapter, IDS))


def check_quantized_base(logits, base, dense, adapter):
    expected = peft_logits(dense, adapter, IDS)
    assert_exact_gate(logits(base, IDS, lora=adapter, backend="reference", kv_type="f32"), expected)
    assert_rounded_gate(logits(base, IDS, lora=adapter, backend="cpu"), expected)


@pytest.mark.parametrize("quantizer", [Awq(), Gptq(act_order=True), Fp8((32, 32))], ids=str)
def test_over_quantized_safetensors(logits, tiny, tmp_path, quantizer):
    base, dense = quantize_model(tiny("llama"), tmp_path, quantizer)
    check_quantized_base(logits, base, dense, make_adapter(dense, tmp_path / "peft"))


@pytest.mark.parametrize("encoding", ["Q4_0", "Q8_0"])
def test_over_quantized_gguf(logits, tiny, tmp_path, encoding):
    def decoded(tensors):
        return {k: as_stored(v, encoding) if v.ndim == 2 else v for k, v in tensors.items()}

    base = write_gguf(tiny("llama"), tmp_path / "base.gguf", encoding)
    dense = edited_copy(tiny("llama"), tmp_path / "dense", edit_tensors=decoded)
    check_quantized_base(logits, base, dense, make_adapter(dense, tmp_path / "peft"))


def test_a_wrapped_model_with_adapted_vision_layers(logits, tmp_path):
    from transformers import LlavaConfig, LlavaForConditionalGeneration

    vision = {"model_type": "clip_vision_model", "hidden_size": 8, "intermediate_size": 8}
    vision |= {"num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 4, "patch_size": 2}
    text = CONFIGS["llama"] | {"model_type": "llama"}
    model = LlavaForConditionalGeneration(LlavaConfig(text_config=text, vision_config=vision))
    randomize(model)
    model.save_pretrained(tmp_path / "base")
    adapter = save_adapter(model, tmp_path / "peft")  # Adapts `model` in place.
    assert b"vision_tower" in (adapter / "adapter_model.safetensors").read_bytes()
    actual = logits(tmp_path / "base", IDS, lora=adapter, kv_type="f32")
    assert_exact_gate(actual, model_logits(model, IDS))


def test_targets_in_layers_that_borrow_their_keys(logits, tmp_path):
    """Gemma 4's adapters have them if they date from when transformers built those matrices."""
    adapter = make_adapter(make_tiny(tmp_path / "owning", "gemma4_text"), tmp_path / "peft")
    base = make_tiny(tmp_path / "borrowing", "gemma4_text", num_kv_shared_layers=2)
    actual = logits(base, IDS, lora=adapter, kv_type="f32")
    assert_exact_gate(actual, peft_logits(base, adapter, IDS))


def test_chunks_and_threads_change_no_bit(logits, tiny, tmp_path):
    base = tiny("llama")
    adapter = make_adapter(base, tmp_path)
    whole = logits(base, IDS, lora=adapter, threads=1)
    assert_same_bits(logits(base, IDS, lora=adapter, chunk=1, threads=1), whole, "chunks of 1")
    assert_same_bits(logits(base, IDS, lora=adapter, chunk=33, threads=3), whole, "3 threads")


@pytest.mark.full
def test_real_model(logits, real_model, real_gguf, prose_ids, tmp_path):
    ids = prose_ids(real_model, 128)
    adapter = make_adapter(real_model, tmp_path, r=16, lora_alpha=32, strength=0.1)
    expected = peft_logits(real_model, adapter, ids)
    assert relative_error(logits(real_model, ids), expected) > 0.5
    for base in (real_model, real_gguf("F32")):
        assert_exact_gate(logits(base, ids, "f32", lora=adapter, kv_type="f32"), expected)
    assert_default_gate(logits(real_model, ids, lora=adapter), expected)
