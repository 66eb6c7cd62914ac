"""A request's life: the queue, time limits, failures, clients that leave, logs and shutdown."""

import json
import signal
import socket
import struct

import pytest
from support.protocol import (
    CHAT,
    COMPLETIONS,
    Wire,
    chat,
    content_of,
    error_of,
    json_log,
    metric,
    post_bytes,
)
from support.server import Response, receive, wait_until

# Megabytes of events, which is more than the kernel buffers for a connection.
FLOOD = chat(stream=True, n=64, max_tokens=100, logprobs=True, top_logprobs=20)


def open_stream(server, **fields):
    wire = Wire(server, post_bytes(chat(stream=True, **fields)))
    assert wire.head()[0] == 200
    return wire


def rest_of(wire):
    return Response(200, {}, wire.chunks().decode()).events()


def model_status(server):
    return server.status()["models"][0]


def wait_until_idle(server):
    wait_until(lambda: model_status(server)["requests"] == 0)
    wait_until(lambda: metric(server, "tenon_sequences") == 0)
    assert metric(server, "tenon_cache_pages", state="held") == 0


def start_held(server, gate, **fields):
    """A request that has left the queue, and whose step does not end."""
    gate.hold()
    connection = server.send("POST", CHAT, chat(**fields))
    gate.wait_until_holding()
    wait_until(lambda: metric(server, "tenon_queue_depth") == 0)
    return connection


def test_a_full_queue_refuses_and_recovers(serve, scripted, gate):
    server = serve(scripted(), *gate.flags, "--max-queued-requests", 2)
    running = start_held(server, gate)
    queued = [server.send("POST", CHAT, chat()) for _ in range(2)]
    wait_until(lambda: server.status()["queue"] == {"depth": 2, "limit": 2})
    for stream in (False, True):
        response = server.post(CHAT, chat(stream=stream))
        error_of(response, 429, "queue_full")
        assert response.headers["Retry-After"] == "1"
    assert server.get("/health").status == 200

    queued.pop().close()
    wait_until(lambda: metric(server, "tenon_queue_depth") == 1)
    queued.append(server.send("POST", CHAT, chat()))
    gate.open()
    assert [content_of(receive(each)) for each in (running, *queued)] == ["abc"] * 3


def test_the_time_limit(serve, scripted, gate):
    server = serve(scripted(repeats=True), *gate.flags, "--request-timeout", 0.2)
    gate.hold()
    error_of(server.post(CHAT, chat()), 408, "timeout")
    # On a busy machine the time can run out before the stream has begun.
    stream = wait_until(lambda: (r := server.post(CHAT, chat(stream=True))).status != 408 and r)
    assert stream.events()[-1]["error"]["code"] == "timeout"
    gate.open()
    wait_until_idle(server)


def test_a_silent_stream_gets_comments(serve, scripted, gate):
    server = serve(scripted(), *gate.flags, "--heartbeat", 0.02, "--request-timeout", 0)
    gate.hold()
    wire = open_stream(server)
    for _ in range(3):
        wait_until(lambda: wire.chunk() == b": keep-alive\n\n")
    assert server.get("/health").status == 200
    gate.open()
    assert rest_of(wire)[-1]["choices"][0]["finish_reason"] == "stop"


def test_a_failed_step_ends_its_requests_but_not_the_model(serve, scripted, gate):
    server = serve(scripted(repeats=True), *gate.flags)
    wire = open_stream(server)
    wait_until(lambda: b'"content":"c"' in wire.chunk())
    gate.fail()
    assert "the gate failed a step" in rest_of(wire)[-1]["error"]["message"]
    assert "the gate failed a step" in error_of(server.post(CHAT, chat()), 500, "internal_error")
    gate.open()
    assert content_of(server.post(CHAT, chat(max_tokens=4))) == "abca"
    assert metric(server, "tenon_requests_total", status="500") == 2


def test_nan_logits_are_an_error_of_that_request_alone(serve, scripted):
    model = scripted("abZ")
    data = bytearray((model / "model.safetensors").read_bytes())
    (length,) = struct.unpack_from("<Q", data)
    start, _ = json.loads(data[8 : 8 + length])["model.embed_tokens.weight"]["data_offsets"]
    struct.pack_into("<f", data, 8 + length + start + ord("Z") * 64 * 4, float("nan"))
    (model / "model.safetensors").write_bytes(data)

    server = serve(model)
    *chunks, last = server.post(CHAT, chat(stream=True)).events()
    assert "".join(chunk["choices"][0]["delta"]["content"] for chunk in chunks) == "abZ"
    assert "nan" in last["error"]["message"].lower()
    scoring = {"prompt": "Zx", "echo": True, "logprobs": 0, "max_tokens": 0}
    error_of(server.post(COMPLETIONS, scoring), 500, "internal_error")
    assert content_of(server.post(CHAT, chat(max_tokens=2))) == "ab"


@pytest.mark.parametrize("stream", [False, True])
def test_clients_that_leave_in_prefill_or_in_the_queue(serve, scripted, gate, stream):
    server = serve(scripted(repeats=True), *gate.flags)
    in_prefill = start_held(server, gate, content="x" * 2000, stream=stream)
    queued = Wire(server, post_bytes(chat(stream=stream)))
    wait_until(lambda: metric(server, "tenon_sequences", state="waiting") == 1)
    in_prefill.close()
    queued.socket.shutdown(socket.SHUT_WR)
    wait_until(lambda: metric(server, "tenon_requests_total", status="499") == 2)
    gate.open()
    wait_until_idle(server)
    totals = model_status(server)["totals"]
    assert (totals["prompt_tokens"], totals["generated_tokens"]) == (2004, 0)
    assert metric(server, "tenon_cache_pages", state="cached") <= 512 / 32


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_in_decode(serve, scripted, gate, stream):
    server = serve(scripted(repeats=True), *gate.flags)
    connection = server.send("POST", CHAT, chat(stream=stream))
    wait_until(lambda: metric(server, "tenon_generated_tokens_total") > 0)
    gate.hold()
    gate.wait_until_holding()
    before = metric(server, "tenon_generated_tokens_total")
    connection.close()
    wait_until(lambda: metric(server, "tenon_requests_total", status="499") == 1)
    gate.open()
    wait_until_idle(server)
    assert metric(server, "tenon_generated_tokens_total") <= before + 1


