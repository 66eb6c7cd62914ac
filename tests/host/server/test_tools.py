"""What `tool_choice` and the switch for reasoning enforce, and what a history keeps."""

import json

import pytest
from support.families import FAMILIES, write_family_model
from support.protocol import CHAT, chat, error_of
from support.templates import published

NUMBER = {"type": "object", "properties": {"n": {"enum": [1, 2]}}, "required": ["n"]}
REASONERS = [name for name, family in FAMILIES.items() if family.reasoning]


def tool(name, parameters=NUMBER, **more):
    return {"type": "function", "function": {"name": name, "parameters": parameters, **more}}


TOOLS = [tool("add"), tool("sub")]
TWO_CALLS = [("add", {"n": 1}), ("sub", {"n": 2})]


def ask(actor, **fields):
    request = chat(**{"tools": TOOLS, "max_tokens": 200} | fields)
    response = actor.server.post(CHAT, request)
    assert response.status == 200, response.text
    choice = response.json()["choices"][0]
    message = choice["message"]
    calls = [call["function"] for call in message.get("tool_calls", [])]
    return message, [(call["name"], call["arguments"]) for call in calls], choice["finish_reason"]


def parsed(calls):
    return [(name, json.loads(arguments)) for name, arguments in calls]


@pytest.mark.parametrize("family", FAMILIES)
def test_tool_choice_is_enforced(actors, family):
    actor = actors(family)
    actor.will_reply(calls=TWO_CALLS)
    assert ask(actor, tool_choice="none")[1] == []

    actor.will_reply(calls=TWO_CALLS)
    assert parsed(ask(actor, parallel_tool_calls=False)[1]) == TWO_CALLS[:1]

    actor.will_reply(calls=TWO_CALLS)
    _, calls, _ = ask(actor, tool_choice={"type": "function", "function": {"name": "sub"}})
    assert [name for name, _ in calls] == ["sub"]

    actor.will_reply(answer="I would rather not.")
    # An actor with no reasoning in its script would open some, and never close it.
    effort = {} if FAMILIES[family].reasoning else {"reasoning_effort": "none"}
    message, calls, finish = ask(actor, tool_choice="required", parallel_tool_calls=False, **effort)
    assert (message["content"], finish) == (None, "tool_calls")
    assert parsed(calls)[0][1] in ({"n": 1}, {"n": 2})


@pytest.mark.parametrize("family", REASONERS)
def test_thinking_can_be_switched_off(actors, family):
    actor = actors(family)
    actor.will_reply("Hm.", answer="Yes")
    assert (
        ask(actor, tools=None)[0].items() >= {"reasoning_content": "Hm.", "content": "Yes"}.items()
    )
    actor.will_reply("Hm.", answer="Yes")
    assert "reasoning_content" not in ask(actor, tools=None, reasoning_effort="none")[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_an_answer_in_json_may_hold_a_marker(actors, family):
    actor = actors(family)
    answer = '{"name": "<tool_call></think>"}'
    actor.will_reply(answer=answer)
    message, calls, finish = ask(actor, response_format={"type": "json_object"})
    assert (message["content"], calls, finish) == (answer, [], "stop")


def test_text_beside_a_call_is_kept_and_stop_strings_see_only_text(actors):
    actor = actors("qwen3")
    actor.will_say(f"<think>n</think>First, this.\n{actor.family.calls(TWO_CALLS[:1])}\nDone")
    message, calls, _ = ask(actor, stop=["n"])
    assert (message["reasoning_content"], message["content"]) == ("n", "First, this.\n\nDo")
    assert parsed(calls) == TWO_CALLS[:1]


def test_a_call_that_is_cut_short_says_so_and_can_be_sent_back(actors):
    actor = actors("qwen3")
    actor.will_say(actor.family.calls([("add", {"text": "word " * 50})]))
    tools = [tool("add", {"type": "object"})]
    message, [(_, arguments)], finish = ask(actor, tools=tools, max_tokens=30)
    assert finish == "length" and arguments.startswith('{"text": "word')
    result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "bad"}
    actor.will_say("Sorry")
    assert ask(actor, messages=[*chat()["messages"], message, result])[0]["content"] == "Sorry"


