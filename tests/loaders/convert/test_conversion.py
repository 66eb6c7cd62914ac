"""A folder that is written as GGUF stays the same model, for Tenon and for llama.cpp."""

import json
from contextlib import closing

import gguf
import numpy as np
import pytest
from parity.cases import CASES
from support.gguf_writer import write_gguf
from support.parity import assert_exact_gate, assert_rounded_gate, transformers_logits
from support.tiny_models import add_byte_tokenizer, make_tiny, random_ids
from tokenizers import AddedToken

from loaders.tokenizer import samples

# The other cases have settings that llama.cpp does not read, such as Mistral's window.
FAMILIES = ["llama", "rope-llama3", "rope-yarn", "qwen2", "qwen3", "gpt2", "mixtral", "olmoe"]
FAMILIES += ["qwen2-moe", "qwen3-moe", "qwen3.5", "qwen3.5-moe", "phi3-longrope"]
FAMILIES += ["gemma2", "gemma3", "gemma4", "gemma4-moe", "gpt-oss", "smollm3", "ministral3"]
FAMILIES += ["qwen3-next", "lfm2", "lfm2-moe", "lfm3", "granite", "granite-moe", "granite4"]
FAMILIES += ["granite4-hybrid", "granite4-hybrid-moe", "nemotron-h", "nemotron-h-moe"]
FAMILIES += ["nemotron-h-latent", "glm4", "glm4-moe", "minimax-m2", "muse-glimmer"]

# It assumes these sizes, which the published models have.
EQUAL_HEADS = {"linear_value_head_dim": 32}
AS_PUBLISHED = {
    "olmoe": {"num_key_value_heads": 4},
    "qwen3.5": EQUAL_HEADS,
    "qwen3.5-moe": EQUAL_HEADS,
    "qwen3-next": EQUAL_HEADS,
}


def make_case(folder, name, **more):
    model_type, _, settings = CASES[name]
    return make_tiny(folder / "model", model_type, **settings | more)


@pytest.mark.parametrize("name", CASES)
def test_every_setting_survives(quantize, logits, tmp_path, name):
    folder, ids = make_case(tmp_path, name), random_ids(CASES[name][1])
    assert_exact_gate(logits(quantize(folder, "F32"), ids), logits(folder, ids))


@pytest.mark.parametrize("name", ["llama-biases", "qwen3.5-moe", "gpt-oss", "gpt2", "phi3"])
def test_tensors_are_named_and_laid_out_as_by_the_gguf_package(quantize, tmp_path, name):
    folder = make_case(tmp_path, name)
    files = quantize(folder, "F32"), write_gguf(folder, tmp_path / "theirs.gguf")
    ours, theirs = ({t.name: t.data.squeeze() for t in gguf.GGUFReader(f).tensors} for f in files)
    assert ours.keys() == theirs.keys()
    for key, values in ours.items():
        np.testing.assert_allclose(values, theirs[key], rtol=1e-6, err_msg=key)


@pytest.mark.parametrize("family", [*samples.PATTERNS, "llama2", "mistral"])
def test_a_tokenizer_survives(tenon, quantize, tmp_path, family):
    is_byte_level = family in samples.PATTERNS
    oracle = (samples.byte_level if is_byte_level else samples.sentencepiece_style)(family)
    oracle.add_special_tokens([AddedToken("<mask>", lstrip=True, rstrip=True, normalized=False)])
    folder = make_tiny(tmp_path / "model", "llama", vocab_size=oracle.get_vocab_size() + 3)
    samples.write_folder(folder, oracle, tokenizer_config={"eos_token": "</s>"})
    text = " <s>the end</s>the <mask> x " + " ".join(samples.random_texts(0, 40)).replace("\0", "")
    (tmp_path / "text").write_bytes(text.encode())
    result = tenon("tokenize", quantize(folder, "Q8_0"), "--file", tmp_path / "text")
    assert json.loads(result.stdout) == oracle.encode(text).ids


def test_what_gguf_cannot_express_is_refused(tenon, tmp_path):
    def refusal(model):
        return tenon("quantize", model, "--out", tmp_path / "out.gguf", expect=1).stderr

    assert "its hidden_act" in refusal(make_tiny(tmp_path / "gelu", "llama", hidden_act="gelu"))
    assert "no_rope_layers" in refusal(
        make_tiny(tmp_path / "nope", "smollm3", no_rope_layer_interval=2)
    )
    folder = make_tiny(tmp_path / "words", "llama", vocab_size=3000)
    assert "splitting words" in refusal(samples.write_folder(folder, samples.byte_level()))
    assert not list(tmp_path.glob("*.gguf")) and not list(tmp_path.glob(".*"))


def test_the_real_model_still_chats(tenon, quantize, real_model):
    file = quantize(real_model, "Q4_K_M")
    question = "What is the capital of France?"
    assert "Paris" in tenon("run", file, question, "--temperature", 0, "--max-tokens", 12).stdout
    templates = {tenon("inspect", model, "--template").stdout for model in (file, real_model)}
    assert len(templates) == 1


@pytest.mark.full
@pytest.mark.parametrize("name", FAMILIES)
def test_llama_cpp_runs_each_family(quantize, logits, tmp_path, name):
    from benchmarks import llama_peer

    llama_peer.start()
    folder = add_byte_tokenizer(make_case(tmp_path, name, **AS_PUBLISHED.get(name, {})))
    # llama.cpp takes LongRoPE's factors by the context, so it agrees only past the original one.
    first = 256 if name == "phi3-longrope" else 0
    ids = random_ids(first + 100)
    for mix in ("F32", "Q8_0", "Q4_K_M"):
        file = quantize(folder, mix)
        expected = (
            transformers_logits(folder, ids) if mix == "F32" else logits(file, ids, "reference")
        )
        with closing(llama_peer.Model(file, 1)) as peer:
            actual = peer.logits(ids)
        if (name, mix) == ("gemma4-moe", "Q4_K_M"):
            # Rounded activations send most rows of this one to other experts, in either engine. So
            # it is judged on the weights as llama.cpp decodes them.
            assert np.isfinite(actual).all()
            llama_peer.quantize(file, tmp_path / "decoded.gguf", "F32")
            with closing(llama_peer.Model(tmp_path / "decoded.gguf", 1)) as peer:
                actual = peer.logits(ids)
        assert_rounded_gate(actual[first:], expected[first:])


@pytest.mark.full
def test_llama_cpp_chats_with_the_real_model(quantize, real_model):
    from llama_cpp import Llama

    model = Llama(str(quantize(real_model, "Q4_K_M")), verbose=False)
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    reply = model.create_chat_completion(messages, temperature=0, max_tokens=400)["choices"][0]
    assert "Paris" in reply["message"]["content"] and reply["finish_reason"] == "stop"
