"""What /v1/messages and /v1/responses have beyond the tool loop."""

import anthropic
import openai
import pytest
from pydantic import BaseModel

HI = [{"role": "user", "content": "hi"}]
GREEDY = {"model": "actor", "extra_body": {"temperature": 0}}
MESSAGE = GREEDY | {"max_tokens": 99, "messages": HI}


class Answer(BaseModel):
    n: int


@pytest.fixture
def actor(actors):
    return actors("qwen3")


def test_a_message_names_how_it_ended(actor):
    def ending(**fields):
        actor.will_say("one two three")
        reply = actor.anthropic.messages.create(**MESSAGE | fields)
        return reply.content[0].text, reply.stop_reason, reply.stop_sequence

    assert ending() == ("one two three", "end_turn", None)
    assert ending(max_tokens=2) == ("one two", "max_tokens", None)
    assert ending(stop_sequences=["x", "wo"]) == ("one t", "stop_sequence", "wo")


def test_tokens_are_counted_as_a_message_would_use_them(actor):
    system = [{"type": "text", "text": "Be brief. " * 30, "cache_control": {"type": "ephemeral"}}]
    fields = {"system": system, "tools": [{"name": "now", "input_schema": {"type": "object"}}]}
    count = actor.anthropic.messages.count_tokens(model="actor", messages=HI, **fields).input_tokens
    for _ in range(2):
        actor.will_say("Yes")
        usage = actor.anthropic.messages.create(**MESSAGE, **fields).usage
        assert usage.input_tokens + usage.cache_read_input_tokens == count
    assert usage.cache_read_input_tokens > 0
    long = [{"role": "user", "content": "word " * 20000}]
    assert actor.anthropic.messages.count_tokens(model="actor", messages=long).input_tokens > 20000


def test_reasoning_that_is_not_shown_still_comes_back(actor):
    def tokens_after(display):
        fields = {"thinking": {"type": "adaptive", "display": display}, "tools": [{"name": "now"}]}
        actor.will_reply("A long thought.", calls=[("now", {})])
        thinking, call = actor.anthropic.messages.create(**MESSAGE, **fields).content
        assert bool(thinking.thinking) == (display == "summarized")
        result = {"type": "tool_result", "tool_use_id": call.id}
        turns = [
            {"role": "assistant", "content": [thinking, call]},
            {"role": "user", "content": [result]},
        ]
        return actor.anthropic.messages.count_tokens(model="actor", messages=HI + turns, **fields)

    assert tokens_after("omitted") == tokens_after("summarized")


def test_a_responses_reasoning_comes_back_in_the_prompt(actor):
    def tokens_after(thought):
        fields = GREEDY | {"tools": [{"type": "function", "name": "now"}]}
        actor.will_reply(thought, calls=[("now", {})])
        output = actor.openai.responses.create(**fields, input=HI).output
        result = {"type": "function_call_output", "call_id": output[-1].call_id, "output": "noon"}
        actor.will_say("Noon.")
        return actor.openai.responses.create(**fields, input=[*HI, *output, result]).usage

    assert tokens_after("a b c").input_tokens == tokens_after("a").input_tokens + 2


def test_both_parse_structured_output(actor):
    actor.will_say('{"n": 5}')
    assert actor.anthropic.messages.parse(**MESSAGE, output_format=Answer).parsed_output.n == 5
    actor.will_say('<think>Hm</think>\n\n{"n": 6}')
    reply = actor.openai.responses.parse(**GREEDY, input="hi", text_format=Answer)
    assert reply.output_parsed.n == 6
    assert reply.usage.output_tokens_details.reasoning_tokens > 0


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"messages": [{"role": "user", "content": [{"type": "audio"}]}]}, "audio"),
        ({"max_tokens": -2}, "max_tokens"),
        ({"extra_body": {"thread": {"type": "continue", "previous_message_id": "a"}}}, "thread"),
    ],
)
def test_a_bad_message_gets_anthropics_error(actor, fields, cause):
    with pytest.raises(anthropic.BadRequestError, match=cause) as caught:
        actor.anthropic.messages.create(**MESSAGE | fields)
    assert caught.value.body["type"] == "error"
    assert caught.value.body["error"]["type"] == "invalid_request_error"


def test_a_response_that_is_cut_short_is_incomplete(actor):
    actor.will_say("one two three")
    events = list(
        actor.openai.responses.create(**GREEDY, input=HI, max_output_tokens=2, stream=True)
    )
    assert events[-1].type == "response.incomplete"
    reply = events[-1].response
    assert (reply.output_text, reply.incomplete_details.reason) == ("one two", "max_output_tokens")


def test_namespaced_tools(actor):
    def tokens(description):
        functions = [{"type": "function", "name": "find", "parameters": {"type": "object"}}]
        tools = [
            {"type": "namespace", "name": "crm", "description": description, "tools": functions}
        ]
        actor.will_reply(calls=[("crm.find", {"q": 1})])
        reply = actor.openai.responses.create(**GREEDY, input="hi", tools=tools)
        call = reply.output[-1]
        assert (call.namespace, call.name, call.arguments) == ("crm", "find", '{"q": 1}')
        return reply.usage.input_tokens

    assert tokens("a b c") == tokens("a") + 2


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"previous_response_id": "resp_1"}, "nothing is stored"),
        ({"tool_choice": {"type": "web_search_preview"}}, "web_search"),
        ({"input": [{"type": "item_reference", "id": "x"}]}, "item_reference"),
        ({"input": [{"role": "user", "content": [{"type": "input_file"}]}]}, "input_file"),
        ({"truncation": "middle"}, "truncation"),
    ],
)
def test_a_bad_response_request(actor, fields, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        actor.openai.responses.create(**GREEDY | {"input": "hi"} | fields)


def test_an_error_inside_a_stream_reaches_each_client(serve, scripted, gate):
    server = serve(scripted(), *gate.flags)
    gate.fail()
    options = {"api_key": "none", "max_retries": 0}
    with pytest.raises(anthropic.APIStatusError, match="the gate failed"):
        client = anthropic.Anthropic(base_url=server.url, **options)
        list(client.messages.create(**MESSAGE | {"model": "tiny"}, stream=True))
    client = openai.OpenAI(base_url=f"{server.url}/v1", **options)
    *_, last = client.responses.create(model="tiny", input="hi", stream=True)
    assert last.type == "response.failed" and "the gate failed" in last.response.error.message
