"""No job, key or model fills the queue, and small requests pass costly ones on the workers."""

import os
import select
from pathlib import Path

import pytest
from support.pooling import add_mean_pooling
from support.protocol import CHAT, Wire, chat, content_of, error_of, metric, post_bytes
from support.server import receive, wait_until

EMBEDDINGS = "/v1/embeddings"


def hold_engine(server, gate, headers=None, **fields):
    """Whatever comes after this request stays in the queue."""
    gate.hold()
    connection = server.send("POST", CHAT, chat(**fields), headers)
    gate.wait_until_holding()
    return connection


def enqueue(server, count, headers="", **fields):
    """The streams that were admitted, of `count` that came one after another."""
    wires = []
    for _ in range(count):
        wire = Wire(server, post_bytes(chat(stream=True, **fields), headers=headers))
        status, head = wire.head()
        assert status == 200 or (status, head["Retry-After"]) == (429, "1")
        wires += [wire] * (status == 200)
    return wires


def test_a_batch_of_embeddings_leaves_the_queue_to_others(serve, scripted, gate):
    embedder = scripted(name="embedder")
    add_mean_pooling(embedder)
    server = serve(embedder, scripted(), *gate.flags)
    assert content_of(server.post(CHAT, chat(model="tiny"))) == "abc"
    gate.hold()
    batch = server.send("POST", EMBEDDINGS, {"model": "embedder", "input": ["a"] * 2048})
    gate.wait_until_holding()
    single = server.send("POST", EMBEDDINGS, {"model": "embedder", "input": "b"})
    other = server.send("POST", CHAT, chat(model="tiny"))
    wait_until(lambda: [model["requests"] for model in server.status()["models"]] == [2, 1])
    assert metric(server, "tenon_queue_depth") <= 200 // 16 + 2
    gate.open()
    assert content_of(receive(other)) == "abc"
    assert [len(receive(each).json()["data"]) for each in (single, batch)] == [1, 2048]


def test_large_jobs_together_leave_room_for_small_ones(serve, scripted, gate):
    server = serve(scripted(), *gate.flags, "--max-queued-requests", 32)
    _running = hold_engine(server, gate)
    large = enqueue(server, 20, n=128)
    assert (len(large), metric(server, "tenon_queue_depth")) == (12, 24)
    assert len(enqueue(server, 10)) == 8


def test_no_key_fills_the_queue(serve, scripted, gate):
    server = serve(scripted(), *gate.flags, "--max-queued-requests", 16, api_key="a\nb\nc")
    _running = hold_engine(server, gate, {"X-API-Key": "a"})
    admitted = [enqueue(server, 20, f"X-API-Key: {key}\r\n") for key in "abc"]
    assert [len(wires) for wires in admitted] == [12, 3, 1]
    refused = server.request("POST", CHAT, chat(), {"X-API-Key": "a"})
    error_of(refused, 429, "queue_full")


def test_no_model_fills_the_queue(serve, scripted, gate):
    server = serve(scripted(name="a"), scripted(name="b"), *gate.flags, "--max-queued-requests", 8)
    assert content_of(server.post(CHAT, chat(model="b"))) == "abc"
    _running = hold_engine(server, gate, model="a")
    admitted = [enqueue(server, count, model=model) for model, count in (("a", 10), ("b", 1))]
    assert [len(wires) for wires in admitted] == [6, 1]


def with_schema(schema):
    form = {"name": "a", "strict": True, "schema": schema}
    return chat(response_format={"type": "json_schema", "json_schema": form}, max_tokens=1)


def costly_schema():
    """A few hundred bytes, whose alternatives multiply until the compiler gives up."""
    either = [{"anyOf": [{"required": [f"a{i}"]}, {"required": [f"b{i}"]}]} for i in range(20)]
    return with_schema({"type": "object", "allOf": either})


COSTLY = {
    "schemas": (24, costly_schema),
    "middling bodies": (150, lambda: chat(messages=chat("")["messages"] * 3500)),
    "large bodies": (12, lambda: chat("x" * 4_000_000)),
}


@pytest.mark.parametrize(("count", "make"), COSTLY.values(), ids=COSTLY)
def test_small_requests_are_answered_before_costly_ones(serve, scripted, count, make):
    server = serve(scripted())
    request = post_bytes(make())
    costly = [Wire(server, request[:-1]) for _ in range(count)]
    for wire in costly:
        wire.send(request[-1:])
    wait_until(lambda: metric(server, "tenon_queue_depth") > count // 2)
    for small in (chat(), with_schema({"type": "boolean"})):
        assert server.post(CHAT, small).status == 200
    answered, _, _ = select.select([wire.socket for wire in costly], [], [], 0)
    assert len(answered) < count // 2
    for wire in costly:
        wire.close()


def test_the_costly_lanes_yield_to_the_engine(serve, scripted):
    server = serve(scripted())
    threads = [int(task.name) for task in Path(f"/proc/{server.pid}/task").iterdir()]
    usual = os.getpriority(os.PRIO_PROCESS, server.pid)
    priorities = [os.getpriority(os.PRIO_PROCESS, thread) for thread in threads]
    assert priorities.count(min(usual + 5, 19)) >= 3
