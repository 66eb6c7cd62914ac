"""What bodies and replies may cost. Each server runs under a cap on its memory."""

import json
import re
import select
from pathlib import Path

import pytest
from support.protocol import (
    CHAT,
    COMPLETIONS,
    Wire,
    chat,
    content_of,
    error_of,
    metric,
    post_bytes,
)
from support.server import PATIENCE, wait_until

pytestmark = pytest.mark.unsanitized

MIB = 1 << 20
CAPS = ["prlimit", f"--data={1 << 30}", "--cpu=60:"]
HELD = "tenon_request_memory_bytes"
COUNT = "/v1/messages/count_tokens"
USER = chat()["messages"]


@pytest.fixture
def capped(serve, scripted):
    def start(*flags, context=512):
        return serve(scripted(repeats=True), "--context", context, *flags, launcher=CAPS)

    return start


def dense(body):
    return json.dumps(body, separators=(",", ":")).encode()


def peak_memory(server):
    status = Path(f"/proc/{server.pid}/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s+(\d+)", status)[1])


def with_call(arguments):
    call = {"id": "1", "function": {"name": "f", "arguments": arguments}}
    return chat(messages=[*USER, {"role": "assistant", "tool_calls": [call]}])


def with_tool_use(value):
    use = {"type": "tool_use", "id": "1", "name": "f", "input": value}
    return {"messages": [*USER, {"role": "assistant", "content": [use]}]}


def with_tool(parameters):
    return chat(tools=[{"type": "function", "function": {"name": "f", "parameters": parameters}}])


def objects():
    return {"k": [{}] * 2_660_000}


def numbers():
    return {"k": [1] * 4_000_000}


def text(value):
    return dense(value).decode()


TOO_MANY_OBJECTS, TOO_MANY_VALUES = "objects and arrays", "JSON values and keys"
REFUSED = {
    "metadata": (CHAT, lambda: chat(metadata=objects()), TOO_MANY_OBJECTS),
    "embeddings": ("/v1/embeddings", lambda: {"input": "a", "x": objects()}, TOO_MANY_OBJECTS),
    "decision": ("/v1/systemone", lambda: {"state": objects()}, TOO_MANY_OBJECTS),
    "arguments": (CHAT, lambda: with_call(text(objects())), TOO_MANY_VALUES),
    "tool_use": (COUNT, lambda: with_tool_use(numbers()), TOO_MANY_VALUES),
    "function_call": (
        "/v1/responses",
        lambda: {
            "input": [
                {"type": "function_call", "call_id": "1", "name": "f", "arguments": text(objects())}
            ]
        },
        TOO_MANY_VALUES,
    ),
    "tool": (CHAT, lambda: with_tool(numbers()), TOO_MANY_VALUES),
    "schema": (
        COMPLETIONS,
        lambda: {"prompt": "a", "json_schema": text(objects())},
        TOO_MANY_VALUES,
    ),
    "variables": (CHAT, lambda: chat(chat_template_kwargs=numbers()), TOO_MANY_VALUES),
    "messages": (CHAT, lambda: chat(messages=USER * 250_000), TOO_MANY_VALUES),
    "switch": (CHAT, lambda: chat(bad_words=numbers()["k"]), "not supported"),
    "ids": (COMPLETIONS, lambda: {"prompt": numbers()["k"]}, "it has 4000000 tokens"),
    "bad syntax": (CHAT, lambda: dense(chat(metadata=numbers()))[:-1], "ends early"),
}


