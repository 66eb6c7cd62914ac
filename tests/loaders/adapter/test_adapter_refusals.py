"""An adapter that is damaged, is another base's, or needs what we lack, is refused by name."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support.adapters import make_adapter, write_gguf_adapter
from support.gguf_writer import write_gguf
from support.tiny_models import make_tiny

BAD_USAGE = 2  # The exit status for a sound file that is the wrong one.

QUERY = "base_model.model.model.layers.0.self_attn.q_proj"
DOWN, UP = f"{QUERY}.lora_A.weight", f"{QUERY}.lora_B.weight"
HEAD = "base_model.model.lm_head.base_layer.weight"


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return make_tiny(tmp_path_factory.mktemp("base"), "llama", attention_bias=True)


@pytest.fixture(scope="module")
def adapter(base, tmp_path_factory):
    return make_adapter(base, tmp_path_factory.mktemp("peft"), target_modules=["q_proj", "lm_head"])


@pytest.fixture
def load(tenon, base, tmp_path):
    """What loading prints. Unless told otherwise it must fail, and name the adapter."""

    def run(adapter, model=base, expect=1):
        out = tmp_path / "logits.npy"
        result = tenon("logits", model, "--lora", adapter, "--ids", 1, "--out", out, expect=expect)
        assert str(adapter) in result.stderr
        return result.stderr

    return run


@pytest.fixture
def edited(adapter, tmp_path):
    """A copy of the adapter. `edit` changes the dict of its tensors in place."""

    def copy(edit=None, **settings):
        folder = shutil.copytree(adapter, tmp_path / "edited")
        config, weights = folder / "adapter_config.json", folder / "adapter_model.safetensors"
        config.write_text(json.dumps(json.loads(config.read_text()) | settings))
        if edit:
            tensors = load_file(weights)
            edit(tensors)
            save_file({k: np.ascontiguousarray(v) for k, v in tensors.items()}, weights)
        return folder

    return copy


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"use_dora": True}, "DoRA"),
        ({"modules_to_save": ["norm"]}, "modules_to_save"),
        ({"bias": "all"}, "trained biases"),
        ({"lora_bias": True}, "trained biases"),
        ({"target_modules": ["embed_tokens"]}, "adapting embeddings"),
        ({"trainable_token_indices": [1]}, "trainable_token_indices"),
        ({"alora_invocation_tokens": [1], "task_type": "CAUSAL_LM"}, "aLoRA"),
        ({"init_lora_weights": "pissa"}, "path_initial_model_for_weight_conversion"),
        ({"init_lora_weights": "olora"}, '"olora"'),
    ],
    ids=str,
)
def test_features_as_peft_saves_them(load, base, tmp_path, settings, message):
    assert message in load(make_adapter(base, tmp_path / "peft", **settings))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"peft_type": "IA3"}, 'peft_type is "IA3"'),
        ({"target_parameters": ["mlp.experts.down_proj"]}, "experts"),
        ({"layer_replication": [[0, 2], [1, 2]]}, "repeated layers"),
        ({"r": 5}, "r is 5, but must be 4, the rank of tensor"),
        ({"rank_pattern": {"q_proj": 2}}, "rank_pattern.q_proj is 2, but must be 4"),
        ({"lora_alpha": None}, "lora_alpha is null"),
        ({"alpha_pattern": {"q_proj": "2"}}, 'alpha_pattern.q_proj is "2"'),
        ({"alpha_pattern": {"q_proj[": 2}}, "'q_proj[', which fails as a regular expression"),
        ({"alpha_pattern": ["q_proj"]}, "must be an object"),
    ],
    ids=str,
)
def test_settings(load, edited, settings, message):
    assert message in load(edited(**settings))


def change(name, how):
    return lambda tensors: tensors.update({name: how(tensors[name])})


def rename(old, new):
    def edit(tensors):
        for name in (DOWN, UP):
            tensors[name.replace(old, new)] = tensors.pop(name)

    return edit


def ending_in(number):
    return lambda values: np.append(values.ravel()[:-1], np.float32(number)).reshape(values.shape)


TENSOR_FAULTS = {
    "nan": (change(DOWN, ending_in(np.nan)), f"{DOWN} holds a number that is not finite"),
    "too-large-once-scaled": (change(UP, ending_in(3e38)), f"{UP} holds a number that is not"),
    "inputs": (change(DOWN, lambda a: a[:, :32]), "128 x 32, but model.layers.0.self_attn.q_proj"),
    "outputs": (change(UP, lambda b: b[:64]), "64 x 64, but model.layers.0.self_attn.q_proj"),
    "ranks": (change(UP, lambda b: b[:, :3]), "has rank 3"),
    "empty": (change(UP, lambda b: b[:0]), "out of range"),
    "stack": (change(UP, lambda b: b[None]), "is not a matrix"),
    "type": (change(UP, lambda b: b.astype(np.int8)), "is I8"),
    "half": (lambda tensors: tensors.pop(UP), "only one of the two factors"),
    "nothing": (lambda tensors: tensors.clear(), "adapts no matrix"),
    "unknown-module": (rename("q_proj", "x_proj"), "x_proj, which a llama model does not have"),
    "missing-layer": (rename("layers.0", "layers.2"), "layers.2.query"),
    "norm": (rename("self_attn.q_proj", "input_layernorm"), "input_layernorm.weight is 1 x 64"),
    "stray": (lambda t: t.update({f"{QUERY}.weight": t[UP]}), "is not a LoRA factor"),
    "trained-head": (change(HEAD, ending_in(9)), "differs from the base's"),
    "resized-head": (change(HEAD, lambda w: w[:-1]), "258 x 64 where the base has 259 x 64"),
}


@pytest.mark.parametrize("fault", TENSOR_FAULTS)
def test_tensors(load, edited, fault):
    edit, message = TENSOR_FAULTS[fault]
    is_for_another_base = fault in ("inputs", "outputs", "unknown-module", "norm")
    assert message in load(edited(edit), expect=BAD_USAGE if is_for_another_base else 1)


def test_an_experts_matrix(load, edited, tmp_path):
    def only_the_expert(tensors):
        factors = {DOWN: tensors[DOWN], UP: tensors[UP][:96]}
        tensors.clear()
        tensors.update(factors)
        rename("self_attn.q_proj", "mlp.experts.0.up_proj")(tensors)

    model = make_tiny(tmp_path / "moe", "qwen3_moe")
    assert "leave out experts" in load(edited(only_the_expert), model)


def test_files(load, base, edited, tmp_path):
    folder = edited()
    weights = folder / "adapter_model.safetensors"
    assert "give the folder" in load(weights, expect=BAD_USAGE)
    assert "does not exist" in load(tmp_path / "absent")
    assert "has no adapter_config.json" in load(base)
    assert "is not an adapter" in load(write_gguf(base, tmp_path / "model.gguf"), expect=BAD_USAGE)
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "is cut off" in load(folder)
    weights.rename(folder / "adapter_model.bin")
    assert "pickle" in load(folder)


GGUF_FAULTS = {
    "type": (lambda w: w.add_string("adapter.type", "control_vector"), "control_vector"),
    "alpha": (lambda w: w.add_float32("adapter.lora.alpha", np.nan), "lora.alpha is nan"),
    "alora": (lambda w: w.add_array("adapter.alora.invocation_tokens", [1]), "aLoRA"),
    "unknown": (lambda w: w.add_bool("adapter.lora.novelty", True), "lora.novelty is true"),
    "family": (lambda w: w.add_string("general.architecture", "qwen3"), "an adapter for qwen3"),
    "norm": (lambda w: w.add_tensor("output_norm.weight", np.ones(64, "f4")), "not a LoRA factor"),
    "embedding": (
        lambda w: w.add_tensor("token_embd.weight.lora_a", np.ones((259, 4), "f4")),
        "adapting embeddings",
    ),
}


@pytest.mark.parametrize("fault", GGUF_FAULTS)
def test_gguf(load, base, adapter, tmp_path, fault):
    edit, message = GGUF_FAULTS[fault]
    file = write_gguf_adapter(base, adapter, tmp_path / "adapter.gguf", edit_writer=edit)
    assert message in load(file, expect=BAD_USAGE if fault == "family" else 1)


def test_an_unknown_setting(load, edited):
    assert "use_novelty is true" in load(edited(use_novelty=True))


@pytest.mark.parametrize("encoding", ["Q8_0", "Q4_0", "MXFP4"])
def test_a_head_is_compared_with_a_quantized_base(
    tenon, load, base, adapter, edited, tmp_path, encoding
):
    def train_one_token(tensors):
        tensors[HEAD] = np.concatenate([tensors[HEAD][:-1], tensors[HEAD][:1]])

    quantized = write_gguf(base, tmp_path / "model.gguf", encoding)
    flags = ["--lora", adapter, "--ids", 1, "--out", tmp_path / "logits.npy"]
    assert "warning" not in tenon("logits", quantized, *flags).stderr
    assert "differs from the base's" in load(edited(train_one_token), quantized)