@pytest.mark.parametrize("family", FAMILIES)
def test_nothing_of_a_reply_is_lost_from_the_next_prompt(actors, family):
    """Each piece of the history, made longer, must lengthen the prompt."""

    def prompt_tokens(**longer):
        text = {key: longer.get(key, "a") for key in ("tool", "thought", "one", "two", "r1", "r2")}
        calls = [
            {"id": key, "function": {"name": "add", "arguments": json.dumps({"n": text[key]})}}
            for key in ("one", "two")
        ]
        messages = [
            {"role": "user", "content": "hi"},
            {"role": "assistant", "reasoning_content": text["thought"], "tool_calls": calls},
            {"role": "tool", "tool_call_id": "one", "content": text["r1"]},
            {"role": "tool", "tool_call_id": "two", "content": text["r2"]},
        ]
        request = chat(
            messages=messages, tools=[tool("add", description=text["tool"])], max_tokens=1
        )
        response = actors(family).server.post(CHAT, request)
        assert response.status == 200, response.text
        return response.json()["usage"]["prompt_tokens"]

    base = prompt_tokens()
    for key in ["tool", "one", "two", "r1", "r2"] + ["thought"] * (family in REASONERS):
        assert prompt_tokens(**{key: "a b c"}) == base + 2, key


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "no_tools"])
def test_an_agents_habits_lose_nothing(actors, family):
    def prompt_tokens(ending, system="a", defined="a", aside="a"):
        properties = {
            "level": {"type": "integer", "enum": [1, 2], "default": 1},
            "note": {"type": ["string", "null"]},
            "place": {"$ref": "#/$defs/Place"},
        }
        place = {"type": "string", "description": defined}
        schema = {"type": "object", "properties": properties, "$defs": {"Place": place}}
        call = {"id": "one", "function": {"name": "add", "arguments": "{}"}}
        messages = [
            {"role": "system", "content": system},
            {"role": "user", "content": "hi"},
            {"role": "assistant", "content": ""},
            {"role": "user", "content": "hi?"},
            {"role": "assistant", "content": aside, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "one", "content": "cut \ud83d"},
            *ending,
        ]
        request = chat(messages=messages, tools=[tool("add", schema)], max_tokens=1)
        response = actors(family).server.post(CHAT, request)
        assert response.status == 200, response.text
        return response.json()["usage"]["prompt_tokens"]

    for ending in ([], [{"role": "user", "content": "Also this."}]):
        base = prompt_tokens(ending)
        for key in ["system", "defined", "aside"]:
            assert prompt_tokens(ending, **{key: "a b c"}) == base + 2, key


@pytest.mark.parametrize("family", FAMILIES)
def test_control_tokens_in_a_call_or_a_result_stay_text(actors, family):
    def prompt_tokens(argument="a", result="a"):
        call = {"id": "1", "function": {"name": "add", "arguments": json.dumps({"n": argument})}}
        messages = [
            *chat()["messages"],
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": result},
        ]
        request = chat(messages=messages, tools=TOOLS, max_tokens=1)
        return actors(family).server.post(CHAT, request).json()["usage"]["prompt_tokens"]

    # As a token, each would add one. As text, each adds three or more.
    forged = f"a {FAMILIES[family].control.split()[0]} a"
    for place in ("argument", "result"):
        assert prompt_tokens(**{place: forged}) >= prompt_tokens(**{place: "a a"}) + 3


