"""Published config.json files, shrunk and given random weights, against transformers.

Only sizes change, so every other setting is tried as its publisher spelled it.
"""

import json
import os
import re
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pytest
from support.parity import (
    assert_default_gate,
    assert_exact_gate,
    assert_rounded_gate,
    assert_same_directions,
    model_logits,
    prompt_without_ties,
    transformers_logits,
)
from support.pooling import add_mean_pooling, served_vectors, transformers_means
from support.quantizers import Fp8, Nvfp4, is_projection, quantize_gpt_oss, quantize_model
from support.tiny_models import CONFIGS, VOCABULARY, edited_copy, randomize

FOLDER = os.environ.get("TENON_TEST_MODEL_CONFIGS")
FILES = sorted(Path(FOLDER).rglob("*config.json")) if FOLDER else []
PUBLISHED = {file.stem: json.loads(file.read_text()) for file in FILES}
PUBLISHED = {name: config for name, config in PUBLISHED.items() if "model_type" in config}

pytestmark = pytest.mark.skipif(not FOLDER, reason="TENON_TEST_MODEL_CONFIGS names no folder")

FAMILIES = {*CONFIGS, "bert", "ministral", "qwen3_vl_text", "qwen3_vl_moe_text"}
WINDOW = 37

# The most that each size may be. Heads keep their size, on which RoPE's settings depend.
TEXT_SIZES = {
    "vocab_size": VOCABULARY,
    "vocab_size_per_layer_input": VOCABULARY,
    "hidden_size": 128,
    "hidden_size_per_layer_input": 32,
    "intermediate_size": 256,
    "moe_intermediate_size": 64,
    "shared_expert_intermediate_size": 64,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_global_key_value_heads": 1,
    "linear_num_key_heads": 1,
    "linear_num_value_heads": 2,
    "num_experts": 12,
    "num_local_experts": 12,
}
ENCODER_SIZES = {"depth": 1, "num_hidden_layers": 1, "hidden_size": 32, "intermediate_size": 32}
ENCODER_SIZES |= dict.fromkeys(["num_heads", "num_attention_heads", "num_key_value_heads"], 1)


def capped(config, sizes):
    small = {k: min(config[k], most) for k, most in sizes.items() if config.get(k)}
    if (config.get("pad_token_id") or 0) >= VOCABULARY:  # It indexes the embedding.
        small["pad_token_id"] = 0
    return config | small


def shrink_text(config):
    small = capped(config, TEXT_SIZES)
    if "hidden_size" in config and "head_dim" not in config and "num_attention_heads" in config:
        head_dim = config["hidden_size"] // config["num_attention_heads"]
        small["hidden_size"] = head_dim * small["num_attention_heads"]
    if config["model_type"] == "llama" and "num_attention_heads" not in config:
        small |= {"hidden_size": 512, "num_attention_heads": 4, "intermediate_size": 256}

    # One whole period of layer types, and one more if later layers share the keys of earlier ones.
    types = config.get("layer_types") or []
    period = types.index("full_attention") + 1 if "full_attention" in types else 2
    period = 6 if config["model_type"] == "gemma3_text" else max(period, 2)
    layers = period
    if config.get("num_kv_shared_layers"):
        small["num_kv_shared_layers"] = period
        layers += period
    small["num_hidden_layers"] = layers
    if types:
        small["layer_types"] = types[:layers]
    if 0 < (config.get("sliding_window") or 0) < config.get("max_position_embeddings", 1 << 30):
        small["sliding_window"] = WINDOW
    return small | {"vocab_size": VOCABULARY}


def shrink(config):
    if "text_config" not in config:
        return shrink_text(config)
    encoders = [key for key in ("vision_config", "audio_config") if config.get(key)]
    small = {key: capped(config[key], ENCODER_SIZES) for key in encoders}
    text = shrink_text(config["text_config"])
    if small.get("vision_config", {}).get("deepstack_visual_indexes"):
        small["vision_config"] |= {"deepstack_visual_indexes": [0]}
        small["vision_config"] |= {"out_hidden_size": text["hidden_size"]}
    return capped(config, TEXT_SIZES) | small | {"text_config": text}


