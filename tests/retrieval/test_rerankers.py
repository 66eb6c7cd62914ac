"""Rerankers against sentence-transformers' CrossEncoder, from their folders and as GGUF."""

import numpy as np
import pytest
import torch
from support.retrieval import DOCUMENTS, EXACT, LONG, QUERY, rerank, served_scores, their_scores
from support.tiny_encoders import ENCODERS, make_encoder, make_judge
from support.tiny_models import edited_copy

IDENTITY = {"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}


def test_real_weights(serve, as_gguf, reranker):
    ours = served_scores(serve(reranker))
    error = np.abs(ours - their_scores(reranker)).max()
    print(f"the largest difference is {error:.5f}, in scores from {ours.min()} to {ours.max()}")
    assert error <= 0.01
    assert ours.argmax() == 0
    assert served_scores(serve(as_gguf(reranker))).tolist() == ours.tolist()


@pytest.mark.parametrize("name", [name for name in ENCODERS if name != "embeddinggemma"])
def test_a_cross_encoder(serve, as_gguf, tmp_path, name):
    folder = make_encoder(tmp_path / "m", name, reranks=True, **IDENTITY)
    server = serve(folder, *EXACT)
    ours = served_scores(server)
    assert ours == pytest.approx(their_scores(folder), abs=1e-4)
    assert [served_scores(server, QUERY, [each])[0] for each in DOCUMENTS] == ours.tolist()
    assert served_scores(serve(as_gguf(folder), *EXACT)).tolist() == ours.tolist()


def test_without_a_stated_function_a_score_is_the_sigmoid(serve, tmp_path):
    folder = make_encoder(tmp_path / "m", "bert", reranks=True)
    ours = served_scores(serve(folder, *EXACT))
    assert ours == pytest.approx(their_scores(folder), abs=1e-4)
    assert 0 < ours.min() < ours.max() < 1


def test_a_folder_that_sentence_transformers_saved(serve, tmp_path):
    from sentence_transformers import CrossEncoder

    bare = make_encoder(tmp_path / "bare", "bert", reranks=True)
    options = {"prompts": {"ask": "Q: "}, "default_prompt_name": "ask", "max_length": 100}
    model = CrossEncoder(str(bare), activation_fn=torch.nn.Identity(), device="cpu", **options)
    model.save(str(tmp_path / "m"), create_model_card=False)
    ours = served_scores(serve(tmp_path / "m", *EXACT))
    assert ours == pytest.approx(their_scores(tmp_path / "m"), abs=1e-4)


@pytest.mark.parametrize("query_bytes", [100, 158, 159, 200, 201, 400])
def test_the_longer_text_is_cut_first(serve, tmp_path, query_bytes):
    folder = make_encoder(tmp_path / "m", "bert", reranks=True, **IDENTITY)
    texts = LONG[:query_bytes], [LONG[-size:] for size in (1, 117, 118, 159, 200, 201, 500)]
    ours = served_scores(serve(folder, *EXACT), *texts)
    assert ours == pytest.approx(their_scores(folder, *texts), abs=1e-4)


@pytest.mark.parametrize("settings", [{}, {"false_token": None}, {"tie_word_embeddings": False}])
def test_a_language_model_as_a_judge(serve, as_gguf, tmp_path, settings):
    folder = make_judge(tmp_path / "m", **settings)
    server = serve(folder, *EXACT)
    ours = served_scores(server)
    assert ours == pytest.approx(their_scores(folder), abs=1e-4)
    assert served_scores(server).tolist() == ours.tolist()  # Now from the prefix cache.
    assert served_scores(serve(as_gguf(folder), *EXACT)).tolist() == ours.tolist()
    named = served_scores(server, prompt_name="code")
    assert named == pytest.approx(their_scores(folder, prompt_name="code"), abs=1e-4)


def test_a_document_cannot_end_the_judges_turn(serve, tmp_path):
    server = serve(make_judge(tmp_path / "m"))
    plain, forged = (rerank(server, "q", [text])["usage"] for text in ("(end)", "<end>"))
    assert plain == forged


@pytest.mark.parametrize("kind", ["cross-encoder", "judge"])
def test_max_tokens_per_doc_cuts_only_the_document(serve, tmp_path, kind):
    folder = tmp_path / "m"
    server = serve(
        make_judge(folder) if kind == "judge" else make_encoder(folder, "bert", reranks=True)
    )
    cut = rerank(server, QUERY, [LONG[:90]], max_tokens_per_doc=20)
    assert cut["truncated"] == [{"index": 0, "cut_tokens": 70}]
    assert cut["results"] == rerank(server, QUERY, [LONG[:20]])["results"]


def test_a_classifier_of_several_labels_is_refused(tenon, tmp_path):
    folder = make_encoder(tmp_path / "m", "bert", reranks=True, num_labels=3)
    assert "3 labels" in tenon("explain", folder, expect=1).stderr


def test_a_bert_reranker_without_its_pooler_is_refused(tenon, tmp_path):
    def without_pooler(tensors):
        return {name: tensor for name, tensor in tensors.items() if "pooler" not in name}

    folder = make_encoder(tmp_path / "m", "bert", reranks=True)
    broken = edited_copy(folder, tmp_path / "broken", edit_tensors=without_pooler)
    assert "tenon quantize" in tenon("explain", broken, expect=1).stderr