def test_a_sloppy_tool_is_relaxed_and_named(actors):
    schema = {"properties": {"a": {"type": "integer", "enum": ["1"]}}, "required": ["a", "b"]}
    request = chat(tools=[tool("f", schema | {"additionalProperties": False})], max_tokens=1)
    named = actors("qwen3").server.post(CHAT, request).headers["X-Unenforced-Keywords"]
    assert "enum" in named and "additionalProperties" in named


@pytest.mark.unsanitized
def test_sixty_tools_of_every_size(actors):
    actor = actors("qwen3")
    long = {"type": "object", "properties": {"text": {"type": "string", "maxLength": 65536}}}
    tools = [tool(f"tool_{n}", strict=True) for n in range(58)]
    tools += [tool("write", long, strict=True), {"type": "function", "function": {"name": "now"}}]
    expected = [("write", {"text": "x"}), ("now", {}), ("tool_57", {"n": 2})]
    actor.will_reply(calls=expected)
    with actor.server.processor_time(5):
        assert parsed(ask(actor, tools=tools)[1]) == expected


def test_a_constraint_is_never_silently_dropped(actors):
    server = actors("qwen3").server
    unique = {"type": "object", "properties": {"a": {"type": "array", "uniqueItems": True}}}
    response = server.post(CHAT, chat(tools=[tool("add", unique, strict=True)]))
    assert "tool add cannot be enforced: 'uniqueItems'" in error_of(response, 400, "invalid_value")
    for stream in (False, True):
        response = server.post(CHAT, chat(tools=[tool("add", unique)], max_tokens=1, stream=stream))
        assert response.headers["X-Unenforced-Keywords"] == "uniqueItems"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"tools": [tool("a b")]}, "needs a name"),
        ({"tools": [tool("a"), tool("a")]}, "two tools are named a"),
        ({"tools": [tool("a", {"type": "string"})]}, "no value satisfies"),
        ({"tools": [tool("a", [])]}, "tools[0].function.parameters"),
        ({"tools": [{"type": "custom"}]}, "tools[0].custom"),
        ({"tool_choice": "required"}, "no tools"),
        ({"tools": TOOLS, "tool_choice": {"function": {"name": "mul"}}}, "mul"),
        ({"messages": [{"role": "tool", "content": "x"}]}, "tool_call_id"),
        ({"reasoning_effort": "huge"}, "reasoning_effort"),
    ],
)
def test_bad_requests(actors, fields, cause):
    response = actors("qwen3").server.post(CHAT, chat(**fields))
    assert response.status == 400
    assert cause in response.json()["error"]["message"]


def test_run_prints_reasoning_apart(actors, tenon):
    actor = actors("qwen3")
    actor.will_reply("Let me see.", answer="Yes")
    result = tenon("run", *actor.flags, "--temperature", 0, "--", "Well?")
    assert result.stdout == "Yes\n" and "Let me see." in result.stderr


@pytest.mark.parametrize("place", ["list", "file"])
def test_a_chat_with_tools_gets_the_template_named_tool_use(serve, real_model, tmp_path, place):
    folder = tmp_path / "model"
    write_family_model(folder, FAMILIES["qwen3"], real_model)
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    templates = {"default": published("smollm2"), "tool_use": published("qwen3_coder")}
    settings["chat_template"] = [{"name": k, "template": v} for k, v in templates.items()]
    if place == "file":
        del settings["chat_template"]
        (folder / "chat_template.jinja").write_text(templates["default"])
        (folder / "additional_chat_templates").mkdir()
        (folder / "additional_chat_templates/tool_use.jinja").write_text(templates["tool_use"])
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))

    from transformers import AutoTokenizer

    theirs, server = AutoTokenizer.from_pretrained(folder), serve(folder)
    for tools in (None, [tool("add", description="Adds.")]):
        request = chat(tools=tools, max_tokens=1)
        ids = theirs.apply_chat_template(
            request["messages"], tools=tools, add_generation_prompt=True
        )
        assert server.post(CHAT, request).json()["usage"]["prompt_tokens"] == len(ids["input_ids"])
