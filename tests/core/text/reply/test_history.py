"""Chats are fitted to every published template: results follow their calls, and no text is lost."""

import copy
import itertools
import json
import random
import re

import pytest
from support.families import FAMILIES, LISTED_CALLS, template_text
from support.templates import PUBLISHED, published, render_with_transformers

TEMPLATES = {
    path.stem: path.read_text(encoding="utf-8")
    for path in sorted(PUBLISHED.glob("*.jinja"))
    if "training" not in path.name
} | {"listed_calls": LISTED_CALLS}
CITY = {"type": "object", "properties": {"city": {"type": "string", "description": "A city"}}}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Tells", "parameters": CITY}}
    for name in ("weather", "time")
]


@pytest.fixture
def prompt(drivers):
    def fit(*args, **options):
        text = drivers("mistral_named").prompt(*args, **options)
        return re.sub(r"\d\d:\d\d(:\d\d)?", "", text)  # Some templates print the time.

    return fit


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(id, city, name="weather"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": {"city": city}}}


def result(id, text):
    return say("tool", text, tool_call_id=id)


def random_history(rng):
    """The messages, the texts in them, and the lists of places whose results may be swapped."""
    texts, messages, groups = [], [], []

    def word():
        texts.append(f"word{len(texts)}x")
        return texts[-1]

    def content():
        tag = rng.choice(["</think>", "<think>", "<channel|>", "<|channel|>final<|message|>"])
        parts = [{"type": "text", "text": word()}, {"type": "text", "text": word()}]
        kind = rng.randrange(8)
        if kind == 0:
            return parts
        return f"{parts[0]['text']} {tag if kind == 1 else 'and'} {parts[1]['text']}"

    for _ in range(rng.randint(1, 6)):
        role = rng.choice(["system", "developer", "user", "user", "assistant", "calls", "orphan"])
        if role == "orphan":
            messages.append(result("unknown", content()))
        elif role != "calls":
            messages.append(say(role, content() if rng.random() < 0.9 else ""))
        else:
            # Ids may start again in each turn.
            ids = [f"call_{n}" for n in range(rng.randint(1, 3))]
            calls = [call(id, word(), rng.choice(["weather", "time"])) for id in ids]
            messages.append(say("assistant", rng.choice([content, str])(), tool_calls=calls))
            answered = [id for id in ids if rng.random() < 0.9]
            groups.append(range(len(messages), len(messages) + len(answered)))
            messages += [result(id, content() if rng.random() < 0.9 else "") for id in answered]
            if len(answered) < len(ids):
                messages.append(say("user", content()))
    return messages, texts, groups


@pytest.mark.parametrize("name", TEMPLATES)
def test_no_text_is_lost_and_any_order_of_results_gives_one_prompt(prompt, name):
    for seed in range(120):
        rng = random.Random(seed)
        messages, texts, groups = random_history(rng)
        tools = TOOLS if seed % 3 else None
        try:
            expected = prompt(TEMPLATES[name], messages, tools)
        except ValueError as error:
            raise AssertionError(f"seed {seed}: {messages}") from error
        shown = texts + ["Tells"] * (tools is not None)
        assert [text for text in shown if text not in expected] == [], (seed, messages)
        assert not re.search("[\ufdd0-\ufdef]", expected)
        for places in groups:
            for order in itertools.permutations(messages[place] for place in places):
                shuffled = messages[: places.start] + list(order) + messages[places.stop :]
                assert prompt(TEMPLATES[name], shuffled, tools) == expected, (seed, shuffled)


TWO_CALLS = say("assistant", "", tool_calls=[call("a1b2c3d4e", "Oslo"), call("f5g6h7i8j", "Cairo")])
OSLO, CAIRO = result("a1b2c3d4e", "-7C"), result("f5g6h7i8j", "33C")
QUESTION = say("user", "Weather?")


@pytest.mark.parametrize("name", ["qwen3", "qwen3_5_think", "gemma4_v5", "mistral_medium_3_5_v2"])
def test_results_out_of_order_give_what_transformers_gives_in_order(prompt, name):
    expected = render_with_transformers(TEMPLATES[name], [QUESTION, TWO_CALLS, OSLO, CAIRO], TOOLS)
    expected = expected.removeprefix("<s>")
    calls = [say("assistant", None, tool_calls=[one]) for one in TWO_CALLS["tool_calls"]]
    unnamed = [say("tool", one["content"]) for one in (OSLO, CAIRO)]
    for rest in ([TWO_CALLS, CAIRO, OSLO], [*calls, CAIRO, OSLO], [TWO_CALLS, *unnamed]):
        assert prompt(TEMPLATES[name], [QUESTION, *rest], TOOLS).removeprefix("<s>") == expected


@pytest.mark.parametrize("name", ["qwen3", "llama3_1", "gptoss", "gemma4_v5", "gemma"])
def test_a_result_is_never_taken_for_that_of_an_unanswered_call(prompt, name):
    text = prompt(TEMPLATES[name], [QUESTION, TWO_CALLS, CAIRO], TOOLS)
    assert text.index("Oslo") < text.index("(no result)") < text.index("33C")


def test_a_result_moves_up_past_a_users_message(prompt):
    more = say("user", "Hurry.")
    assert prompt(published("qwen3"), [QUESTION, TWO_CALLS, CAIRO, more, OSLO], TOOLS) == prompt(
        published("qwen3"), [QUESTION, TWO_CALLS, OSLO, CAIRO, more], TOOLS
    )


@pytest.mark.parametrize("name", TEMPLATES)
def test_an_ordinary_chat_is_left_as_transformers_renders_it(prompt, name):
    messages = [QUESTION, say("assistant", "Sunny."), say("user", "And tomorrow?")]
    try:
        expected = render_with_transformers(TEMPLATES[name], messages)
        assert "Sunny." in expected
    except Exception:  # It takes only lists of parts.
        listed = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in messages]
        expected = render_with_transformers(TEMPLATES[name], listed)
    assert prompt(TEMPLATES[name], messages) == re.sub(r"\d\d:\d\d(:\d\d)?", "", expected)


