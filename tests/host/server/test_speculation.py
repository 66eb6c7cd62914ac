"""Speculation through the server. engine_test covers each kind of cache, and shortages."""

import pytest
from support.protocol import CHAT, COMPLETIONS, chat, metric
from support.tiny_models import NEWER_STATES, make_tiny, random_ids

TEXT = "The river carries silt down to the sea, and over many years it builds a wide delta there."
EXACT = {"logprobs": True, "top_logprobs": 3, "return_token_ids": True, "seed": 5, "max_tokens": 48}


def drafts(server):
    return [metric(server, f"tenon_{kind}draft_tokens_total") for kind in ("accepted_", "")]


def expect_same(plain, speculating, route, requests):
    for request in requests:
        ours, theirs = (
            server.post(route, request).json()["choices"] for server in (speculating, plain)
        )
        assert ours == theirs
    accepted, drafted = drafts(speculating)
    assert 0 < accepted < drafted and drafts(plain) == [0, 0]


def test_the_real_model(serve, real_weights):
    schema = {"type": "json_schema", "json_schema": {"schema": {"enum": [[TEXT, TEXT]]}}}
    requests = [
        chat(f"Repeat this twice: {TEXT}", **EXACT, **fields)
        for fields in ({}, {"temperature": 0.9}, {"response_format": schema})
    ]
    expect_same(serve(real_weights, "--draft-tokens", 0), serve(real_weights), CHAT, requests)


@pytest.mark.parametrize("family", ["qwen3", "qwen3_5_text", "lfm3", "nemotron_h"])
def test_a_draft_model(serve, tmp_path, family):
    target = make_tiny(tmp_path / "target", family, intermediate_size=2048)
    draft = make_tiny(tmp_path / "draft", family, seed=1, vocab_size=300)
    fields = EXACT | {
        "prompt": random_ids(50),
        "logprobs": 3,
        "top_logprobs": None,
        "max_tokens": 150,
    }
    fields["logit_bias"] = {"1": 30, "2": 26}  # So that the two often agree.
    requests = [fields | {"temperature": temperature} for temperature in (0, 1)]
    servers = serve(target, "--draft-tokens", 0), serve(target, "--draft-model", draft)
    expect_same(*servers, COMPLETIONS, requests)


@pytest.mark.parametrize("family", NEWER_STATES)
def test_rejected_drafts_leave_nothing_in_the_newer_kinds_of_state(serve, tmp_path, family):
    target = make_tiny(tmp_path / "target", family)
    draft = make_tiny(
        tmp_path / "draft", "qwen3", seed=1, num_hidden_layers=1, intermediate_size=32
    )
    fields = EXACT | {"prompt": random_ids(50), "logprobs": 3, "top_logprobs": None}
    fields |= {"max_tokens": 150, "logit_bias": {"1": 30, "2": 28}}
    requests = [fields | {"temperature": temperature} for temperature in (0, 1)]
    servers = serve(target, "--draft-tokens", 0), serve(target, "--draft-model", draft)
    expect_same(*servers, COMPLETIONS, requests)


def test_settings_that_could_do_nothing_are_refused(tenon, real_model, scripted):
    def refusal(*flags):
        return tenon(*flags, "--draft-model", real_model, expect=2).stderr

    assert "tokens differ" in refusal("run", scripted(), "hi")
    assert "draft_tokens is 0" in refusal("run", real_model, "hi", "--draft-tokens", 0)
    assert "needs --speculate" in refusal("bench", real_model)
