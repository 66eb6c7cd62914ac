"""Two-turn tool loops through the official clients, which check every event against their types."""

import json

import anthropic
import openai
import pytest
from support.families import FAMILIES
from support.schemas import validate

WEATHER = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "maxLength": 60},
        "days": {"type": "array", "items": {"type": "integer"}, "maxItems": 3},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "area": {
            "type": "object",
            "properties": {"km": {"type": "number"}, "near": {"type": "string"}},
        },
    },
    "required": ["city"],
}
CITY = 'Zürich 🌍 "Nord" \\ }\n<b>{'
CALLS = [
    (
        "get_weather",
        {"note": None, "city": CITY, "days": [1, 2], "area": {"km": 2.5, "near": "a,b:c"}},
    ),
    ("now", {}),
    ("get_weather", {"city": "12", "note": "null or not"}),
]
THOUGHT = "I need é tool."
QUESTION = {"role": "user", "content": "What is the weather in Paris?"}
THINKING = {"extra_body": {"chat_template_kwargs": {"enable_thinking": True}}}


class Chat:
    """Each dialect makes a streamed turn, and answers the calls in it. A turn is (reasoning, text,
    calls, whether it ended for the calls' sake)."""

    def __init__(self, client, parameters=WEATHER):
        self.client, self.history = client, [QUESTION]
        functions = [{"name": "get_weather", "parameters": parameters}, {"name": "now"}]
        self.tools = [{"type": "function", "function": function} for function in functions]

    def turn(self, force=None):
        choice = {"type": "function", "function": {"name": force}} if force else "auto"
        with self.client.chat.completions.stream(
            model="actor", messages=self.history, max_tokens=400, temperature=0,
            extra_body={"tools": self.tools, "tool_choice": choice, **THINKING["extra_body"]},
        ) as stream:  # fmt: skip
            chunks = [event.chunk for event in stream if event.type == "chunk"]
            reply = stream.get_final_completion().choices[0]
        message, calls = reply.message, reply.message.tool_calls or []
        deltas = [call for chunk in chunks for call in chunk.choices[0].delta.tool_calls or []]
        assert sorted({delta.index for delta in deltas}) == list(range(len(calls)))
        self.ids = [call.id for call in calls]
        self.history += [
            message,
            *(
                {"role": "tool", "tool_call_id": id, "content": f"R{n}"}
                for n, id in enumerate(self.ids)
            ),
        ]
        made = [(call.function.name, json.loads(call.function.arguments)) for call in calls]
        reasoning = getattr(message, "reasoning_content", "")
        return reasoning, message.content or "", made, reply.finish_reason == "tool_calls"


class Responses(Chat):
    def turn(self, force=None):
        with self.client.responses.stream(
            model="actor", input=self.history, max_output_tokens=400, temperature=0,
            tools=[{"type": "function", **tool["function"]} for tool in self.tools],
            tool_choice={"type": "function", "name": force} if force else "auto", **THINKING,
        ) as stream:  # fmt: skip
            events = list(stream)
            reply = stream.get_final_response()
        assert [event.sequence_number for event in events] == list(range(len(events)))
        calls = [item for item in reply.output if item.type == "function_call"]
        self.ids = [call.call_id for call in calls]
        results = [
            {"type": "function_call_output", "call_id": id, "output": f"R{n}"}
            for n, id in enumerate(self.ids)
        ]
        self.history += [*reply.output, *results]

        def streamed(kind):
            return "".join(
                event.delta for event in events if event.type == f"response.{kind}.delta"
            )

        assert streamed("output_text") == reply.output_text
        assert streamed("function_call_arguments") == "".join(call.arguments for call in calls)
        made = [(call.name, json.loads(call.arguments)) for call in calls]
        return streamed("reasoning_text"), reply.output_text, made, bool(calls)


class Messages(Chat):
    def turn(self, force=None):
        tools = [
            {"name": tool["function"]["name"], "input_schema": tool["function"].get("parameters")}
            for tool in self.tools
        ]
        with self.client.messages.stream(
            model="actor", messages=self.history, max_tokens=400, tools=tools,
            tool_choice={"type": "tool", "name": force} if force else {"type": "auto"},
            thinking={"type": "adaptive"}, extra_body={"temperature": 0},
        ) as stream:  # fmt: skip
            reply = stream.get_final_message()
        calls = [block for block in reply.content if block.type == "tool_use"]
        self.ids = [call.id for call in calls]
        results = [
            {"type": "tool_result", "tool_use_id": id, "content": f"R{n}"}
            for n, id in enumerate(self.ids)
        ]
        self.history += [
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": results},
        ]

        def joined(kind):
            return "".join(getattr(block, kind) for block in reply.content if block.type == kind)

        made = [(call.name, call.input) for call in calls]
        return joined("thinking"), joined("text"), made, reply.stop_reason == "tool_use"


@pytest.mark.parametrize("dialect", [Chat, Responses, Messages])
@pytest.mark.parametrize("family", FAMILIES)
def test_in_each_format(actors, family, dialect):
    actor = actors(family)
    loop = dialect(actor.anthropic if dialect is Messages else actor.openai)
    thought = THOUGHT if actor.family.reasoning else ""
    actor.will_reply(THOUGHT, calls=CALLS)
    assert loop.turn() == (thought, "", CALLS, True)
    assert len(set(loop.ids)) == len(CALLS)

    actor.will_reply("Done.", answer="It is 21 °C. <tool")
    if family == "gemma4":  # After a result, its template opens the reasoning.
        actor.will_say("Done.\n<channel|>It is 21 °C. <tool")
    assert loop.turn() == (thought and "Done.", "It is 21 °C. <tool", [], False)


@pytest.fixture(scope="module")
def real(serve_for_module, real_weights):
    return serve_for_module(f"actor={real_weights}")


@pytest.mark.parametrize("dialect", [Chat, Responses, Messages])
def test_on_the_real_model(real, dialect):
    options = {"api_key": "none", "max_retries": 0, "_strict_response_validation": True}
    client = openai.OpenAI(base_url=f"{real.url}/v1", **options)
    if dialect is Messages:
        client = anthropic.Anthropic(base_url=real.url, **options)
    parameters = WEATHER | {"properties": {"city": WEATHER["properties"]["city"]}}
    loop = dialect(client, parameters)
    _, _, [(name, arguments)], has_ended = loop.turn(force="get_weather")
    assert (name, has_ended) == ("get_weather", True)
    validate(arguments, parameters)
    assert loop.turn(force="now")[2:] == ([("now", {})], True)