@pytest.mark.parametrize(("path", "make", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_dense_body_is_refused_at_a_small_multiple_of_its_size(capped, path, make, cause):
    server = capped()
    body = made if isinstance(made := make(), bytes) else dense(made)
    before = peak_memory(server)
    with server.processor_time(5):
        response = server.post(path, body)
    assert response.status in (400, 422) and cause in response.text, response.text[:300]
    assert peak_memory(server) - before < 12 * len(body)


def test_values_that_are_never_read_cost_nothing(capped):
    server = capped()
    body = dense(chat(metadata=numbers(), max_tokens=2))
    before = peak_memory(server)
    assert content_of(server.post(CHAT, body)) == "ab"
    assert peak_memory(server) - before < 4 * len(body)


def test_a_long_history_is_served(capped):
    turn = [{"role": role, "content": "x" * 50} for role in ("assistant", "user")]
    response = capped().post(COUNT, {"messages": turn * 10_000})
    assert response.json()["input_tokens"] > 20_000 * 50


def test_too_many_objects_are_a_400_even_with_no_memory_to_read_them(capped):
    response = capped("--memory-budget", "100M").post(CHAT, dense(chat(metadata=[{}] * 1_900_000)))
    assert response.status == 400 and TOO_MANY_OBJECTS in response.text


def test_a_body_that_could_never_fit_is_a_413(capped):
    server = capped("--memory-budget", "100M")
    response = server.post(CHAT, chat("x" * 7 * MIB))
    assert "--memory-budget" in error_of(response, 413, "body_too_large")
    assert content_of(server.post(CHAT, chat(max_tokens=2))) == "ab"


def test_bodies_are_charged_as_they_arrive_and_leave_room_for_small_ones(capped):
    server = capped("--memory-budget", "100M", "--io-timeout", 1000)
    request = post_bytes(chat(metadata={"note": "x" * 3 * MIB}, max_tokens=2))
    announced = [Wire(server, request[:200]) for _ in range(50)]
    wait_until(lambda: metric(server, "tenon_connections") > len(announced))
    assert metric(server, HELD) < MIB

    unfinished = [Wire(server, request[:-1]) for _ in range(30)]
    by_socket = {wire.socket: wire for wire in unfinished}
    refused = by_socket[select.select(by_socket, [], [], PATIENCE)[0][0]].response()
    error_of(refused, 429, "out_of_memory")
    assert refused.headers["Retry-After"] == "1"
    assert content_of(server.post(CHAT, chat(max_tokens=2))) == "ab"
    for wire in announced + unfinished:
        wire.close()
    wait_until(lambda: metric(server, HELD) == 0)


def test_echoed_logprobs_have_a_limit(capped):
    server = capped(context=16384)
    request = {"prompt": "x" * 8000, "n": 64, "echo": True, "logprobs": 20, "max_tokens": 1}
    message = error_of(server.post(COMPLETIONS, request), 400, "invalid_value", "logprobs")
    assert "1048576" in message and "8001 times 64 times 21" in message


@pytest.mark.heavy
def test_a_reply_at_the_limit_costs_less_than_is_charged(capped):
    server = capped()
    request = {"prompt": [7] * 390, "n": 128, "echo": True, "logprobs": 20, "max_tokens": 0}
    before = peak_memory(server)
    choices = server.post(COMPLETIONS, request).json()["choices"]
    assert [len(choice["logprobs"]["top_logprobs"]) for choice in choices] == [390] * 128
    assert peak_memory(server) - before < 128 * MIB


@pytest.mark.parametrize("stream", [False, True])
def test_a_backlog_that_outgrows_the_budget_fails_alone(capped, stream):
    server = capped("--memory-budget", "100M", "--io-timeout", 1000)
    flood = chat(stream=stream, n=128, max_tokens=400, logprobs=True, top_logprobs=20)
    wire = Wire(server, post_bytes(flood), receive_buffer=4096)
    wait_until(lambda: metric(server, "tenon_generated_tokens_total") > 0)
    assert content_of(server.post(CHAT, chat(max_tokens=2))) == "ab"
    wait_until(lambda: server.status()["models"][0]["requests"] == 0)
    assert metric(server, HELD) < MIB and peak_memory(server) < 110 * MIB
    response = wire.response()
    error = (response.events()[-1] if stream else response.json())["error"]
    assert (response.status, error["code"]) == (200 if stream else 429, "out_of_memory")
