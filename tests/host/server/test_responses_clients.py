"""What Codex and OpenAI's own client send to /v1/responses, and expect of it. Chats have custom
tools and `allowed_tools` too."""

import json

import openai
import pytest
from support.protocol import CHAT, chat

HI = [{"role": "user", "content": "hi"}]
GREEDY = {"model": "actor", "temperature": 0}
NOW = {"type": "function", "name": "now"}
PATCH = '*** Begin "é" 🌍\n\\u0041 \t</b>: {}\n*** End'


@pytest.fixture
def actor(actors):
    return actors("qwen3")


def connect(server):
    options = {"api_key": "none", "max_retries": 0, "_strict_response_validation": True}
    return openai.OpenAI(base_url=f"{server.url}/v1", **options)


def count(actor, input=HI, **fields):
    counter = actor.openai.responses.input_tokens.count
    return counter(model="actor", input=input, **fields).input_tokens


def test_hosted_tools_and_hints_are_named_and_leave_the_prompt_alone(actor):
    actor.will_say("Yes")
    searched = {"type": "web_search_call", "id": "1", "status": "completed", "action": {}}
    response = actor.openai.responses.with_raw_response.create(
        **GREEDY,
        input=[searched, *HI],
        tools=[NOW, {"type": "web_search", "external_web_access": False}],
        text={"verbosity": "low"},
        truncation="auto",
    )
    named = "input[].web_search_call, text.verbosity, tools[].web_search"
    assert response.headers["X-Ignored-Fields"] == named
    reply = response.parse()
    assert (reply.output_text, reply.usage.input_tokens) == ("Yes", count(actor, tools=[NOW]))


def test_input_tokens_are_counted_beyond_the_context(actor):
    assert count(actor, "word " * 20000) > 20000


def test_the_model_is_shown_an_output_schema_and_a_grammar(actor):
    def tokens(words):
        grammar = {"type": "grammar", "syntax": "lark", "definition": words}
        tools = [NOW | {"output_schema": {"title": words}}]
        return count(actor, tools=[*tools, {"type": "custom", "name": "f", "format": grammar}])

    assert tokens("a b c") == tokens("a") + 4


@pytest.mark.parametrize("family", ["qwen3", "qwen3_5", "gemma4", "gpt_oss"])
def test_a_custom_tool_streams_its_input_and_takes_it_back(actors, family):
    actor = actors(family)
    tools = [{"type": "custom", "name": "apply_patch"}, NOW]
    actor.will_reply(calls=[("apply_patch", {"input": PATCH}), ("now", {})])
    fields = {"tools": tools, "reasoning": {"effort": "low"}}
    with actor.openai.responses.stream(**GREEDY, input=HI, **fields) as stream:
        events = list(stream)
        call, other = stream.get_final_response().output[-2:]
    assert (call.type, call.name, call.input) == ("custom_tool_call", "apply_patch", PATCH)
    assert (other.type, other.arguments) == ("function_call", "{}")
    *deltas, done = (e for e in events if e.type.startswith("response.custom_tool_call_input"))
    assert "".join(event.delta for event in deltas) == done.input == PATCH

    result = {"call_id": call.call_id, "output": "Done"}
    plain = {"name": "apply_patch", "call_id": call.call_id, "type": "function_call"}
    plain["arguments"] = json.dumps({"input": PATCH})
    custom = count(actor, [*HI, call, result | {"type": "custom_tool_call_output"}], **fields)
    assert custom == count(actor, [*HI, plain, result | {"type": "function_call_output"}], **fields)


def test_a_custom_tool_in_a_chat_with_escapes_split_between_tokens(actor):
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": ".*"}}
    tools = [{"type": "custom", "custom": {"name": "f", "format": grammar}}]
    fields = {"tools": tools, "tool_choice": {"type": "custom", "custom": {"name": "f"}}}
    said = f"<tool_call>\n{json.dumps({'name': 'f', 'arguments': {'input': PATCH}})}\n</tool_call>"
    actor.will_say(said)
    response = actor.openai.chat.completions.with_raw_response.create(
        **GREEDY, messages=HI, **fields
    )
    assert response.headers["X-Unenforced-Keywords"] == "grammar"
    message = response.parse().choices[0].message
    (call,) = message.tool_calls
    assert (call.type, call.custom.name, call.custom.input) == ("custom", "f", PATCH)

    actor.will_say(said)
    history = [*HI, message.to_dict(), {"role": "tool", "tool_call_id": call.id, "content": "a"}]
    events = actor.server.post(CHAT, chat(messages=history, stream=True, **fields)).events()
    deltas = [call for e in events for call in e["choices"][0]["delta"].get("tool_calls", [])]
    assert "".join(delta["custom"]["input"] for delta in deltas) == PATCH


def test_items_that_add_tools_or_hold_a_built_in_call(actor):
    added = {"type": "additional_tools", "role": "developer", "tools": [NOW]}
    assert count(actor, [added, added, *HI]) == count(actor, tools=[NOW])

    def tokens(words):
        call = {"type": "shell_call", "call_id": "1", "action": {"commands": [words]}}
        output = {"type": "shell_call_output", "call_id": "1", "output": [{"stdout": words}]}
        return count(actor, [*HI, call, output])

    assert tokens("a b c") == tokens("a") + 4


