"""/v1/systemone with images, and with tools as candidates, against transformers and peft."""

import json

import pytest
from support.adapters import save_adapter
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
from support.pictures import clutter, data_url, encoded, in_base64, shape, word
from support.seeing import load_with_transformers, with_longest_edge

ROUTE = "/v1/systemone"
TRAINED = {"system": "Judge.", "closing": "A label.", "temperature": 1.35, "mm_temperature": 0.6}
RED, BLUE, STOP = shape("circle", "red"), shape("square", "blue", (211, 333)), word("STOP")
COLOUR = choice("Which colour?", red="red", green="green", blue="blue")
COUNT = score("How many pictures?", "one", "two", "three", "four")
CORPUS = [
    ([RED], "A drawing.", {"colour": COLOUR, "round": noul("Is it round?")}),
    ([BLUE], "", {"colour": COLOUR}),
    ([STOP], {"place": "crossing"}, {"urgency": URGENCY, "go": noul("May I go on?")}),
    ([RED, BLUE], "Before and after.", {"same": noul("The same?"), "count": COUNT}),
    ([BLUE, RED], "Before and after.", {"colour": COLOUR}),
    ([STOP, clutter(31, 17), RED], ["a", "screen"], {"team": TEAM, "count": COUNT}),
    ([RED, RED, STOP, BLUE], "Four screens.", {"mood": MOOD, "count": COUNT, "colour": COLOUR}),
    ([], "No picture at all.", {"mood": MOOD}),
]


def oracle(model, processor, images, state, question):
    import torch

    system, user = messages_for(TRAINED, state, question)
    system["content"] = [{"type": "text", "text": system["content"]}]
    user["content"] = [
        *({"type": "image"} for _ in images),
        {"type": "text", "text": user["content"]},
    ]
    text = processor.apply_chat_template(
        [system, user], add_generation_prompt=True, enable_thinking=False
    )
    inputs = processor(text=[text], images=images or None, return_tensors="pt")
    with torch.no_grad():
        logits = model(**inputs, logits_to_keep=1).logits[0, -1]
    temperature = TRAINED["mm_temperature" if images else "temperature"]
    expected = probabilities(question, logits, processor.tokenizer, temperature)
    return expected, inputs["input_ids"].shape[1]


def check_corpus(serve, base, folder, **lora):
    import peft

    save_adapter(load_with_transformers(base)[0], folder, **lora)
    (folder / "decision_config.json").write_text(json.dumps(TRAINED))
    model, processor = load_with_transformers(base, attention="sdpa")
    model = peft.PeftModel.from_pretrained(model, folder)
    server = serve(base, "--lora", f"judge={folder}")
    worst = 0
    for at, (images, state, questions) in enumerate(CORPUS):
        sent = [(data_url if at % 2 else in_base64)(image) for image in images]
        reply = server.post(ROUTE, {"state": state, "questions": questions, "images": sent}).json()
        tokens = 0
        for question, answer in zip(questions.values(), reply["answers"].values(), strict=True):
            expected, length = oracle(model, processor, images, state, question)
            worst = max(worst, check_answer(question, answer, expected))
            tokens += length
        assert reply["usage"]["input_tokens"] == tokens
    print(f"the largest difference in a probability is {worst:.2g}")
    assert server.status()["models"][0]["totals"]["encoded_images"] == 4


@pytest.mark.parametrize("name", ["qwen3.5", "qwen3-vl"])
def test_an_adapter_of_the_encoder_and_the_decoder(serve, tiny_vlm, tmp_path, name):
    check_corpus(serve, tiny_vlm(name), tmp_path, strength=0.2)


@pytest.mark.full
@pytest.mark.heavy
def test_an_adapter_of_a_real_model(serve, real_vlm, tmp_path):
    base = with_longest_edge(real_vlm, tmp_path / "base", 512)
    check_corpus(serve, base, tmp_path / "adapter", strength=0.05)


@pytest.fixture(scope="module")
def server(serve_for_module, tiny_vlm):
    return serve_for_module(tiny_vlm("qwen3.5"))


def parameters(**properties):
    return {"name": "f", "parameters": {"type": "object", "properties": properties}}


@pytest.mark.parametrize(
    ("definition", "line"),
    [
        (
            {
                "name": "get_weather",
                "description": " Today's\n weather. ",
                "parameters": {
                    "properties": {"city": {}, "units": {"default": "metric"}, "days": {}},
                    "required": ["city", "units"],
                },
            },
            "get_weather — Today's weather. | params: city*, units*=metric, days",
        ),
        ({"name": "ping", "description": "", "parameters": {"type": "object"}}, "ping"),
        ({"name": "f", "parameters": {"q": "text", "type": {}}}, "f | params: q, type"),
        (
            parameters(
                a={"default": 0}, b={"default": False}, c={"default": None}, d={"default": ""}
            ),
            "f | params: a=0, b=False, c, d",
        ),
        (
            parameters(a={"default": ["it's", 1.0, None]}, b={"default": {"k": 1e-7}}),
            """f | params: a=["it's", 1.0, None], b={'k': 1e-07}""",
        ),
        (parameters(a={"default": "é" * 30}), "f | params: a=" + "é" * 24),
        ({"title": "no name"}, '{"title": "no name"}'),
        ("just  words", "just words"),
    ],
)
def test_a_tool_is_described_in_one_line(server, definition, line):
    def ask(candidate):
        question = choice("Which tool?", tool=candidate, none="No tool")
        return server.post(ROUTE, {"state": "s", "questions": {"q": question}}).json()["answers"]

    text = definition if isinstance(definition, str) else json.dumps(definition)
    assert ask({"description": text, "action": {"tool_name": "f"}}) == ask(line) != ask(line + ".")
    assert ask({"description": text, "action": {}}) == ask(text)


@pytest.mark.parametrize(
    ("images", "detail"),
    [
        ([in_base64(RED)] * 5, "at most 4 images"),
        ([in_base64(RED), in_base64(encoded(RED)[:200])], "images[1] is"),
        (["https://example.invalid/a.png"], "fetches no URL"),
        ([{"url": "x"}], "images[0] must be a string"),
    ],
)
def test_bad_images(server, images, detail):
    reply = server.post(ROUTE, {"state": "s", "questions": {"q": MOOD}, "images": images})
    assert reply.status == 422 and detail in reply.json()["detail"]
