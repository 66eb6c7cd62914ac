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

_SMALL_IDS = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
_EXPERTS = {"num_experts": 7, "num_experts_per_tok": 3, "moe_intermediate_size": 96}
_SHARED_EXPERT = _EXPERTS | {"shared_expert_intermediate_size": 128}
_GEMMA = _ROTARY | {"head_dim": 32, "sliding_window": 37}
_GEMMA4 = _GEMMA | {
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "global_head_dim": 64,
    "final_logit_softcapping": 6.0,
}
_HYBRID = _ROTARY | {
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_key_head_dim": 32,
    "linear_num_value_heads": 6,
    "linear_value_head_dim": 16,
    "rope_parameters": {"rope_theta": 1e5, "mrope_section": [2, 1, 1], "mrope_interleaved": True},
}
MINISTRAL3_ROPE = {
    "rope_type": "yarn",
    "rope_theta": 1e6,
    "factor": 64.0,
    "original_max_position_embeddings": 32,  # Short prompts cross it several times.
    "mscale": 1.0,
    "mscale_all_dim": 1.0,
    "llama_4_scaling_beta": 0.1,
}
_LFM = _ROTARY | {
    "num_hidden_layers": 3,
    "layer_types": ["conv", "full_attention", "conv"],
    "norm_eps": 1e-3,
}
_GRANITE = _ROTARY | {
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.3,
    "residual_multiplier": 0.6,
    "logits_scaling": 0.8,
}
_GRANITE_MOE = _GRANITE | {"num_local_experts": 7, "num_experts_per_tok": 3}
GROUPED_EXPERTS = {
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 96,
    "n_group": 4,
    "topk_group": 2,
    "routed_scaling_factor": 1.5,
}
_GLM = _ROTARY | _SMALL_IDS | {"head_dim": 32}
_MLA = (
    _ROTARY
    | _SMALL_IDS
    | GROUPED_EXPERTS
    | {"num_key_value_heads": 4, "first_k_dense_replace": 1, "n_shared_experts": 1}
    | {"q_lora_rank": 96, "kv_lora_rank": 64, "qk_nope_head_dim": 32, "qk_rope_head_dim": 16}
    | {"v_head_dim": 48}
)
# With few heads, many of an indexer's scores would be 0, and torch breaks ties in no stated way.
_INDEXER = {"index_n_heads": 24, "index_head_dim": 32, "index_topk": 40}
_QWEN4 = (
    _HYBRID
    | _SMALL_IDS
    | {"hc_count": 3, "hc_lowrank": 32, "output_gate_type": "sigmoid"}
    | {"indexer_n_heads": 24, "indexer_kv_heads": 1, "indexer_head_dim": 32}
    | {"indexer_budget": 48, "indexer_compress_ratio": 4}
    | {"rope_parameters": _HYBRID["rope_parameters"] | {"partial_rotary_factor": 0.25}}
)
_QWEN4_MOE = (
    _QWEN4
    | _SHARED_EXPERT
    | {"ple_layer_ids": [1], "heads_per_ngram": 1, "ngram_vocab_size_base": 500}
    | {"split_ngram_parts": 4}
)
_INKLING = (
    {key: value for key, value in _ROTARY.items() if key != "intermediate_size"}
    | _SMALL_IDS
    | {"vocab_size": VOCABULARY + 5, "unpadded_vocab_size": VOCABULARY, "head_dim": 32}
    | {"swa_num_attention_heads": 6, "swa_num_key_value_heads": 3, "swa_head_dim": 16}
    | {"sliding_window_size": 37, "rel_extent": 50, "d_rel": 8, "log_scaling_n_floor": 40}
    | {"qk_l2_clip_threshold": 6.0, "rel_l2_clip_threshold": 3.0, "n_layers_per_attn_res_block": 2}
    | {"n_routed_experts": 7, "num_experts_per_tok": 3, "moe_intermediate_size": 96}
    | {"mlp_gate_softcap": 2.0, "mlp_up_softcap": 3.0, "route_scale": 1.5}
    | {"final_logit_softcapping": 6.0, "conv_kernel_size": 4, "log_scaling_alpha": 0.1}
)

