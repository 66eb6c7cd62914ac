"""What Claude Code and Anthropic's own client send to /v1/messages, and expect of it."""

import anthropic
import pytest
from anthropic.types import ModelInfo
from support.protocol import CHAT, Wire, post_bytes
from support.server import wait_until

HI = [{"role": "user", "content": "hi"}]
MESSAGE = {"model": "actor", "extra_body": {"temperature": 0}, "max_tokens": 99, "messages": HI}
NOW = {"name": "now", "input_schema": {"type": "object"}}
CALL = {
    "role": "assistant",
    "content": [{"type": "tool_use", "id": "1", "name": "now", "input": {}}],
}


@pytest.fixture
def actor(actors):
    return actors("qwen3")


def connect(server):
    options = {"api_key": "none", "max_retries": 0, "_strict_response_validation": True}
    return anthropic.Anthropic(base_url=server.url, **options)


def count(actor, messages=HI, **fields):
    counter = actor.anthropic.beta.messages.count_tokens
    return counter(model="actor", messages=messages, **fields).input_tokens


def text(words):
    return {"type": "text", "text": words}


def test_models_are_model_info(actor):
    (listed,) = actor.anthropic.models.list()
    assert ModelInfo.model_validate(actor.server.get("/v1/models/actor").json()).id == "actor"
    assert actor.anthropic.models.retrieve("actor") == listed
    assert listed.max_input_tokens == actor.server.status()["models"][0]["loaded"]["context"]
    with pytest.raises(anthropic.NotFoundError) as caught:
        actor.anthropic.models.retrieve("other")
    assert caught.value.body["error"]["type"] == "not_found_error" and caught.value.request_id


@pytest.mark.parametrize("stream", [False, True])
def test_the_end_of_the_context(serve, scripted, stream):
    client = connect(serve(scripted("ab", repeats=True, name="actor"), "--context", 256))

    def ending(length, max_tokens=1000):
        fields = MESSAGE | {"messages": [{"role": "user", "content": "x" * (length - 4)}]}
        fields["max_tokens"] = max_tokens
        if not stream:
            return client.messages.create(**fields).stop_reason
        with client.messages.stream(**fields) as events:
            return events.get_final_message().stop_reason

    for length, maximum in [(300, 256), (256, 255)]:
        wording = f"prompt is too long: {length} tokens > {maximum} maximum"
        with pytest.raises(anthropic.BadRequestError, match=wording):
            ending(length)
    assert ending(250) == "model_context_window_exceeded"
    assert ending(250, max_tokens=5) == ending(250, max_tokens=6) == "max_tokens"


def test_a_silent_stream_gets_pings(serve, scripted, gate):
    server = serve(scripted(), *gate.flags, "--heartbeat", 0.02)
    gate.hold()
    wire = Wire(
        server, post_bytes({"messages": HI, "max_tokens": 9, "stream": True}, "/v1/messages")
    )
    assert wire.head()[0] == 200
    for _ in range(3):
        wait_until(lambda: wire.chunk() == b'event: ping\ndata: {"type":"ping"}\n\n')
    gate.open()
    assert b"message_stop" in wire.chunks()


def test_no_tokens_fills_the_cache(actor):
    fields = MESSAGE | {"system": "Warm this. " * 40}
    warmed = actor.anthropic.messages.create(**fields | {"max_tokens": 0})
    assert (warmed.content, warmed.stop_reason, warmed.usage.output_tokens) == ([], "max_tokens", 0)
    with actor.anthropic.messages.stream(**fields | {"max_tokens": 0}) as events:
        again = events.get_final_message()
    assert again.content == []
    assert again.usage.cache_read_input_tokens >= warmed.usage.input_tokens - 32 > 0


def test_hints_and_hosted_tools_are_named_and_leave_the_prompt_alone(actor):
    actor.will_say("Yes")
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}

    def history(*blocks):
        return [*HI, {"role": "assistant", "content": [*blocks, text("So.")]}, *HI]

    response = actor.anthropic.beta.messages.with_raw_response.create(
        **MESSAGE | {"messages": history(search, found)},
        tools=[NOW, {"type": "web_search_20250305", "name": "web_search"}],
        diagnostics={"previous_message_id": None},
        output_config={"task_budget": {"type": "tokens", "total": 20000}},
        context_management={"edits": [{"type": "clear_tool_uses_20250919"}]},
        thinking={"type": "between_tools"},
    )
    assert response.headers["X-Ignored-Fields"].split(", ") == [
        "context_management",
        "diagnostics",
        "messages[].content[].server_tool_use",
        "messages[].content[].web_search_tool_result",
        "output_config.task_budget",
        "tools[].web_search_20250305",
    ]
    reply = response.parse()
    assert reply.content[0].text == "Yes"
    used = reply.usage.input_tokens + reply.usage.cache_read_input_tokens
    assert used == count(actor, history(), tools=[NOW])