def write_config(folder, config):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def make_model(folder, config):
    """Writes random f32 weights as the config's own class names them, and returns the model."""
    import torch
    import transformers

    model_class = getattr(transformers, config["architectures"][0])
    parsed = transformers.AutoConfig.from_pretrained(write_config(folder, config))
    model = model_class._from_config(parsed, dtype=torch.float32, attn_implementation="eager")
    randomize(model)
    model.save_pretrained(folder)
    write_config(folder, config)  # transformers has written its own spelling.
    return model


def with_experts_apart(tensors):
    """As quantizers save Gemma 4's, which transformers stacks."""
    apart = {}
    for name, tensor in tensors.items():
        experts, _, part = name.rpartition(".")
        if not experts.endswith(".experts"):
            apart[name] = tensor
            continue
        parts = ["gate", "up"] if part == "gate_up_proj" else ["down"]
        for index, matrix in enumerate(tensor):
            for each, rows in zip(parts, np.split(matrix, len(parts)), strict=True):
                apart[f"{experts}.{index}.{each}_proj.weight"] = rows.copy()
    return apart


class ModelOpt:
    """Packs the modules that the published settings name, each by its algorithm."""

    def __init__(self, config):
        self.config, self.algorithm, self.packed = config, None, 0

    def chooses(self, name):
        module = name.removesuffix(".weight")
        self.algorithm = self.config["quant_algo"]
        if layers := self.config.get("quantized_layers"):
            own = layers.get(module) or layers.get(re.sub(r"(?<=experts)\..*", "", module), {})
            self.algorithm = own.get("quant_algo")
        is_ignored = any(fnmatch(module, pattern) for pattern in self.config["ignore"])
        return is_projection(name) and self.algorithm and not is_ignored and "vis" not in name

    def __call__(self, weight):
        self.packed += 1
        if self.algorithm == "FP8":
            return Fp8("tensor", scale_name="weight_scale")(weight)
        return Nvfp4(as_modelopt=True)(weight)


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_config(tenon, serve, logits, tmp_path, name):
    published = PUBLISHED[name]
    model_type = published.get("text_config", published)["model_type"]
    folder = tmp_path / "model"
    if model_type not in FAMILIES:
        assert model_type in tenon("explain", write_config(folder, published), expect=1).stderr
        return

    config = shrink(published)
    quantization = config.pop("quantization_config", None)
    model = make_model(folder, config)
    if not model.can_generate() or config.get("is_causal") is False:
        add_mean_pooling(folder)
        assert_same_directions(served_vectors(serve(folder)), transformers_means(folder))
        return
    ids = prompt_without_ties(model, 80)
    expected = model_logits(model, ids)
    assert_exact_gate(logits(folder, ids, kv_type="f32"), expected)
    assert_default_gate(logits(folder, ids), expected)
    if quantization is None:
        return

    config["quantization_config"] = quantization
    if "quant_algo" in quantization:
        packer = ModelOpt(quantization)
        apart = edited_copy(folder, tmp_path / "apart", edit_tensors=with_experts_apart)
        assert_exact_gate(logits(apart, ids, kv_type="f32"), expected)
        packed, dense = quantize_model(apart, tmp_path, packer, packer.chooses)
        assert packer.packed
        actual = logits(write_config(packed, config), ids, backend="reference", kv_type="f32")
        # transformers reads neither form. The decoded weights have the names checked just above.
        dense = write_config(dense, shrink(published) | {"quantization_config": None})
        assert_exact_gate(actual, logits(dense, ids, kv_type="f32"))
    elif quantization["quant_method"] == "mxfp4":
        packed, dense = quantize_gpt_oss(folder, tmp_path)
        actual = logits(write_config(packed, config), ids)
        assert_rounded_gate(actual, transformers_logits(dense, ids))
    else:
        block = tuple(quantization["weight_block_size"] or ()) or "tensor"
        packed, dense = quantize_model(folder, tmp_path, Fp8(block))
        actual = logits(write_config(packed, config), ids)
        # By its own class, since AutoModelForCausalLM does not load every multimodal wrapper.
        decoded = type(model).from_pretrained(dense, dtype="float32", attn_implementation="eager")
        assert_default_gate(actual, model_logits(decoded, ids))
