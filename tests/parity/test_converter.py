"""The files that llama.cpp's own converter writes give the models that it was given."""

import json

import pytest
from parity.cases import CASES
from support.converter import convert_tiny
from support.parity import assert_exact_gate, transformers_logits
from support.tiny_models import VOCABULARY, edited_copy, make_tiny, random_ids

pytestmark = pytest.mark.full

# The other cases have settings that the converter drops, such as Mistral's window.
PLAIN = ["llama", "rope-llama3", "rope-yarn", "qwen2", "qwen3", "gpt2", "mixtral", "olmoe"]
PLAIN += ["qwen2-moe", "qwen3-moe", "qwen3.5", "qwen3.5-moe", "phi3", "phi3-longrope"]
PLAIN += ["gemma2", "gemma3", "gemma4", "gemma4-moe", "gpt-oss", "smollm3", "ministral3"]
PLAIN += ["rope-linear", "rope-yarn-tuned", "rope-yarn-untruncated", "rope-yarn-attn-factor"]
QKV, EXPERTS = "--fuse-qkv", "--fuse-gate-up-exps"
FUSED = {"llama": [QKV], "qwen3-moe": [QKV], "qwen3.5-moe": [QKV, EXPERTS], "gemma4-moe": [QKV]}
RUNS = {name: (name, []) for name in PLAIN} | {f"{k}-fused": (k, v) for k, v in FUSED.items()}


def with_draft_layer(tensors):
    """Published Qwen3.5 models have one, and the converter makes it a further block."""
    layer = {k: v for k, v in tensors.items() if ".layers.1." in k}
    return tensors | {"mtp.layers.0." + k.split(".layers.1.")[1]: v for k, v in layer.items()}


def make_source(root, name):
    from transformers import AutoConfig
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    model_type, _, settings = CASES[name]
    if model_type == "olmoe":  # The converter writes this epsilon, whatever the config has.
        settings = settings | {"rms_norm_eps": 1e-5}
    folder = make_tiny(root / name, model_type, **settings)
    config = AutoConfig.from_pretrained(folder)
    config.architectures = [MODEL_FOR_CAUSAL_LM_MAPPING_NAMES[model_type]]
    if model_type == "gpt2":  # It reads the name that the first configs had.
        config.n_ctx = config.n_positions
    config.save_pretrained(folder)
    edit = with_draft_layer if model_type.startswith("qwen3_5") else None
    source = edited_copy(folder, root / f"{name}-source", edit_tensors=edit)
    # It cuts Gemma's embedding down to the tokenizer's size.
    vocabulary = {"model": {"vocab": dict.fromkeys(range(VOCABULARY), 0)}, "added_tokens": []}
    (source / "tokenizer.json").write_text(json.dumps(vocabulary))
    return source


@pytest.fixture(scope="module")
def converted(llama_cpp_source, tmp_path_factory):
    root = tmp_path_factory.mktemp("converted")
    sources = {name: make_source(root, name) for name in PLAIN}
    files = {root / f"{run}.gguf": [sources[name], *flags] for run, (name, flags) in RUNS.items()}
    convert_tiny(llama_cpp_source, files)
    return root


@pytest.mark.parametrize("run", RUNS)
def test_converted_file(logits, converted, run):
    name, _ = RUNS[run]
    ids = random_ids(CASES[name][1])
    actual = logits(converted / f"{run}.gguf", ids, kv_type="f32")
    assert_exact_gate(actual, transformers_logits(converted / name, ids))