@pytest.mark.parametrize(
    ("block", "words"),
    [
        ({"type": "tool_reference", "tool_name": "now"}, "The tool now is available."),
        (
            {"type": "search_result", "title": "A b", "source": "c d", "content": [text("e f")]},
            "A b\nc d\n\ne f",
        ),
        (
            {
                "type": "document",
                "title": "A b",
                "source": {"type": "text", "media_type": "text/plain", "data": "c d"},
            },
            "A b\n\nc d",
        ),
    ],
)
def test_a_result_keeps_every_kind_of_text(actor, block, words):
    def tokens(content, **more):
        result = {"type": "tool_result", "tool_use_id": "1", "content": content, **more}
        return count(actor, [*HI, CALL, {"role": "user", "content": [result]}], tools=[NOW])

    assert tokens([block]) == tokens(words) > tokens("")
    assert tokens([block], status="failed") == tokens(f"Error: {words}")


def test_a_system_message_changes_the_tools_and_expires(actor):
    def change(kind, tool):
        return [*HI, {"role": "system", "content": [{"type": kind, "tool": tool}]}]

    added = change("tool_addition", {"type": "tool_definition", "definition": NOW})
    assert count(actor, added) == count(actor, tools=[NOW])
    removed = change("tool_removal", {"type": "tool_reference", "name": "now"})
    assert count(actor, removed, tools=[NOW]) == count(actor)

    note = {"role": "system", "content": "For this turn only.", "clear_at": "next_user_message"}
    later = [{"role": "assistant", "content": "So."}, *HI]
    assert count(actor, [*HI, note]) > count(actor)
    assert count(actor, [*HI, note, *later]) == count(actor, [*HI, *later])


SYSTEM = "You are terse. " * 50


def attribution(nonce):
    return f"x-anthropic-billing-header: cc_version=2.1.358.79a; cc_entrypoint=cli; cch={nonce};"


def test_the_attribution_block_does_not_defeat_the_cache(actor):
    for nonce in ("36ee5", "0aaa9"):
        actor.will_say("Yes")
        system = [text(attribution(nonce)), text(SYSTEM)]
        usage = actor.anthropic.messages.create(**MESSAGE, system=system).usage
    assert usage.input_tokens + usage.cache_read_input_tokens == count(actor, system=SYSTEM)
    assert usage.input_tokens <= 32


@pytest.mark.parametrize("gap", ["", "\n", "\n\n"])
def test_the_attribution_is_dropped_after_a_proxy_has_joined_it(actor, gap):
    def tokens(system):
        request = {"messages": [{"role": "system", "content": system}, *HI], "max_tokens": 1}
        chat = actor.server.post(CHAT, request).json()["usage"]["prompt_tokens"]
        counter = actor.openai.responses.input_tokens.count
        return (
            chat,
            counter(input="hi", instructions=system).input_tokens,
            count(actor, system=system),
        )

    assert tokens(attribution("1") + gap + SYSTEM) == tokens(SYSTEM)
    assert count(actor, system=attribution("1") + gap) == count(actor)
    assert count(actor, system=f"Explain {attribution('1')}") > count(actor, system="Explain")


def test_a_prefill_may_stop_in_thinking_or_in_a_call(actor):
    def go_on(block, said):
        actor.will_say(said)
        fields = MESSAGE | {"messages": [*HI, {"role": "assistant", "content": [block]}]}
        return actor.anthropic.messages.create(**fields, tools=[NOW], thinking={"type": "adaptive"})

    thought = {"type": "thinking", "thinking": "Two and", "signature": ""}
    for block in (thought, text("<think>\nTwo and")):
        thinking, answer = go_on(block, " two.\n</think>\n\nFour.").content
        assert (thinking.thinking, answer.text) == (" two.", "Four.")
    reply = go_on(text('<tool_call>\n{"name":'), ' "now", "arguments": {}}\n</tool_call>')
    assert [(block.name, block.input) for block in reply.content] == [("now", {})]
    assert reply.stop_reason == "tool_use"