def test_prompts_that_fit_only_one_at_a_time_all_finish(serve, scripted):
    server = serve(scripted(), "--cache-tokens", 256)
    connections = [server.send("POST", CHAT, chat(letter * 200)) for letter in "wxyz"]
    assert [content_of(receive(connection)) for connection in connections] == ["abc"] * 4


def test_a_slow_reader_holds_up_nobody_and_loses_nothing(serve, scripted):
    server = serve(scripted(repeats=True), "--io-timeout", 1000)
    wire = Wire(server, post_bytes(FLOOD), receive_buffer=4096)
    wait_until(lambda: metric(server, "tenon_generated_tokens_total") == 6400)
    wait_until_idle(server)
    assert content_of(server.post(CHAT, chat(max_tokens=2))) == "ab"
    assert metric(server, "tenon_requests_total", route=CHAT) == 1
    assert len(wire.response().events()) == 64 * 102


def test_a_stalled_reader_is_dropped(serve, scripted):
    server = serve(scripted(repeats=True), "--io-timeout", 0.5)
    wire = Wire(server, post_bytes(FLOOD | {"max_tokens": None}), receive_buffer=4096)
    wait_until(lambda: metric(server, "tenon_requests_total", status="499") == 1)
    wait_until_idle(server)
    wire.close()


def test_sigterm_finishes_running_and_queued_requests(serve, scripted, gate):
    server = serve(scripted(), *gate.flags, "--drain-timeout", 1000, "--io-timeout", 1000)
    running = start_held(server, gate)
    queued = open_stream(server)
    idle = Wire(server, b"GET /health HTTP/1.1\r\n\r\n")
    assert idle.response().status == 200

    server.process.send_signal(signal.SIGTERM)
    idle.wait_until_closed()
    with pytest.raises(ConnectionRefusedError):
        server.get("/health")
    gate.open()
    response = receive(running)
    assert (content_of(response), response.headers["Connection"]) == ("abc", "close")
    assert rest_of(queued)[-1]["choices"][0]["finish_reason"] == "stop"
    assert server.process.wait() == 0


@pytest.mark.parametrize("cause", ["timeout", "second signal", "interrupt"])
def test_a_drain_can_be_cut_short(serve, scripted, gate, cause):
    patience = 0.05 if cause == "timeout" else 1000
    status = -signal.SIGINT if cause == "interrupt" else 0
    server = serve(scripted(), *gate.flags, "--drain-timeout", patience, exit_status=status)
    running = start_held(server, gate)
    stream = open_stream(server)
    server.process.send_signal(signal.SIGINT if cause == "interrupt" else signal.SIGTERM)
    if cause == "second signal":
        wait_until(lambda: "draining" in server.log())
        server.process.send_signal(signal.SIGTERM)
    error_of(receive(running), 503, "shutting_down")
    assert rest_of(stream)[-1]["error"]["code"] == "shutting_down"
    gate.open()
    assert server.process.wait() == status


def test_json_logs_have_the_request_id_and_no_text(serve, scripted):
    server = serve(scripted("QXJ"), "--log-format", "json", "--verbose")
    good = server.post(CHAT, chat("confidential"))
    own = server.request(
        "POST", CHAT, chat(tool_choice={"type": "confidential"}), {"X-Request-Id": "trace-1"}
    )
    odd = server.request("GET", '/%0a"%ff', headers={"X-Request-Id": "a b"})
    ids = [response.headers["X-Request-Id"] for response in (good, own, odd)]
    assert ids[1] == "trace-1" and ids[2].startswith("req_") and ids[0] != ids[2]

    entries = json_log(server, "request")
    assert [(e["id"], e["status"]) for e in entries] == list(zip(ids, (200, 400, 404), strict=True))
    expected = {"level": "info", "model": "tiny", "prompt_tokens": 16, "generated_tokens": 4}
    assert expected.items() <= entries[0].items()
    assert "confidential" not in server.log() and "QXJ" not in server.log()


def test_text_logs_hold_prompts_on_request(serve, scripted):
    server = serve(scripted(), "--log-prompts")
    server.get("/health")
    server.post(CHAT, json.dumps(chat("confidential"), indent=1).encode())
    (line,) = (line for line in server.log().splitlines() if " request " in line)
    assert " status=200 " in line and "confidential" in line


def test_metrics_count_what_was_served_and_not_the_warm_up(serve, scripted):
    server = serve(scripted(), "--quiet")
    assert 'tenon_time_to_first_token_seconds_count{model="tiny"} 0' in server.get("/metrics").text
    for _ in range(2):
        server.post(CHAT, chat("x" * 40))
    assert metric(server, "tenon_prompt_tokens_total", model="tiny") == 88
    assert metric(server, "tenon_cached_tokens_total") == 32
    assert metric(server, "tenon_generated_tokens_total") == 8
    assert metric(server, "tenon_time_to_first_token_seconds_count") == 2
    assert metric(server, "tenon_decode_tokens_per_second_count") == 2
    assert all(
        metric(server, "tenon_memory_bytes", kind=k) for k in ("weights", "cache", "scratch")
    )
    assert all(value > 0 for value in model_status(server)["speed"].values())
    assert server.log() == ""