CONFIGS = {
    "llama": _ROTARY | {"head_dim": 32},
    "mistral": _ROTARY | {"head_dim": 32, "num_key_value_heads": 1, "sliding_window": 37},
    "qwen2": _ROTARY | {"rope_theta": 1e6},
    "qwen3": _ROTARY | {"head_dim": 64, "rope_theta": 1e6, "tie_word_embeddings": True},
    "mixtral": _ROTARY | {"num_local_experts": 5},
    "olmoe": _ROTARY | _SMALL_IDS | {"num_experts": 7, "num_experts_per_tok": 3},
    "qwen2_moe": _ROTARY | _SHARED_EXPERT,
    "qwen3_moe": _ROTARY | _EXPERTS | {"head_dim": 32, "norm_topk_prob": True},
    "qwen3_5_text": _HYBRID,
    "qwen3_5_moe_text": _HYBRID | _SHARED_EXPERT,
    "phi3": _ROTARY | _SMALL_IDS | {"sliding_window": 37, "original_max_position_embeddings": 256},
    "gemma2": _GEMMA
    | {"query_pre_attn_scalar": 32, "attn_logit_softcapping": 3.0, "final_logit_softcapping": 6.0},
    "gemma3_text": _GEMMA | {"query_pre_attn_scalar": 32, "num_hidden_layers": 6},
    "gemma4_text": _GEMMA4
    | {"hidden_size_per_layer_input": 32, "vocab_size_per_layer_input": VOCABULARY},
    "gemma4_unified_text": _GEMMA4,
    "gpt_oss": _ROTARY
    | {"head_dim": 32, "sliding_window": 37, "num_local_experts": 7, "num_experts_per_tok": 3},
    "smollm3": _ROTARY | _SMALL_IDS | {"num_hidden_layers": 5},
    "ministral3": _ROTARY | {"head_dim": 32, "rope_parameters": MINISTRAL3_ROPE},
    "qwen3_next": _HYBRID | _SHARED_EXPERT | {"rope_parameters": {"rope_theta": 1e5}},
    "lfm2": _LFM | {"block_multiple_of": 32},
    "lfm2_moe": _LFM | _EXPERTS | {"num_dense_layers": 1},
    "lfm3": _LFM
    | _SMALL_IDS
    | {"layer_types": ["sliding_attention", "conv", "full_attention"], "conv_L_cache": 7}
    | {"head_dim": 32, "sliding_window": 37},
    "granite": _GRANITE,
    "granitemoe": _GRANITE_MOE,
    "granitemoehybrid": _GRANITE_MOE
    | {"num_hidden_layers": 3, "layer_types": ["mamba", "attention", "mamba"]}
    | {"mamba_n_heads": 4, "mamba_d_head": 32, "mamba_d_state": 16, "mamba_chunk_size": 32}
    | {"shared_intermediate_size": 128, "position_embedding_type": "nope"},
    "nemotron_h": _ROTARY
    | {"num_hidden_layers": 5, "hybrid_override_pattern": "M-*M-", "layer_norm_epsilon": 1e-3}
    | {"mamba_num_heads": 8, "mamba_head_dim": 16, "ssm_state_size": 32, "n_groups": 2}
    | {"head_dim": 32, "chunk_size": 32, "time_step_limit": [0.0, float("inf")]},
    "glm4": _GLM,
    "glm4_moe": _GLM | GROUPED_EXPERTS | {"attention_bias": True},
    "minimax_m2": _GLM
    | {"num_local_experts": 7, "num_experts_per_tok": 3, "rotary_dim": 16}
    | {"scoring_func": "sigmoid"},
    "muse_glimmer": {
        "text_config": _GEMMA
        | _SMALL_IDS
        | {"model_type": "muse_glimmer_text", "num_hidden_layers": 3, "qk_scale_factor": 1.3}
        | {"final_logit_softcapping": 6.0, "output_multiplier": 0.9},
        "vision_config": {"num_hidden_layers": 1, "hidden_size": 32, "intermediate_size": 32}
        | {"num_attention_heads": 2},
        "out_hidden_size": 128,
        "projector_hidden_size": 32,
    },
    "deepseek_v2": _MLA
    | {"q_lora_rank": None, "n_shared_experts": 2, "n_group": 1, "topk_group": 1},
    "deepseek_v3": _MLA | {"norm_topk_prob": True},
    "glm4_moe_lite": _MLA | {"n_group": 1, "topk_group": 1, "norm_topk_prob": True},
    "deepseek_v32": _MLA | _INDEXER | {"norm_topk_prob": True, "scoring_func": "sigmoid"},
    "glm_moe_dsa": _MLA
    | _INDEXER
    | {"num_hidden_layers": 3, "indexer_types": ["full", "shared", "full"], "norm_topk_prob": True},
    "deepseek_v4": _SMALL_IDS
    | _INDEXER
    | {"vocab_size": VOCABULARY, "hidden_size": 64, "num_hidden_layers": 3, "rms_norm_eps": 1e-3}
    | {"num_attention_heads": 4, "num_key_value_heads": 1, "head_dim": 64, "qk_rope_head_dim": 16}
    | {"q_lora_rank": 96, "o_groups": 2, "o_lora_rank": 32, "sliding_window": 37, "index_topk": 20}
    | {"compress_ratios": [0, 4, 128], "rope_theta": 1e4, "compress_rope_theta": 4e4}
    | {"n_routed_experts": 7, "num_experts_per_tok": 3, "moe_intermediate_size": 96}
    | {"n_shared_experts": 1, "num_hash_layers": 1, "routed_scaling_factor": 1.5}
    | {"scoring_func": "sqrtsoftplus", "norm_topk_prob": True, "swiglu_limit": 2.0}
    | {"hc_mult": 3, "hc_sinkhorn_iters": 3, "hc_eps": 0.01, "max_position_embeddings": 2048},
    "qwen4_text": _QWEN4,
    "qwen4_moe_text": _QWEN4_MOE,
    "qwen4_exp_text": _QWEN4_MOE,
    "inkling2_text": _INKLING
    | {"num_hidden_layers": 3, "layer_types": ["hybrid", "hybrid_sliding", "hybrid"]},
    "inkling2_loop_text": _INKLING
    | {"num_hidden_layers": 7, "layer_types": ["hybrid_sliding", "hybrid"] * 3 + ["hybrid_sliding"]}
    | {
        "loop_config": {
            "core_start": 2,
            "core_end": 6,
            "num_passes": 3,
            "gate_rank": 32,
            "is_varloop": False,
        }
    },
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


def _random_vector(name, fresh, noise):
    if name == "A_log":  # Some heads forget within a few rows, and some hardly at all.
        return 1.5 * noise - 2
    if name == "sinks":  # As large as the largest scores.
        return noise + 3
    return 0.3 * noise + (fresh if name in ("weight", "D", "scale", "per_expert_scale") else 0)


# Between them: latents, an indexer's keys, compressed entries, n-grams, and a cache for each pass.
NEWER_STATES = ["glm_moe_dsa", "deepseek_v4", "qwen4_exp_text", "inkling2_loop_text"]


def randomize(model, seed=0):
    """Replaces every parameter of a fresh transformers model."""
    import torch
    from transformers.pytorch_utils import Conv1D

    generator = torch.Generator().manual_seed(seed)
    for module in model.modules():
        gpt_oss_experts = type(module).__name__ == "GptOssExperts"
        for name, parameter in module.named_parameters(recurse=False):
            noise = torch.randn(parameter.shape, generator=generator)
            if parameter.ndim == 1 or name.endswith("_bias"):
                parameter.data.copy_(_random_vector(name, parameter.data, noise))
            else:
                inputs = parameter.shape[
                    -2 if isinstance(module, Conv1D) or gpt_oss_experts else -1
                ]
                # gpt-oss clamps its gates at 7, which some must reach.
                gain = {"gate_up_proj": 3.0, "down_proj": 0.3}[name] if gpt_oss_experts else 1.4
                parameter.data.copy_(gain * noise / inputs**0.5)
        for name, buffer in module.named_buffers(recurse=False):
            if name in ("expert_bias", "e_score_correction_bias"):
                buffer.normal_(0, 0.1, generator=generator)
            if name == "tid2eid":
                draws = torch.rand(len(buffer), module.num_experts, generator=generator)
                buffer.copy_(draws.topk(module.top_k).indices)
        if hasattr(module, "layer_scalar"):
            module.layer_scalar.uniform_(0.5, 0.9, generator=generator)
    # Gemma 4 leaves the scale of its scores to this gain. Near 1, attention would be so sharp that
    # the logits hung on the last bits of the keys.
    for module in model.modules():
        if getattr(module, "scaling", None) == 1:
            module.q_norm.weight.data *= 2 / module.head_dim**0.5


def model_class(config):
    """Muse Glimmer has no class for its language model alone."""
    from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

    return (
        AutoModelForImageTextToText if config.model_type == "muse_glimmer" else AutoModelForCausalLM
    )


def make_tiny(
    folder, model_type, *, dtype="float32", shard_bytes=10**9, seed=0, stacked=False, **settings
):
    """Writes a checkpoint whose config.json is CONFIGS[model_type] with `settings`, as spelled.

    With `stacked`, experts share 3-D tensors even in the families that store them one by one.
    """
    import torch
    from transformers import AutoConfig

    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    config = json.dumps({"model_type": model_type} | CONFIGS[model_type] | settings)
    (folder / "config.json").write_text(config)
    settled = AutoConfig.from_pretrained(folder)
    model = model_class(settled).from_config(settled)
    randomize(model, seed)
    model.to(getattr(torch, dtype)).save_pretrained(
        folder, max_shard_size=shard_bytes, save_original_format=not stacked
    )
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


def add_byte_tokenizer(folder):
    """One token for each byte, then <s>, which opens every text, <end> and <pad>."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({piece: id for id, piece in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "<end>", "<pad>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 256)])
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"bos_token": "<s>", "eos_token": "<end>", "tokenizer_class": "TokenizersBackend"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def add_a_merge(folder):
    """To a byte tokenizer, in place of its last byte, since some writers take no empty list."""
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary["ab"], tokenizer["model"]["merges"] = vocabulary.pop("Ń"), ["a b"]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder
