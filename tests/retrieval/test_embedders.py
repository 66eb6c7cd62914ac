"""Each family of encoders against sentence-transformers, from its folder and as GGUF."""

import json

import numpy as np
import pytest
import torch
from support.parity import cosines
from support.pooling import served_vectors
from support.retrieval import EXACT, TEXTS, their_vectors
from support.tiny_encoders import ENCODERS, make_embedder, make_encoder
from support.tiny_models import edited_copy


def error_of(ours, theirs):
    """The largest, in standard deviations, as the gate for logits has it."""
    return np.abs(np.array(ours) - theirs).max() / theirs.std()


@pytest.mark.parametrize("name", ENCODERS)
def test_a_family(serve, as_gguf, tmp_path, name):
    # The first token's vector shows errors that a mean would average away.
    folder = make_embedder(tmp_path / "m", name, pooling="cls")
    theirs = their_vectors(folder)
    server = serve(folder, *EXACT)
    ours = served_vectors(server, TEXTS)
    assert error_of(ours, theirs) <= 1e-3
    assert [served_vectors(server, [text])[0] for text in TEXTS] == ours
    assert served_vectors(serve(as_gguf(folder), *EXACT), TEXTS) == ours
    assert cosines(served_vectors(serve(folder), TEXTS), theirs).min() >= 0.999


@pytest.mark.parametrize("name", [name for name in ENCODERS if name != "embeddinggemma"])
def test_a_bare_encoder_in_its_older_spelling_gives_the_mean(serve, tmp_path, name):
    folder = make_encoder(tmp_path / "m", name)
    ours = served_vectors(serve(folder, *EXACT, "--backend", "reference"), TEXTS)
    assert error_of(ours, their_vectors(folder)) <= 1e-3


@pytest.mark.parametrize("name", ["roberta", "xlm-roberta", "mpnet"])
def test_a_padding_token_in_a_text_takes_no_position(serve, as_gguf, tmp_path, name):
    from tokenizers import Tokenizer

    folder = make_embedder(tmp_path / "m", name, pooling="cls")
    token = ENCODERS[name][1].get("pad_token_id", 1)
    padding = Tokenizer.from_file(str(folder / "tokenizer.json")).decode([token], False)
    texts = [f"one {padding}two{padding}{padding} three", padding]
    theirs = their_vectors(folder, texts)
    for model in (folder, as_gguf(folder)):
        assert error_of(served_vectors(serve(model, *EXACT), texts), theirs) <= 1e-3


def test_nomic_with_only_the_keys_of_its_own_code(serve, tmp_path):
    folder = make_encoder(tmp_path / "m", "nomic")
    expected = served_vectors(serve(folder), TEXTS)
    config = {"model_type": "nomic_bert", "vocab_size": 259, "n_embd": 64, "n_inner": 160}
    config |= {"n_layer": 2, "n_head": 4, "layer_norm_epsilon": 1e-3, "rotary_emb_base": 700}
    (folder / "config.json").write_text(json.dumps(config | {"activation_function": "swiglu"}))
    assert served_vectors(serve(folder), TEXTS) == expected


@pytest.mark.parametrize(
    "dense",
    [
        [(96, None), (64, None)],
        [(24, torch.nn.Tanh())],
        [(40, torch.nn.GELU()), (8, torch.nn.ReLU())],
    ],
    ids=["as-embeddinggemma", "tanh", "gelu-relu"],
)
def test_dense_modules(serve, as_gguf, tmp_path, dense):
    folder = make_embedder(tmp_path / "m", "embeddinggemma", *dense, normalizes=True)
    ours = served_vectors(serve(folder, *EXACT), TEXTS)
    assert error_of(ours, their_vectors(folder)) <= 1e-3
    assert served_vectors(serve(as_gguf(folder), *EXACT), TEXTS) == ours


def test_a_pin_covers_the_weights_of_a_dense_module(tenon, tmp_path):
    folder = make_embedder(tmp_path / "m", "bert", (24, None))
    tenon("pin", folder, "--out", tmp_path / "pins")
    assert "2_Dense/model.safetensors" in (tmp_path / "pins").read_text()


def without_relative_bias(tensors):
    name = "encoder.relative_attention_bias.weight"
    return tensors | {name: np.roll(tensors[name], 1, axis=0)}


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("mpnet", {"edit_tensors": without_relative_bias}),
        ("modernbert", {"local_attention": 20}),
        ("embeddinggemma", {"sliding_window": 38}),
    ],
)
def test_a_bias_or_window_that_is_off_by_one_fails_the_gate(serve, tmp_path, name, fault):
    folder = make_embedder(tmp_path / "m", name, pooling="cls")
    faulty = edited_copy(folder, tmp_path / "faulty", **fault)
    assert error_of(served_vectors(serve(faulty, *EXACT), TEXTS), their_vectors(folder)) > 1e-2


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("nomic", {"prenorm": True}),
        ("nomic", {"moe_every_n_layers": 2}),
        ("modernbert", {"rope_scaling": {"rope_type": "linear", "factor": 2.0}}),
        ("xlm-roberta", {"position_embedding_type": "rotary"}),
        ("xlm-roberta", {"max_position_embeddings": 2}),
    ],
)
def test_a_setting_that_would_change_the_vectors_is_named(tenon, tmp_path, name, setting):
    folder = edited_copy(make_encoder(tmp_path / "m", name), tmp_path / "edited", **setting)
    assert next(iter(setting)) in tenon("explain", folder, expect=1).stderr


def test_a_module_that_tenon_cannot_run_is_named(tenon, tmp_path):
    folder = make_embedder(tmp_path / "m", "bert", (24, torch.nn.Softplus()))
    assert "Softplus" in tenon("explain", folder, expect=1).stderr


@pytest.mark.full
@pytest.mark.parametrize(
    "repo",
    [
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "sentence-transformers/all-mpnet-base-v2",
        "FacebookAI/xlm-roberta-base",
        "FacebookAI/roberta-base",
        "answerdotai/ModernBERT-base",
    ],
)
def test_real_weights(serve, as_gguf, download, repo):
    folder = download(repo)
    ours = served_vectors(serve(folder), TEXTS)
    lowest = cosines(ours, their_vectors(folder)).min()
    print(f"{repo}: the lowest cosine is {lowest:.7f}")
    assert lowest >= 0.999
    assert served_vectors(serve(as_gguf(folder)), TEXTS) == ours
