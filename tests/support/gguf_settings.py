"""A transformers config as GGUF metadata."""

import gguf
import numpy as np

Arch = gguf.MODEL_ARCH

ARCHITECTURES = {
    "llama": Arch.LLAMA,
    "mistral": Arch.LLAMA,
    "ministral": Arch.LLAMA,
    "mixtral": Arch.LLAMA,
    "phi3": Arch.PHI3,
    "olmoe": Arch.OLMOE,
    "qwen2": Arch.QWEN2,
    "qwen2_moe": Arch.QWEN2MOE,
    "qwen3": Arch.QWEN3,
    "qwen3_moe": Arch.QWEN3MOE,
    "qwen3_5_text": Arch.QWEN35,
    "qwen3_5_moe_text": Arch.QWEN35MOE,
    "gemma2": Arch.GEMMA2,
    "gemma3_text": Arch.GEMMA3,
    "gemma4_text": Arch.GEMMA4,
    "gemma4_unified_text": Arch.GEMMA4,
    "gpt_oss": Arch.GPT_OSS,
    "gpt2": Arch.GPT2,
    "smollm3": Arch.SMOLLM3,
    "ministral3": Arch.MISTRAL3,
}

# Settings that carry over as they are, wherever a config has them.
_PLAIN = {
    "intermediate_size": "add_feed_forward_length",
    "num_key_value_heads": "add_head_count_kv",
    "rms_norm_eps": "add_layer_norm_rms_eps",
    "sliding_window": "add_sliding_window",
    "attn_logit_softcapping": "add_attn_logit_softcapping",
    "final_logit_softcapping": "add_final_logit_softcapping",
    "clip_qkv": "add_clamp_kqv",
    "num_experts": "add_expert_count",
    "num_local_experts": "add_expert_count",
    "num_experts_per_tok": "add_expert_used_count",
    "top_k_experts": "add_expert_used_count",
    "moe_intermediate_size": "add_expert_feed_forward_length",
    "shared_expert_intermediate_size": "add_expert_shared_feed_forward_length",
    "linear_conv_kernel_dim": "add_ssm_conv_kernel",
    "linear_key_head_dim": "add_ssm_state_size",
    "linear_num_key_heads": "add_ssm_group_count",
    "linear_num_value_heads": "add_ssm_time_step_rank",
}


def add_settings(writer, config):
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    if config.model_type == "gpt2":
        writer.add_feed_forward_length(config.n_inner or 4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
        return
    values = config.to_dict()
    if ARCHITECTURES[config.model_type] == Arch.GEMMA4:
        values |= _add_gemma4(writer, config)
    else:
        _add_rope(writer, config)
    for key, method in _PLAIN.items():
        if values.get(key):
            getattr(writer, method)(values[key])
    if head_dim := values.get("head_dim"):
        writer.add_key_length(head_dim)
        writer.add_value_length(head_dim)
    if "norm_topk_prob" in values:
        writer.add_expert_weights_norm(config.norm_topk_prob)
    if "query_pre_attn_scalar" in values:
        writer.add_attention_scale(config.query_pre_attn_scalar**-0.5)
    if has_rope := values.get("no_rope_layers"):
        writer.add_array(f"{writer.arch}.attention.rope_pattern", list(map(bool, has_rope)))
    types = values.get("layer_types") or []
    if types and values.get("sliding_window"):
        writer.add_sliding_window_pattern([kind == "sliding_attention" for kind in types])
    if "linear_attention" in types:
        writer.add_ssm_inner_size(config.linear_num_value_heads * config.linear_value_head_dim)
        writer.add_full_attention_interval(types.index("full_attention") + 1)


def _add_gemma4(writer, config):
    """Returns the settings that stand in for the config's own."""
    layers = [config.per_layer_config[i] for i in range(config.num_hidden_layers)]
    sliding, full = layers[config.layer_types.index("sliding_attention")], layers[-1]
    writer.add_shared_kv_layers(config.num_kv_shared_layers)
    writer.add_embedding_length_per_layer_input(getattr(config, "hidden_size_per_layer_input", 0))
    writer.add_key_length_swa(sliding.head_dim)
    writer.add_value_length_swa(sliding.head_dim)
    rope = config.rope_parameters["full_attention"]
    writer.add_rope_freq_base(rope["rope_theta"])
    writer.add_rope_freq_base_swa(config.rope_parameters["sliding_attention"]["rope_theta"])
    divisors = np.ones(full.head_dim // 2, np.float32)
    divisors[int(len(divisors) * rope["partial_rotary_factor"]) :] = 1e30
    writer.add_tensor("rope_freqs.weight", divisors)
    doubled = [config.use_double_wide_mlp and mode == "reuse" for mode in config.kv_sharing_modes]
    return {
        "head_dim": full.head_dim,
        "num_key_value_heads": [layer.num_key_value_heads for layer in layers],
        "intermediate_size": [config.intermediate_size * (1 + wide) for wide in doubled],
    }


def _add_rope(writer, config):
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    rope = config.rope_parameters
    if "sliding_attention" in rope:
        writer.add_rope_freq_base_swa(rope["sliding_attention"]["rope_theta"])
        rope = rope["full_attention"]
    kind = rope["rope_type"]
    writer.add_rope_freq_base(rope["rope_theta"])
    if part := rope.get("partial_rotary_factor"):
        head_dim = getattr(config, "head_dim", config.hidden_size // config.num_attention_heads)
        writer.add_rope_dimension_count(int(head_dim * part))
    if "mrope_section" in rope:
        writer.add_rope_dimension_sections([*rope["mrope_section"], 0])
    if kind in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(kind))
        writer.add_rope_scaling_factor(rope["factor"])
    if kind in ("default", "linear"):
        return
    frequencies, attention_factor = ROPE_INIT_FUNCTIONS[kind](config)
    if kind == "llama3":
        plain = rope["rope_theta"] ** -(np.arange(len(frequencies)) / len(frequencies))
        writer.add_tensor("rope_freqs.weight", (plain / frequencies.numpy()).astype(np.float32))
        return
    writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    if kind == "longrope":
        writer.add_rope_scaling_attn_factors(attention_factor)
        for length in ("short", "long"):
            factors = np.array(rope[f"{length}_factor"], np.float32)
            writer.add_tensor(f"rope_factors_{length}.weight", factors)
        return
    if "attention_factor" in rope or "mscale" in rope:
        writer.add_rope_scaling_yarn_attn_factor(attention_factor)
    if "llama_4_scaling_beta" in rope:
        writer.add_attn_temperature_scale(rope["llama_4_scaling_beta"])
    if "beta_fast" in rope:
        writer.add_rope_scaling_yarn_beta_fast(rope["beta_fast"])
    if "beta_slow" in rope:
        writer.add_rope_scaling_yarn_beta_slow(rope["beta_slow"])
    if "truncate" in rope:
        writer.add_bool(f"{writer.arch}.rope.scaling.yarn_truncate", rope["truncate"])
