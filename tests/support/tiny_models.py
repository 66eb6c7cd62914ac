"""Tiny seeded Hugging Face checkpoints, written by transformers.

Weights are far larger than a fresh model's, so attention is sharp and a wrong detail moves the
logits. No norm weight is 1, no bias is 0, and the norms' epsilon is large enough to matter.
"""

import json
import shutil
from pathlib import Path

VOCABULARY = 259  # Divides by no tile size.

_ROTARY = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-3,
}

CONFIGS = {
    "llama": _ROTARY | {"head_dim": 32},
    "mistral": _ROTARY | {"head_dim": 32, "num_key_value_heads": 1, "sliding_window": 37},
    "qwen2": _ROTARY | {"rope_theta": 1e6},
    "qwen3": _ROTARY | {"head_dim": 64, "rope_theta": 1e6, "tie_word_embeddings": True},
    "gpt2": {
        "vocab_size": VOCABULARY,
        "n_embd": 64,
        "n_layer": 2,
        "n_head": 4,
        "n_positions": 256,
        "layer_norm_epsilon": 1e-3,
        "bos_token_id": 0,
        "eos_token_id": 0,
    },
}


def randomize(model, seed=0):
    """Replaces every parameter of a transformers model."""
    import torch
    from transformers.pytorch_utils import Conv1D

    generator = torch.Generator().manual_seed(seed)
    for module in model.modules():
        for name, parameter in module.named_parameters(recurse=False):
            noise = torch.randn(parameter.shape, generator=generator)
            if parameter.ndim == 1:
                parameter.data.copy_(0.3 * noise + (name == "weight"))
            else:
                inputs = parameter.shape[0 if isinstance(module, Conv1D) else 1]
                parameter.data.copy_(1.4 * noise / inputs**0.5)


def make_tiny(folder, model_type, *, dtype="float32", shard_bytes=10**9, seed=0, **settings):
    """Writes a checkpoint whose config.json is CONFIGS[model_type] with `settings`, as spelled."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    config = json.dumps({"model_type": model_type} | CONFIGS[model_type] | settings)
    (folder / "config.json").write_text(config)
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder))
    randomize(model, seed)
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=shard_bytes)
    (folder / "config.json").write_text(config)  # transformers has written its own spelling.
    return folder


def edited_copy(source, folder, *, edit_tensors=None, **settings):
    """Copies a one-file checkpoint. `edit_tensors` maps the dict of tensors to a new one."""
    from safetensors.numpy import load_file, save_file

    folder = Path(shutil.copytree(source, folder))
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | settings))
    if edit_tensors:
        weights = folder / "model.safetensors"
        save_file(edit_tensors(load_file(weights)), weights, metadata={"format": "pt"})
    return folder


def random_ids(count, seed=0):
    """Token ids for a tiny model."""
    import numpy as np

    return np.random.default_rng(seed).integers(VOCABULARY, size=count).tolist()