@pytest.mark.parametrize("name", ["qwen3_5_think", "mistral_medium_3_5", "gptoss"])
def test_a_greeting_gets_no_made_up_turn_where_the_template_takes_it(prompt, name):
    messages = [say("system", "Be kind."), say("assistant", "Hello."), QUESTION]
    assert prompt(TEMPLATES[name], messages) == render_with_transformers(TEMPLATES[name], messages)


@pytest.mark.parametrize("name", ["qwen3", "qwen3_5_think", "llama3_1", "gemma4_v5", "smollm2"])
@pytest.mark.parametrize("start", ["It is", "It is ", "{\n"])
def test_a_last_message_is_continued_as_in_transformers(prompt, name, start):
    messages = [QUESTION, say("assistant", start)]
    options = {"add_generation_prompt": False, "continue_final_message": True}
    expected = render_with_transformers(TEMPLATES[name], copy.deepcopy(messages), **options)
    assert prompt(TEMPLATES[name], messages, continues=True) == expected


@pytest.mark.parametrize(
    ("name", "opener"),
    [
        ("qwen3", "<think>\n"),
        ("qwen3_5_think", ""),
        ("gemma4_v5", "<|channel>thought\n"),
        ("gptoss", "<|channel|>analysis<|message|>"),
    ],
)
def test_open_reasoning_is_continued_behind_the_generation_prompt(prompt, name, opener):
    expected = render_with_transformers(TEMPLATES[name], [QUESTION], enable_thinking=True)
    inline = say("assistant", f"{opener or '<think>'}Let me")
    for last in (say("assistant", "", reasoning_content="Let me"), inline):
        text = prompt(TEMPLATES[name], [QUESTION, last], continues=True)
        assert text == f"{expected}{opener}Let me"


