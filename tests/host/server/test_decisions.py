"""/v1/systemone against transformers and peft."""

import json

import pytest
from support.adapters import make_adapter
from support.decisions import (
    MOOD,
    TEAM,
    URGENCY,
    check_answer,
    choice,
    messages_for,
    noul,
    probabilities,
    score,
)
from support.families import FAMILIES, write_family_model
from support.protocol import metric

ROUTE = "/v1/systemone"
SETTINGS = {"system": "Pick one candidate.", "closing": "Give only its label.", "temperature": 0.7}
TRAINED = {"system": "Judge the state.", "temperature": 1.35, "threshold": 0.9}


CORPUS = [
    ("I love this, it is wonderful!", {"mood": MOOD, "happy": noul("Is the writer happy?")}),
    ("This is the worst day of my life.", {"z": MOOD, "a": URGENCY}),
    ("The server room is on fire.", {"urgency": URGENCY, "team": TEAM, "fire": noul("Any fire?")}),
    ("I was charged twice for one order.", {"team": TEAM | {"type": "choice"}}),
    ({"zone": "Zürich", "alarm": True, "items": [1, 2.5, None]}, {"q": noul("Is there an alarm?")}),
    (["low disk", {"host": "db 1", "free": 0}], {"u": URGENCY, "t": TEAM}),
    (42, {"even": noul("Is it even?", true="It is even", false="It is odd")}),
    ("", {"sky": choice("The sky's colour?", g="green", b="blue")}),
    (
        "  Line one.\n\nLine two.\n",
        {"q": choice("How\n many  lines?", a="one\tline", b="two lines")},
    ),
    (
        "Paris",
        {"c": choice("Its country?", **{f"c{n}": f"country {n}" for n in range(31)}, fr="France")},
    ),
    ("A seven out of ten.", {"s": score("Which mark?", *(f"mark {n}" for n in range(32)))}),
    ("猫が好きです 🐈", {"语言": choice("Which language?", ja="Japanese", de="German")}),
    ("Water boils at 100 degrees.", {"t": noul("Is it true?", true="correct"), "m": MOOD}),
    ("The parcel has not come. " * 25, {"m": MOOD, "u": URGENCY, "t": TEAM}),
    ("2 + 2 = 5", {"right": noul("Is the sum right?"), "bad": score("How wrong?", "no", "very")}),
    ('He said "stop" \\ twice.', {"quote": noul("Does it quote someone?")}),
]


def oracle(model, tokenizer, settings, state, question):
    """The probabilities, and the prompt's length."""
    import torch

    messages = messages_for(settings, state, question)
    ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    with torch.no_grad():
        logits = model(torch.tensor([ids]), logits_to_keep=1).logits[0, -1]
    return probabilities(question, logits, tokenizer, settings["temperature"]), len(ids)


@pytest.fixture(scope="module")
def adapter(real_model, tmp_path_factory):
    folder = make_adapter(real_model, tmp_path_factory.mktemp("adapter"), strength=0.1)
    (folder / "decision_config.json").write_text(json.dumps(TRAINED))
    return folder


@pytest.fixture(scope="module")
def server(serve_for_module, real_weights, adapter):
    env = {f"TENON_DECISION_{key.upper()}": str(value) for key, value in SETTINGS.items()}
    return serve_for_module(
        f"base={real_weights}", "--lora", f"judge={adapter}", "--context", 9000, env=env
    )


@pytest.mark.parametrize("name", ["base", "judge"])
def test_the_corpus_matches_the_oracle(server, real_model, adapter, name):
    import peft
    from transformers import AutoModelForCausalLM, AutoTokenizer

    assert len(CORPUS) >= 16 and sum(len(questions) for _, questions in CORPUS) >= 25
    model = AutoModelForCausalLM.from_pretrained(real_model, dtype="float32")
    if name == "judge":
        model = peft.PeftModel.from_pretrained(model, adapter)
    settings = SETTINGS | (TRAINED if name == "judge" else {})
    tokenizer = AutoTokenizer.from_pretrained(real_model)
    worst = 0
    for state, questions in CORPUS:
        reply = server.post(ROUTE, {"model": name, "state": state, "questions": questions}).json()
        assert reply["model"] == name and list(reply["answers"]) == list(questions)
        tokens = 0
        for question, answer in zip(questions.values(), reply["answers"].values(), strict=True):
            expected, length = oracle(model, tokenizer, settings, state, question)
            tokens += length
            worst = max(worst, check_answer(question, answer, expected))
        assert reply["usage"].pop("latency_ms") > 0
        assert reply["usage"] == {"input_tokens": tokens, "output_tokens": 0}
    print(f"the largest difference in a probability is {worst:.2g}")


def test_a_trained_adapter_answers_by_default(server):
    assert server.get("/v1/health").json() == {"status": "READY", "model": "judge"}
    body = json.dumps({"questions": {"q": noul("Well?")}}).encode()
    assert (
        server.request("POST", ROUTE, body, {"Content-Type": "text/plain"}).json()["model"]
        == "judge"
    )


def test_the_state_is_computed_once(server):
    def computed():
        hits = metric(server, "tenon_cached_tokens_total")
        return metric(server, "tenon_prompt_tokens_total") - hits

    before = computed()
    questions = {str(n): noul(f"Is it over {n}?") for n in range(8)}
    reply = server.post(ROUTE, {"state": "one more word " * 200, "questions": questions}).json()
    assert reply["usage"]["input_tokens"] > 8 * 600
    assert computed() - before < 650 + 8 * 80


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "not valid JSON"),
        (b'{"questions": {"a": {"type": "noul"}, "a": {"type": "noul"}}}', "repeated"),
        ({"questions": {}}, "1 to 64"),
        ({"questions": {str(n): MOOD for n in range(65)}}, "1 to 64"),
        (
            {"questions": {"é" * 300: choice("?", a="one") | {"é" * 99: 1, "type": "é" * 300}}},
            "type",
        ),
        ({"questions": {"q": choice("?", a="one")}}, "2 to 32"),
        ({"questions": {"q": score("?", *"x" * 33)}}, "2 to 32"),
        ({"questions": {"q": noul("?", maybe="so")}}, "maybe"),
        ({"questions": {"q": MOOD}, "images": ["AAAA"]}, "images"),
        ({"questions": {"q": MOOD}, "model": "m" * 300}, "no model"),
        ({"questions": {"q": MOOD}, "state": "word " * 8192}, "limit is 8192"),
    ],
)
def test_bad_requests(server, body, cause):
    response = server.post(ROUTE, body)
    assert (response.status, response.json().keys()) == (422, {"error", "detail"})
    assert cause in response.json()["detail"] and len(response.json()["detail"]) <= 200


@pytest.mark.parametrize("family", ["gpt_oss", "no_tools", "qwen3_5"])
def test_other_templates_can_decide(serve, real_model, tmp_path, family):
    write_family_model(tmp_path / "m", FAMILIES[family], real_model)
    reply = serve(tmp_path / "m").post(ROUTE, {"questions": {"q": MOOD}}).json()
    assert sum(reply["answers"]["q"]["probabilities"].values()) == pytest.approx(1)


def test_labels_must_be_tokens_of_their_own(serve, scripted):
    path = scripted() / "tokenizer.json"
    path.write_text(
        json.dumps(
            json.loads(path.read_text())
            | {"normalizer": {"type": "Replace", "pattern": {"String": "C"}, "content": "A"}}
        )
    )
    response = serve(path.parent).post(ROUTE, {"questions": {"q": MOOD}})
    assert response.status == 422 and "label C" in response.json()["detail"]
