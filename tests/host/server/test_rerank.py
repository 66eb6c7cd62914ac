"""The rerank routes. tests/retrieval has the scores themselves."""

import pytest
from support.protocol import CHAT, chat, error_of
from support.retrieval import DOCUMENTS, LONG, QUERY, rerank

RERANK = "/v1/rerank"
BODY = {"model": "ranker", "query": QUERY, "documents": DOCUMENTS}


@pytest.fixture(scope="module")
def server(serve_for_module, reranker, embedding_model):
    return serve_for_module(f"ranker={reranker}", f"embedder={embedding_model}")


def test_the_best_come_first(server):
    whole = rerank(server, model="ranker")
    scores = [each["relevance_score"] for each in whole["results"]]
    assert scores == sorted(scores, reverse=True)
    assert sorted(each["index"] for each in whole["results"]) == list(range(len(DOCUMENTS)))
    assert set(whole["results"][0]) == {"index", "relevance_score"}
    assert rerank(server, model="ranker", top_n=2)["results"] == whole["results"][:2]
    assert rerank(server, model="ranker", top_n=99)["results"] == whole["results"]


def test_of_equal_scores_the_earlier_document_comes_first(server):
    results = rerank(server, QUERY, ["a"] * 40, model="ranker")["results"]
    assert [each["index"] for each in results] == list(range(40))


@pytest.mark.parametrize("route", ["/v2/rerank", "/rerank"])
def test_the_other_routes_answer_alike(server, route):
    assert server.post(route, BODY).json()["results"] == rerank(server, model="ranker")["results"]


def test_documents_come_back_as_they_were_sent(server):
    documents = ['Silt "builds"\n<deltas>.', {"text": "Cats sleep.", "id": 7}]
    reply = rerank(server, QUERY, documents, model="ranker", return_documents=True)
    assert [each["document"] for each in reply["results"]] == [{"text": documents[0]}, documents[1]]


def test_a_pair_that_is_cut_is_named(server):
    reply = rerank(server, QUERY, ["a", LONG * 2], model="ranker")
    assert [each["index"] for each in reply["truncated"]] == [1]
    assert reply["usage"]["total_tokens"] > 512
    for name in ("truncate", "truncation"):
        refused = server.post(RERANK, BODY | {"documents": ["a", LONG * 2], name: False})
        assert "documents[1]" in error_of(refused, 400, "context_length_exceeded", "documents")
    refused = server.post(RERANK, BODY | {"max_tokens_per_doc": 1, "truncate": False})
    assert "max_tokens_per_doc" in error_of(refused, 400, "context_length_exceeded", "documents")


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"query": None}, "query"),
        ({"documents": []}, "documents"),
        ({"documents": "one"}, "documents"),
        ({"documents": [""] * 2049}, "documents"),
        ({"documents": ["a", 5]}, "documents[1]"),
        ({"documents": [{"title": "a"}]}, "documents[0].text"),
        ({"documents": [{"text": "a", "image": "b"}]}, "documents[0].image"),
        ({"top_n": 0}, "top_n"),
        ({"rank_fields": ["title"]}, "rank_fields"),
        ({"max_chunks_per_doc": 10}, "max_chunks_per_doc"),
        ({"instruction": "Be strict"}, "instruction"),
        ({"prompt_name": "none-such"}, "prompt_name"),
        ({"model": "embedder"}, "model"),
    ],
)
def test_bad_input_names_its_field(server, fields, param):
    reply = server.post(RERANK, BODY | fields)
    assert (reply.status, reply.json()["error"]["param"]) == (400, param)


def test_a_reranker_serves_nothing_else(server):
    for route, body in [(CHAT, chat("Hi")), ("/v1/embeddings", {"input": "a"})]:
        reply = server.post(route, body | {"model": "ranker"})
        assert RERANK in error_of(reply, 400, "invalid_value", "model")
