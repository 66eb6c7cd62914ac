"""Names and settings as publishers' own files have them, against transformers."""

import gguf
import pytest
from parity.cases import LONGROPE
from support.parity import assert_exact_gate, assert_same_directions, cosines, transformers_logits
from support.pooling import add_mean_pooling, served_vectors, transformers_means
from support.tiny_models import VOCABULARY, edited_copy, make_tiny, random_ids, randomize


def test_bert_as_google_saved_it(serve, tmp_path):
    """With the pretraining heads, and TensorFlow's names for a layer norm's weights."""
    from transformers import BertConfig, BertForPreTraining

    def rename(tensors):
        def old(name):
            return name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

        return {old(name): tensor for name, tensor in tensors.items()}

    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4}
    model = BertForPreTraining(BertConfig(vocab_size=VOCABULARY, num_hidden_layers=2, **sizes))
    randomize(model)
    model.save_pretrained(tmp_path / "saved")
    folder = add_mean_pooling(
        edited_copy(tmp_path / "saved", tmp_path / "old", edit_tensors=rename)
    )
    header = (folder / "model.safetensors").read_bytes()
    assert b"LayerNorm.gamma" in header and b"cls.predictions" in header
    assert_same_directions(served_vectors(serve(folder)), transformers_means(folder))


def test_a_bidirectional_decoder_embeds(tenon, serve, tmp_path):
    """As gte-Qwen2 is, from its folder and as GGUF."""
    settings = {"is_causal": False, "max_position_embeddings": 131072}
    folder = add_mean_pooling(make_tiny(tmp_path / "hf", "qwen2", **settings))
    expected = transformers_means(folder)
    causal = transformers_means(edited_copy(folder, tmp_path / "causal", is_causal=True))
    assert cosines(causal, expected).min() < 0.99
    file = tmp_path / "model.gguf"
    tenon("quantize", folder, "--type", "F32", "--out", file)
    assert not gguf.GGUFReader(file).fields["qwen2.attention.causal"].contents()
    for model in (folder, file):
        assert_same_directions(served_vectors(serve(model)), expected)


def test_longrope_embeds_a_whole_text_with_one_set_of_factors(serve, tmp_path):
    folder = add_mean_pooling(make_tiny(tmp_path, "phi3", **LONGROPE))
    texts = [" ".join(map(str, range(count))) for count in (40, 110)]  # Around 256 bytes.
    actual = served_vectors(serve(folder), texts)
    assert_same_directions(actual, transformers_means(folder, texts))


@pytest.mark.parametrize("activation", ["gelu_python", "gelu_accurate", "gelu_python_tanh"])
def test_other_names_of_gelu(logits, tiny, tmp_path, activation):
    folder = edited_copy(tiny("gpt2"), tmp_path / "hf", activation_function=activation)
    ids = random_ids(70)
    assert_exact_gate(logits(folder, ids, kv_type="f32"), transformers_logits(folder, ids))


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_web_page_in_place_of_a_file(tenon, tiny, tmp_path, name):
    folder = edited_copy(tiny("llama"), tmp_path / "hf")
    (folder / name).write_text("<!doctype html>\n<html><title>Sign in</title></html>")
    error = tenon("explain", folder, expect=1).stderr
    assert name in error and "a web page" in error


def test_an_adapter_beside_the_weights_is_named(tenon, tiny, tmp_path):
    folder = edited_copy(tiny("llama"), tmp_path / "hf")
    (folder / "adapter_model.safetensors").touch()
    assert "--lora" in tenon("explain", folder).stderr
