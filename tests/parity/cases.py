"""The tiny checkpoints that are compared with transformers: a type, a prompt's length, settings."""

import math

from support.tiny_models import GROUPED_EXPERTS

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
LONGROPE = {
    "sliding_window": None,
    "rope_scaling": {
        "type": "longrope",
        "short_factor": [1.0, 1.05, 1.1, 1.2, 1.4, 1.6],
        "long_factor": [1.1, 1.5, 2.0, 4.0, 7.0, 9.0],
    },
    "partial_rotary_factor": 0.75,
}
GEMMA4_MOE = {
    "enable_moe_block": True,
    "num_experts": 7,
    "top_k_experts": 3,
    "moe_intermediate_size": 96,
    "hidden_size_per_layer_input": 0,
}
KEYS_ARE_VALUES = {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
NEMOTRON_MOE = GROUPED_EXPERTS | {
    "hybrid_override_pattern": "ME*ME",
    "moe_shared_expert_intermediate_size": 128,
    "n_shared_experts": 1,
    "norm_topk_prob": True,
}
DEEPSEEK_YARN = YARN | {"mscale": 0.707, "mscale_all_dim": 0.707}
NO_EXPERTS = {"num_local_experts": 0, "num_experts_per_tok": 0, "shared_intermediate_size": 160}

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
    # As DeepSeek's distilled Qwen3 has it. transformers and llama.cpp ignore it.
    "rope-yarn-attn-factor": (
        "qwen3",
        SHORT,
        {"rope_scaling": YARN | {"attn_factor": 1 / (1 + 0.1 * math.log(YARN["factor"]))}},
    ),
    "rope-yarn-mscale": (
        "mistral",
        LONG,
        {"rope_scaling": YARN | {"mscale": 1.3, "mscale_all_dim": 0.7}, "sliding_window": 700},
    ),
    "mixtral": ("mixtral", SHORT, {}),
    "mixtral-window": ("mixtral", SHORT, {"sliding_window": 37, "stacked": True}),
    "olmoe": ("olmoe", SHORT, {}),
    "olmoe-clipped": ("olmoe", SHORT, {"clip_qkv": 1.5, "norm_topk_prob": True}),
    "qwen2-moe": ("qwen2_moe", SHORT, {}),
    "qwen2-moe-varied": (
        "qwen2_moe",
        SHORT,
        QWEN_WINDOW | {"qkv_bias": False, "mlp_only_layers": [1], "max_window_layers": 1},
    ),
    "qwen3-moe": ("qwen3_moe", SHORT, {}),
    "qwen3-moe-varied": (
        "qwen3_moe",
        SHORT,
        QWEN_WINDOW | {"norm_topk_prob": False, "decoder_sparse_step": 2, "stacked": True},
    ),
    "qwen3.5": ("qwen3_5_text", SHORT, {}),
    "qwen3.5-interval": (
        "qwen3_5_text",
        SHORT,
        {"layer_types": None, "full_attention_interval": 3, "linear_num_value_heads": 2}
        | {"tie_word_embeddings": True, "attention_bias": True},
    ),
    "qwen3.5-moe": ("qwen3_5_moe_text", SHORT, {"stacked": True}),
    "phi3": ("phi3", SHORT, {}),
    "phi3-longrope": ("phi3", LONG, LONGROPE),
    "gemma2": ("gemma2", SHORT, {}),
    "gemma2-scalar": ("gemma2", SHORT, {"query_pre_attn_scalar": 16}),
    "gemma3": ("gemma3_text", SHORT, {"rope_scaling": {"rope_type": "linear", "factor": 8.0}}),
    "gemma3-varied": (
        "gemma3_text",
        LONG,
        {"rope_local_base_freq": 3e3, "sliding_window_pattern": 2, "num_hidden_layers": 2},
    ),
    "gemma4": ("gemma4_text", SHORT, {"num_kv_shared_layers": 2, "use_double_wide_mlp": True}),
    "gemma4-moe": ("gemma4_text", SHORT, GEMMA4_MOE | KEYS_ARE_VALUES),
    "gemma4-unified": ("gemma4_unified_text", SHORT, KEYS_ARE_VALUES),
    "gpt-oss": ("gpt_oss", SHORT, {}),
    "smollm3": ("smollm3", SHORT, {}),
    "smollm3-varied": (
        "smollm3",
        SHORT,
        QWEN_WINDOW | {"rope_scaling": YARN, "tie_word_embeddings": False},
    ),
    "ministral3": ("ministral3", SHORT, {}),
    "ministral3-window": ("ministral3", LONG, {"sliding_window": 37, "tie_word_embeddings": True}),
    "qwen3-next": ("qwen3_next", SHORT, {}),
    "lfm2": ("lfm2", SHORT, {}),
    "lfm2-varied": (
        "lfm2",
        SHORT,
        {"layer_types": None, "full_attn_idxs": [2], "conv_bias": True, "conv_L_cache": 4}
        | {"block_ff_dim": 100, "block_ffn_dim_multiplier": 1.5},
    ),
    "lfm2-moe": ("lfm2_moe", SHORT, {}),
    "lfm2-moe-varied": ("lfm2_moe", SHORT, {"use_expert_bias": False, "stacked": True}),
    "lfm3": ("lfm3", SHORT, {}),
    "lfm3-varied": (
        "lfm3",
        SHORT,
        {"layer_types": None, "num_hidden_layers": 5}
        | {"use_sandwich_norm": False, "use_attention_gate": False},
    ),
    "granite": ("granite", SHORT, {}),
    "granite-moe": ("granitemoe", SHORT, {}),
    "granite4": (
        "granitemoehybrid",
        SHORT,
        NO_EXPERTS | {"layer_types": ["attention"] * 3, "position_embedding_type": "rope"},
    ),
    "granite4-hybrid": ("granitemoehybrid", SHORT, NO_EXPERTS),
    "granite4-hybrid-moe": ("granitemoehybrid", SHORT, {}),
    "granite4-varied": (
        "granitemoehybrid",
        SHORT,
        {"mamba_n_groups": 2, "mamba_proj_bias": True, "mamba_conv_bias": False, "stacked": True}
        | {"layer_types": None},
    ),
    "nemotron-h": ("nemotron_h", SHORT, {}),
    "nemotron-h-moe": ("nemotron_h", SHORT, NEMOTRON_MOE),
    "nemotron-h-latent": (
        "nemotron_h",
        SHORT,
        NEMOTRON_MOE | {"moe_latent_size": 32, "norm_topk_prob": False},
    ),
    "nemotron-h-stacked": ("nemotron_h", SHORT, NEMOTRON_MOE | {"stacked": True}),
    "glm4": ("glm4", SHORT, {}),
    "glm4-moe": (
        "glm4_moe",
        SHORT,
        {"n_shared_experts": 1, "first_k_dense_replace": 1, "norm_topk_prob": True},
    ),
    "glm4-moe-varied": (
        "glm4_moe",
        SHORT,
        {
            "use_qk_norm": True,
            "n_shared_experts": 2,
            "n_group": 1,
            "topk_group": 1,
            "stacked": True,
        },
    ),
    "minimax-m2": ("minimax_m2", SHORT, {}),
    "muse-glimmer": ("muse_glimmer", SHORT, {}),
    "deepseek-v2-lite": ("deepseek_v2", LONG, {"rope_scaling": DEEPSEEK_YARN}),
    "deepseek-v2": (
        "deepseek_v2",
        SHORT,
        {"q_lora_rank": 96, "topk_method": "group_limited_greedy", "n_group": 4, "topk_group": 2},
    ),
    "deepseek-v3": (
        "deepseek_v3",
        SHORT,
        {"rope_scaling": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}},
    ),
    "deepseek-v3-varied": (
        "deepseek_v3",
        SHORT,
        {
            "attention_bias": True,
            "stacked": True,
            "rope_scaling": YARN | {"mscale": 1.3, "mscale_all_dim": 0.7},
        },
    ),
    "glm4.7-flash": ("glm4_moe_lite", SHORT, {}),
    "deepseek-v3.2": (
        "deepseek_v32",
        SHORT,
        {"rope_scaling": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}},
    ),
    "glm5": ("glm_moe_dsa", SHORT, {}),
    "glm5-periodic": ("glm_moe_dsa", SHORT, {"indexer_types": None, "index_topk_freq": 2}),
    "deepseek-v4": ("deepseek_v4", 400, {"rope_scaling": YARN}),
    "deepseek-v4-varied": (
        "deepseek_v4",
        SHORT,
        {"compress_ratios": [4, 128, 0], "num_hash_layers": 3, "scoring_func": "sigmoid"},
    ),
    "qwen4": ("qwen4_text", SHORT, {"output_gate_type": None}),
    "qwen4-moe": ("qwen4_moe_text", SHORT, {"ple_layer_ids": [3], "ngram_size": 5}),
    "qwen3.8-flash-next": ("qwen4_exp_text", SHORT, {}),
    "inkling2": ("inkling2_text", SHORT, {}),
    "inkling2-mini": ("inkling2_loop_text", SHORT, {}),
}