def test_text_does_not_go_on_inside_reasoning_that_the_template_opened(prompt):
    template = (
        "{% for m in messages %}{{ m.role }}: "
        "{% if loop.last and m.role == 'assistant' %}<think>\n{% endif %}{{ m.content }}\n"
        "{% endfor %}"
    )
    for start, written in (("Sure,", "</think>Sure,"), ("Hm</think>Sure,", "Hm</think>Sure,")):
        text = prompt(template, [QUESTION, say("assistant", start)], continues=True)
        assert text.endswith(f"assistant: <think>\n{written}")


def test_a_template_whose_switch_is_named_thinking(prompt):
    template = "{% if thinking %}Think. {% endif %}{{ messages[0].content }}"
    assert prompt(template, [QUESTION], enable_thinking=True).startswith("Think.")
    for variables in ({}, {"enable_thinking": False}, {"enable_thinking": True, "thinking": False}):
        assert prompt(template, [QUESTION], **variables) == QUESTION["content"]


@pytest.mark.parametrize("name", TEMPLATES)
def test_an_empty_last_message_is_not_continued(prompt, name):
    expected = prompt(TEMPLATES[name], [QUESTION])
    assert prompt(TEMPLATES[name], [QUESTION, say("assistant", "")], continues=True) == expected


def check_calls_in_content(driver, template, written):
    """The prompt is the template's own, for a client that writes the calls into the message."""
    calls = [call("a", 'O"slo'), call("b", [True, 1.5], "time"), call("c", None)]
    results = [result(each["id"], "ok") for each in calls]
    messages = [QUESTION, say("assistant", "Wait.", tool_calls=calls), *results]
    by_client = [QUESTION, say("assistant", f"Wait.{written}"), *results]
    expected = render_with_transformers(template, by_client, TOOLS)
    ours = driver.prompt(template, messages, TOOLS)
    assert ours.removeprefix("<|endoftext|>") == expected.removeprefix("<s>")


@pytest.mark.parametrize("name", ["lfm2", "lfm2_v3"])
def test_calls_are_written_for_a_template_that_only_lists_tools(drivers, name):
    calls = r"""[weather(city="O\"slo"), time(city=[true, 1.5]), weather(city=None)]"""
    written = f"<|tool_call_start|>{calls}<|tool_call_end|>"
    check_calls_in_content(drivers("lfm2"), published(name), written)


@pytest.mark.full
def test_and_for_granite_3s(drivers, llama_cpp_source):
    path = llama_cpp_source / "models/templates/ibm-granite-granite-3.3-2B-Instruct.jinja"
    calls = [("weather", 'O"slo'), ("time", [True, 1.5]), ("weather", None)]
    written = FAMILIES["granite3"].calls([(name, {"city": city}) for name, city in calls])
    check_calls_in_content(drivers("granite3"), path.read_text(), written)


@pytest.mark.parametrize("system", [[], [say("system", "Be kind.")]])
def test_tools_are_listed_for_a_template_that_only_writes_calls(drivers, system):
    """As DeepSeek V3.1's model card has it. The template takes arguments only as a string."""
    turn = [say("assistant", "", tool_calls=[call("a", "Oslo")]), result("a", "ok")]
    text = drivers("deepseek_v3_1").prompt(
        published("deepseekv3_v5"), [*system, QUESTION, *turn], TOOLS
    )
    listed = "".join(
        f"### {name}\nDescription: Tells\n\nParameters: {json.dumps(CITY)}\n\n"
        for name in ("weather", "time")
    )
    own = "Be kind." if system else ""
    assert f">{own}\n\n## Tools\nYou have access to the following tools:\n\n{listed}IMPORT" in text
    assert f"separators or spaces<｜User｜>{QUESTION['content']}" in text
    assert FAMILIES["deepseek_v3_1"].calls([("weather", {"city": "Oslo"})]) in text


def test_kimis_calls_are_named_by_their_ids(drivers):
    calls = [call("a", "Oslo"), call("b", "Bern", "time")]
    turn = [say("assistant", "", tool_calls=calls), result("b", "noon"), result("a", "rain")]
    text = drivers("kimi").prompt(template_text("sectioned"), [QUESTION, *turn], TOOLS)
    assert (
        FAMILIES["kimi"].calls([("weather", {"city": "Oslo"}), ("time", {"city": "Bern"})]) in text
    )
    assert re.search("functions.weather:0 rain.*functions.time:1 noon", text)


