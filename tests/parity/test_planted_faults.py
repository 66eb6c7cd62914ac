"""The gate is tight enough to matter: each small fault, planted in our input alone, fails it."""

import pytest
from support.gguf_tensors import with_adjacent_pairs
from support.parity import assert_exact_gate, transformers_logits
from support.tiny_models import MINISTRAL3_ROPE, edited_copy, random_ids

IDS = random_ids(200)


def scale(ending, factor=1.005):
    def edit(tensors):
        return {k: v * factor if k.endswith(ending) else v for k, v in tensors.items()}

    return {"edit_tensors": edit}


def wrong_pairing(tensors):
    rotated = ("q_proj.weight", "k_proj.weight")
    return {k: with_adjacent_pairs(v, 32) if k.endswith(rotated) else v for k, v in tensors.items()}


FAULTS = {
    "rope-theta": ("llama", {"rope_theta": 10010.0}),
    "rope-positions": ("llama", {"rope_scaling": {"rope_type": "linear", "factor": 1.0002}}),
    "rope-pairing": ("llama", {"edit_tensors": wrong_pairing}),
    "rms-epsilon": ("llama", {"rms_norm_eps": 1e-6}),
    "layer-norm-epsilon": ("gpt2", {"layer_norm_epsilon": 1e-5}),
    "norm-weight": ("qwen2", scale("layers.1.input_layernorm.weight")),
    "key-norm-weight": ("qwen3", scale("layers.0.self_attn.k_norm.weight")),
    "window-off-by-one": ("mistral", {"sliding_window": 38}),
    "expert-shares": ("olmoe", {"norm_topk_prob": True}),
    "expert-count": ("qwen3_moe", {"num_experts_per_tok": 4}),
    "shared-expert": ("qwen2_moe", scale("layers.0.mlp.shared_expert_gate.weight")),
    "delta-decay": ("qwen3_5_text", scale("layers.0.linear_attn.A_log")),
    "delta-bias": ("qwen3_5_text", scale("layers.0.linear_attn.dt_bias")),
    "attention-cap": ("gemma2", {"attn_logit_softcapping": 3.03}),
    "logit-cap": ("gemma2", {"final_logit_softcapping": 6.03}),
    "local-theta": ("gemma3_text", {"rope_local_base_freq": 10010.0}),
    "layer-scalar": ("gemma4_text", scale("layers.0.layer_scalar")),
    "sinks": ("gpt_oss", scale("layers.1.self_attn.sinks")),
    "query-scale": (
        "ministral3",
        {"rope_parameters": MINISTRAL3_ROPE | {"llama_4_scaling_beta": 0.101}},
    ),
    "short-convolution": ("lfm2", scale("layers.0.conv.conv.weight")),
    "head-gate": ("lfm3", scale("layers.0.self_attn.gate_proj.weight")),
    "scan-rate": ("nemotron_h", scale("layers.0.mixer.A_log")),
    "scan-bias": ("nemotron_h", scale("layers.0.mixer.dt_bias")),
    "scan-skip": ("granitemoehybrid", scale("layers.0.mamba.D")),
    "squared-relu": ("nemotron_h", scale("layers.1.mixer.up_proj.weight")),
    "selection-bias": ("glm4_moe", scale("e_score_correction_bias", 1.2)),
    "expert-groups": ("glm4_moe", {"topk_group": 3}),
    "expert-scale": ("glm4_moe", {"routed_scaling_factor": 1.505}),
    "swiglu-limit": ("gpt_oss", {"swiglu_limit": 7.05}),
    "latent-norm": ("deepseek_v3", scale("layers.0.self_attn.kv_a_layernorm.weight")),
    "linear-by-head": ("deepseek_v3", scale("layers.0.self_attn.kv_b_proj.weight")),
    "indexer-top-k": ("deepseek_v32", {"index_topk": 41}),
    "indexer-keys": ("glm_moe_dsa", scale("layers.0.self_attn.indexer.k_norm.bias", 1.1)),
    "compressor-bias": ("deepseek_v4", scale("layers.1.attn.compressor.ape", 1.05)),
    "compressed-rope": ("deepseek_v4", {"compress_rope_theta": 40400.0}),
    "latent-sinks": ("deepseek_v4", scale("layers.0.attn.attn_sink", 1.05)),
    "sinkhorn-steps": ("deepseek_v4", {"hc_sinkhorn_iters": 4}),
    "stream-mixing": ("deepseek_v4", scale("hc_head.hc_base", 1.05)),
    "clamped-silu": ("deepseek_v4", {"swiglu_limit": 2.02}),
    "block-budget": ("qwen4_text", {"indexer_budget": 52}),
    "ngram-rows": ("qwen4_exp_text", scale("ngram_embedding.shard_3.weight")),
    "ngram-gate": ("qwen4_exp_text", scale("ple.norm_key.weight", 1.02)),
    "l2-clip": ("inkling2_text", {"qk_l2_clip_threshold": 6.03}),
    "capped-swiglu": ("inkling2_text", {"mlp_up_softcap": 3.03}),
    "relative-bias": ("inkling2_text", scale("layers.0.attn.rel_logits_proj.proj")),
    "row-sinks": ("inkling2_text", scale("layers.0.attn.attn_sink_proj.weight")),
    "attention-over-depth": ("inkling2_text", scale("attn_res.output_query", 1.05)),
}


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("fault", FAULTS)
def test_fault_fails_the_gate(logits, tiny, tmp_path, fault, backend):
    model_type, edits = FAULTS[fault]
    sound = tiny(model_type)
    faulty = edited_copy(sound, tmp_path / "faulty", **edits)
    expected = transformers_logits(sound, IDS)
    assert_exact_gate(logits(sound, IDS, backend=backend, kv_type="f32"), expected)
    actual = logits(faulty, IDS, backend=backend, kv_type="f32")
    with pytest.raises(AssertionError, match="logit error"):
        assert_exact_gate(actual, expected)
