"""A Hugging Face folder's tensors, with the names and in the layouts that GGUF gives them."""

import re

import gguf
import numpy as np
from support.gguf_settings import ARCHITECTURES, Arch

# From spellings that the `gguf` package does not know to those that it does.
_RENAMED = {
    r"language_model\.": "",
    r"block_sparse_moe": "mlp",
    r"\.w1\.": ".gate_proj.",
    r"\.w2\.": ".down_proj.",
    r"\.w3\.": ".up_proj.",
    r"dt_bias$": "dt_proj.bias",
    r"router\.scale$": "router.proj.scale",
    r"router\.per_expert_scale$": "experts.down_proj.scale",
    r"_proj_bias$": "_proj.bias",
    r"(_proj|sinks|layer_scalar)$": r"\1.weight",
}
_ADJACENT_PAIRS = (Arch.LLAMA, Arch.SMOLLM3, Arch.MISTRAL3)


def is_matrix(name, values):
    """Whether a converter would quantize it."""
    stays = name.endswith(".bias") or re.search("position_embd|conv1d|ffn_gate_inp", name)
    return values.ndim > 1 and not stays


def with_adjacent_pairs(values, head_dim):
    """Reorders each head's rows from (0, 1, 2, 3, 4, 5) to (0, 3, 1, 4, 2, 5)."""
    order = np.arange(len(values)).reshape(-1, 2, head_dim // 2).transpose(0, 2, 1)
    return values[order.ravel()]


def _stored_tensors(folder):
    """Experts that are stored one by one come as stacks."""
    from safetensors.torch import load_file

    experts = {}
    for file in sorted(folder.glob("*.safetensors")):
        for name, tensor in load_file(file).items():
            values = tensor.float().numpy()
            for pattern, replacement in _RENAMED.items():
                name = re.sub(pattern, replacement, name)
            if found := re.fullmatch(r"(.*\.experts)\.(\d+)(\..*)", name):
                experts.setdefault(found[1] + found[3], {})[int(found[2])] = values
            elif not name.endswith(".attn.bias"):
                yield name, values
    for name, each in experts.items():
        yield name, np.stack([each[i] for i in range(len(each))])


def _delta_net(name, values, config):
    """Value heads go from (0 0 0 1 1 1) to (0 1 0 1 0 1), by the key head that they belong to."""
    heads = config.linear_num_value_heads
    per_head = re.search(r"ssm_(a$|dt|alpha|beta)", name)
    size = 1 if per_head else config.linear_value_head_dim
    order = np.arange(heads * size).reshape(config.linear_num_key_heads, -1, size)
    order = order.swapaxes(0, 1).ravel()
    if ".ssm_out." in name:
        return values[:, order]
    if name.endswith(".ssm_a"):
        values = -np.exp(values)
    if ".ssm_conv1d." in name:
        values = values[:, 0]
    return np.concatenate([values[: -len(order)], values[-len(order) :][order]])


def in_gguf_layout(name, values, config):
    architecture = ARCHITECTURES[config.model_type]
    hybrid = architecture in (Arch.QWEN35, Arch.QWEN35MOE)
    if architecture == Arch.GPT2 and name.startswith("blk."):
        return values.T
    if architecture in _ADJACENT_PAIRS and re.search(r"\.attn_[qk]\.", name):
        head_dim = getattr(config, "head_dim", None)
        return with_adjacent_pairs(
            values, head_dim or config.hidden_size // config.num_attention_heads
        )
    if architecture == Arch.GPT_OSS and values.ndim == 3:
        return values.swapaxes(1, 2)
    if name.endswith("norm.weight"):
        offset = (hybrid and ".ssm_" not in name) or architecture in (Arch.GEMMA2, Arch.GEMMA3)
        return values + 1 if offset else values
    if hybrid and re.search(r"\.(ssm_|attn_qkv|attn_gate)", name):
        return _delta_net(name, values, config)
    return values


def tensors_of(folder, config):
    architecture = ARCHITECTURES[config.model_type]
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    # It expects no dense layers among those with experts.
    dense = gguf.get_tensor_name_map(Arch.LLAMA, config.num_hidden_layers)
    names.mapping = dense.mapping | names.mapping
    for stored, original in _stored_tensors(folder):
        if ".experts.gate_up_proj." in stored and architecture != Arch.GEMMA4:
            # Of a stack's outputs, gpt-oss alternates the two, and the others have the gates first.
            halves = (
                (original[..., 0::2], original[..., 1::2])
                if architecture == Arch.GPT_OSS
                else np.split(original, 2, axis=1)
            )
            parts = zip(("gate_proj", "up_proj"), halves, strict=True)
            pieces = {stored.replace("gate_up_proj", part): half for part, half in parts}
        else:
            pieces = {stored: original}
        for piece, values in pieces.items():
            name = names.get_name(piece, try_suffixes=(".weight", ".bias", ".scale"))
            assert name, f"GGUF has no name for {piece}"
            yield name, np.ascontiguousarray(in_gguf_layout(name, values, config))