def test_the_generic_prompt_invents_no_turn(prompt):
    tools = [{"name": "f", "description": "Does it."}]
    text = prompt(published("smollm2"), [say("system", "Be kind."), QUESTION], tools)
    assert re.findall(r"<\|im_start\|>(\w+)", text) == ["system", "user", "assistant"]
    assert text.index("Be kind.") < text.index("<tools>") < text.index("Does it.")


@pytest.mark.parametrize(
    ("messages", "continues", "cause"),
    [
        ([QUESTION], True, "the assistant's"),
        ([QUESTION, TWO_CALLS], True, "no tool calls"),
        ([QUESTION, say("critic", "No.")], False, "role 'critic'"),
        ([say("user", "Hi", tool_calls=[call("a", "b")])], False, r"messages\[0\] has tool_calls"),
    ],
)
def test_what_cannot_be_fitted_is_named(prompt, messages, continues, cause):
    with pytest.raises(ValueError, match=cause):
        prompt(published("qwen3"), messages, continues=continues)


@pytest.mark.parametrize(
    ("given", "written"),
    [("minimal", "low"), ("medium", "medium"), ("xhigh", "high"), ("max", "high")],
)
def test_an_effort_becomes_the_nearest_that_the_model_knows(prompt, given, written):
    assert f"Reasoning: {written}\n" in prompt(
        published("gptoss"), [QUESTION], reasoning_effort=given
    )
    mistral = prompt(published("mistral_medium_3_5_v2"), [QUESTION], reasoning_effort=given)
    assert '"reasoning_effort": "high"' in mistral


@pytest.mark.parametrize("name", TEMPLATES)
def test_every_value_of_a_schema_is_shown(prompt, name):
    def choice(word):
        return {"type": "string", "enum": [word]}

    def record(word):
        return {"type": "object", "properties": {word: {"type": "string"}}, "required": [word]}

    properties = {
        "optional": {"anyOf": [choice("word0x"), {"type": "null"}], "default": None},
        "referred": {"anyOf": [{"$ref": "#/$defs/Unit"}, {"type": "null"}]},
        "listed": {"type": "array", "items": choice("word2x")},
        "constant": {"const": "word3x"},
        "either": {"anyOf": [choice("word4x"), record("word5x")]},
        "number": {"type": "integer", "enum": [987654]},
        "nested": {
            "type": "object",
            "properties": {"a": {"type": "string", "description": "word6x"}},
        },
        "types": {"type": ["string", "null"], "enum": ["word7x", None]},
        "map": {"type": "object", "additionalProperties": choice("word8x")},
    }
    schemas = [
        {"type": "object", "properties": properties, "$defs": {"Unit": choice("word1x")}},
        {"oneOf": [record("word9x"), record("word10x")]},
    ]
    tools = [
        {"type": "function", "function": {"name": f"f{n}", "parameters": schema}}
        for n, schema in enumerate(schemas)
    ]
    text = prompt(TEMPLATES[name], [QUESTION], tools)
    assert [
        word for word in ["987654", *(f"word{n}x" for n in range(11))] if word not in text
    ] == []


@pytest.mark.parametrize(
    ("name", "shown"), [("gemma4_v5", 'enum:[<|"|>c<|"|>,<|"|>f<|"|>]'), ("gptoss", '"c" | "f"')]
)
def test_an_optional_choice_is_shown_in_the_templates_own_notation(prompt, name, shown):
    unit = {"anyOf": [{"enum": ["c", "f"], "type": "string"}, {"type": "null"}], "default": None}
    parameters = {"type": "object", "properties": {"unit": unit}}
    tools = [{"type": "function", "function": {"name": "f", "parameters": parameters}}]
    text = prompt(TEMPLATES[name], [QUESTION], tools)
    assert shown in text and "JSON Schema" not in text