def test_reasoning_comes_back_through_encrypted_content_alone(actor):
    actor.will_reply("A long thought.", calls=[("now", {})])
    include = ["reasoning.encrypted_content"]
    thought, call = actor.openai.responses.create(
        **GREEDY, input=HI, tools=[NOW], include=include
    ).output
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "noon"}
    bare = {"type": "reasoning", "summary": [], "encrypted_content": thought.encrypted_content}
    whole = count(actor, [*HI, thought, call, result])
    assert count(actor, [*HI, bare, call, result]) == whole > count(actor, [*HI, call, result])


def test_a_prewarm_generates_nothing(actor):
    fields = GREEDY | {"input": "Warm this. " * 40, "prompt_cache_options": {"prewarm": True}}
    first, second = (actor.openai.responses.create(**fields) for _ in range(2))
    assert (first.status, first.output, first.usage.output_tokens) == ("completed", [], 0)
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.input_tokens - 32


def test_truncation_drops_the_oldest_turns_only_when_asked(make_actor):
    actor = make_actor("qwen3", "--context", 256)

    def turn(n):
        return [{"role": role, "content": f"Turn {n}."} for role in ("user", "assistant")]

    def tool_round(n):
        call = {"type": "function_call", "call_id": str(n), "name": "now", "arguments": "{}"}
        return [call, {"type": "function_call_output", "call_id": str(n), "output": f"At {n}."}]

    # What stays, and what goes.
    for start, unit, end in [([], turn, HI), (HI, tool_round, [])]:

        def history(first, start=start, unit=unit, end=end):
            return [*start, *(item for n in range(first, 50) for item in unit(n)), *end]

        fields = {"instructions": "Be brief."}
        request = GREEDY | fields | {"max_output_tokens": 50}
        with pytest.raises(openai.BadRequestError, match="context holds 256"):
            actor.openai.responses.create(**request, input=history(0))
        first = next(n for n in range(50) if count(actor, history(n), **fields) <= 256 - 50)
        actor.will_say("Yes")
        whole = actor.openai.responses.create(**request, input=history(first)).usage
        actor.will_say("Yes")
        cut = actor.openai.responses.create(**request, input=history(0), truncation="auto").usage
        assert cut.input_tokens == whole.input_tokens
        assert cut.input_tokens_details.cached_tokens >= whole.input_tokens - 32

    with pytest.raises(openai.BadRequestError, match="context holds 256"):
        actor.openai.responses.create(**GREEDY, input="word " * 300, truncation="auto")


@pytest.mark.parametrize("work", ["load", "step"])
def test_a_silent_stream_gets_events_of_the_clients_types(serve, scripted, gate, work):
    server = serve(f"a={scripted()}", f"actor={scripted()}", *gate.flags, "--heartbeat", 0.02)
    gate.hold(work)
    with connect(server).responses.stream(**GREEDY, input="hi") as stream:
        events = [next(stream) for _ in range(5)]
        gate.open()
        events += stream
        assert stream.get_final_response().output_text == "abc"
    kinds = [event.type.removeprefix("response.") for event in events]
    assert kinds[:5] == ["created"] + ["in_progress"] * 4 and kinds.count("created") == 1
    assert [event.sequence_number for event in events] == list(range(len(events)))


def allowing(route, mode, *names):
    functions = [{"name": name} for name in ("add", "sub", "mul")]

    def spell(functions):
        if route == CHAT:
            return [{"type": "function", "function": function} for function in functions]
        return [{"type": "function", **function} for function in functions]

    allowed = {"mode": mode, "tools": spell({"name": name} for name in names)}
    choice = {"type": "allowed_tools"} | ({"allowed_tools": allowed} if route == CHAT else allowed)
    prompt = {"messages" if route == CHAT else "input": HI, "max_tokens": 60}
    return GREEDY | prompt | {"tools": spell(functions), "tool_choice": choice}


@pytest.mark.parametrize("route", [CHAT, "/v1/responses"])
def test_allowed_tools_limit_the_calls_but_not_the_prompt(actor, route):
    def ask(*allowed):
        response = actor.server.post(route, allowing(route, *allowed))
        assert response.status == 200, response.text
        body = response.json()
        if route == CHAT:
            calls = [
                call["function"] for call in body["choices"][0]["message"].get("tool_calls", [])
            ]
        else:
            calls = [item for item in body["output"] if item["type"] == "function_call"]
        usage = body["usage"]
        prompts.add(usage.get("prompt_tokens") or usage["input_tokens"])
        return {call["name"] for call in calls}

    prompts = set()
    for allowed, called in [(["add", "sub"], {"add"}), (["sub"], {"sub"}), ([], set())]:
        actor.will_reply(calls=[("add", {})])
        assert ask("auto", *allowed) == called
    actor.will_reply(answer="No.")
    assert ask("auto", "mul") == set()
    actor.will_reply(answer="No.")
    assert ask("required", "mul") == {"mul"}
    assert len(prompts) == 1
    response = actor.server.post(route, allowing(route, "auto", "div"))
    assert response.status == 400 and "div" in response.text
