"""The files that Ollama's own converter writes give the models that it was given.

TENON_TEST_OLLAMA names the `ollama` programs to try, as PATH names folders.
"""

import json
import os
import shutil

import pytest
from parity.cases import CASES
from support.ollama import running_ollama
from support.parity import assert_exact_gate, cosines, transformers_logits
from support.pooling import served_vectors
from support.quantizers import quantize_gpt_oss, save_tensors
from support.retrieval import TEXTS, their_vectors
from support.tiny_models import add_a_merge, add_byte_tokenizer, make_tiny, model_class, random_ids
from support.tiny_vlms import VLMS, make_tiny_vlm

pytestmark = pytest.mark.full

IDS = random_ids(100)
PROGRAMS = os.environ.get("TENON_TEST_OLLAMA", "").split(os.pathsep)
YARN = {"type": "yarn", "factor": 8.0, "original_max_position_embeddings": 256}
QWEN = {"partial_rotary_factor": 0.25, "rope_theta": 1e5}

# It reads only the keys that the published configs have, so these state what transformers assumes.
AS_PUBLISHED = {
    "llama": {"rope_theta": 1e4},
    "rope-llama3": {"head_dim": 16},
    "phi3": {"rope_theta": 1e4, "original_max_position_embeddings": 2048},
    "qwen2": {},
    "gemma2": {},
    "gemma3": {"rope_scaling": None},
    "gemma4": {},
    "gemma4-moe": {},
    "gpt-oss": {"rope_theta": 1.5e5, "initial_context_length": 256}
    | {"rope_scaling": YARN | {"truncate": False}},
    "ministral3": {},
    "deepseek-v3": {"scoring_func": "sigmoid", "n_group": 1, "topk_group": 1}
    | {"rope_scaling": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}},
    "glm4.7-flash": {"rope_theta": 1e6},
    "lfm2": {},
    "lfm2-moe": {},
    "qwen3-next": QWEN,
    "qwen3.5": QWEN,
    "qwen3.5-moe": QWEN,
    "nemotron-h": {},
    "nemotron-h-moe": {},
    "nemotron-h-latent": {},
}
WRAPPERS = {"gemma4_text": "Gemma4", "qwen3_5_text": "Qwen3_5", "qwen3_5_moe_text": "Qwen3_5Moe"}


@pytest.fixture(scope="module", params=PROGRAMS)
def convert(request, tmp_path_factory):
    if not request.param:
        pytest.skip("TENON_TEST_OLLAMA names no program")
    with running_ollama(request.param, tmp_path_factory.mktemp("ollama")) as ollama:
        yield (
            lambda folder: (
                ollama.convert(folder)
                or pytest.skip("TENON_TEST_OLLAMA is too old for this family")
            )
        )


def complete(folder):
    """Gives it a tokenizer with a merge, and a config that states everything."""
    from transformers import AutoConfig

    add_a_merge(add_byte_tokenizer(folder))
    config = AutoConfig.from_pretrained(folder)
    stated = json.loads(config.to_json_string(use_diff=False))
    stated |= json.loads((folder / "config.json").read_text())
    stated.pop("time_step_limit", None)  # Infinity, which early versions cannot parse.
    stated["architectures"] = [model_class(config)._model_mapping[type(config)].__name__]
    stated["experts_per_token"] = stated.get("num_experts_per_tok")
    (folder / "config.json").write_text(json.dumps(stated))


def wrapped_as_multimodal(folder, architecture):
    from safetensors.torch import load_file

    tensors = {
        name.replace("model.", "model.language_model.", 1): tensor
        for name, tensor in load_file(folder / "model.safetensors").items()
    }
    text = json.loads((folder / "config.json").read_text())
    save_tensors(folder, tensors, {"architectures": [architecture], "text_config": text})


@pytest.mark.parametrize("name", AS_PUBLISHED)
def test_a_decoder(logits, convert, tmp_path, name):
    model_type, _, settings = CASES[name]
    folder = make_tiny(
        tmp_path / "hf", model_type, dtype="float16", **settings | AS_PUBLISHED[name]
    )
    dense = folder
    if model_type == "gpt_oss":
        folder, dense = quantize_gpt_oss(folder, tmp_path)
    expected = transformers_logits(dense, IDS)
    complete(folder)
    if model_type in WRAPPERS:
        wrapped_as_multimodal(folder, f"{WRAPPERS[model_type]}ForConditionalGeneration")
    assert_exact_gate(logits(convert(folder), IDS, backend="reference", kv_type="f32"), expected)


@pytest.mark.parametrize("name", ["qwen3-vl", "qwen3-vl-moe", "gemma4-small", "mistral3"])
def test_the_text_of_a_model_with_an_image_encoder(logits, convert, tmp_path, name):
    from safetensors.torch import load_file

    folder = tmp_path / "hf"
    make_tiny_vlm(folder, name)
    halves = {k: v.half() for k, v in load_file(folder / "model.safetensors").items()}
    config = json.loads((folder / "config.json").read_text())
    text = config["text_config"]
    spelled = VLMS[name].text
    if name == "mistral3":  # As in Mistral Small. Early versions drop Ministral's YaRN.
        spelled = {"model_type": "mistral", "rope_parameters": {"rope_theta": 1e6}}
        text |= spelled | {"sliding_window": None}
    expected = logits(save_tensors(folder, halves, config), IDS, kv_type="f32")
    # The published stacks of Qwen3-VL's experts have a row for each input.
    halves = {k: v.transpose(1, 2) if ".mlp.experts." in k else v for k, v in halves.items()}
    text |= spelled | {"vocab_size": text["vocab_size"], "eos_token_id": None}
    text.pop("vocab_size_per_layer_input", None)
    if rope_theta := text["rope_parameters"].get("rope_theta"):
        text["rope_theta"] = rope_theta
    save_tensors(folder, halves, config)
    if not (folder / "preprocessor_config.json").exists():
        processor = json.loads((folder / "processor_config.json").read_text())["image_processor"]
        (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    assert_exact_gate(logits(convert(folder), IDS, kv_type="f32"), expected)


def test_a_real_embedder(serve, convert, embedding_model, tmp_path):
    """`ollama create` loses a folder's subfolders, so the pooling's settings move up."""
    folder = shutil.copytree(
        embedding_model, tmp_path / "flat", ignore=shutil.ignore_patterns("1_*")
    )
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"pooling_mode_mean_tokens": True}))
    modules = (folder / "modules.json").read_text()
    (folder / "modules.json").write_text(modules.replace("1_Pooling", ""))
    blob = convert(folder)
    ours = served_vectors(serve(blob), TEXTS[:2])
    assert cosines(ours, their_vectors(embedding_model, TEXTS[:2])).min() >= 0.999
