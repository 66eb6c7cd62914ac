"""The files that llama.cpp's own converter writes give the models that it was given."""

import json

import pytest
from parity.cases import CASES
from support.converter import convert_tiny
from support.parity import assert_exact_gate, transformers_logits
from support.tiny_models import VOCABULARY, edited_copy, make_tiny, model_class, random_ids

pytestmark = pytest.mark.full

# The other cases have settings that the converter drops, such as Mistral's window.
PLAIN = ["llama", "rope-llama3", "rope-yarn", "qwen2", "qwen3", "gpt2", "mixtral", "olmoe"]
PLAIN += ["qwen2-moe", "qwen3-moe", "qwen3.5", "qwen3.5-moe", "phi3", "phi3-longrope"]
PLAIN += ["gemma2", "gemma3", "gemma4", "gemma4-moe", "gpt-oss", "smollm3", "ministral3"]
PLAIN += ["rope-linear", "rope-yarn-tuned", "rope-yarn-untruncated", "rope-yarn-attn-factor"]
PLAIN += ["qwen3-next", "lfm2", "lfm2-moe", "lfm3", "granite", "granite-moe", "granite4"]
PLAIN += ["granite4-hybrid", "granite4-hybrid-moe", "nemotron-h", "nemotron-h-moe"]
PLAIN += ["nemotron-h-latent", "glm4", "glm4-moe", "minimax-m2", "muse-glimmer"]
PLAIN += ["deepseek-v2-lite", "deepseek-v2", "deepseek-v3", "glm4.7-flash", "deepseek-v3.2", "glm5"]
PLAIN += ["qwen3.8-flash-next"]
# It reads their older keys.
AS_SPELLED = ["granitemoehybrid", "nemotron_h", "minimax_m2", "qwen4_exp_text"]
NO_DRAFT_LAYER = ["qwen3-next", "glm4-moe", "glm4.7-flash", "deepseek-v3.2", "glm5"]
QKV, EXPERTS = "--fuse-qkv", "--fuse-gate-up-exps"
FUSED = {"llama": [QKV], "qwen3-moe": [QKV], "qwen3.5-moe": [QKV, EXPERTS], "gemma4-moe": [QKV]}
RUNS = {name: (name, []) for name in PLAIN} | {f"{k}-fused": (k, v) for k, v in FUSED.items()}


def with_draft_layer(tensors):
    """Published Qwen3.5 models have one, and the converter makes it a further block."""
    layer = {k: v for k, v in tensors.items() if ".layers.1." in k}
    return tensors | {"mtp.layers.0." + k.split(".layers.1.")[1]: v for k, v in layer.items()}


def make_source(root, name):
    from transformers import AutoConfig

    model_type, _, settings = CASES[name]
    if model_type == "olmoe":  # The converter writes this epsilon, whatever the config has.
        settings = settings | {"rms_norm_eps": 1e-5}
    folder = make_tiny(root / name, model_type, **settings)
    config = AutoConfig.from_pretrained(folder)
    config.architectures = [model_class(config)._model_mapping[type(config)].__name__]
    if model_type == "gpt2":  # It reads the name that the first configs had.
        config.n_ctx = config.n_positions
    spelled = json.loads((folder / "config.json").read_text())
    config.save_pretrained(folder)
    if model_type in AS_SPELLED:
        whole = json.loads((folder / "config.json").read_text()) | spelled
        (folder / "config.json").write_text(json.dumps(whole))
    edit = with_draft_layer if model_type.startswith("qwen3_5") else None
    source = edited_copy(folder, root / f"{name}-source", edit_tensors=edit)
    if name == "nemotron-h":  # transformers would add a mixture's keys, and mislead it.
        dense = {k: v for k, v in whole.items() if "expert" not in k and k != "model_type"}
        (source / "config.json").write_text(json.dumps(dense))
    if model_type == "qwen4_exp_text":  # It knows only the published name of the attention layers.
        kinds = [kind if "linear" in kind else "full_attention" for kind in whole["layer_types"]]
        published = {k: v for k, v in whole.items() if k != "model_type"} | {"layer_types": kinds}
        (source / "config.json").write_text(json.dumps(published))
    # It cuts Gemma's embedding down to the tokenizer's size.
    vocabulary = {"model": {"vocab": dict.fromkeys(range(VOCABULARY), 0)}, "added_tokens": []}
    (source / "tokenizer.json").write_text(json.dumps(vocabulary))
    return source


@pytest.fixture(scope="module")
def converted(llama_cpp_source, tmp_path_factory):
    root = tmp_path_factory.mktemp("converted")
    sources = {name: make_source(root, name) for name in PLAIN}
    files = {root / f"{run}.gguf": [sources[name], *flags] for run, (name, flags) in RUNS.items()}
    for name in NO_DRAFT_LAYER:
        files[root / f"{name}.gguf"].append("--no-mtp")
    convert_tiny(llama_cpp_source, files)
    return root


@pytest.mark.parametrize("run", RUNS)
def test_converted_file(logits, converted, run):
    name, _ = RUNS[run]
    ids = random_ids(CASES[name][1])
    actual = logits(converted / f"{run}.gguf", ids, kv_type="f32")
    assert_exact_gate(actual, transformers_logits(converted / name, ids))
