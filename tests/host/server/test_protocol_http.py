"""HTTP itself: framing, limits, the API key and CORS."""

import base64
import hashlib
import json
import re

import pytest
from support.protocol import CHAT, Wire, chat, content_of, error_of, metric, post_bytes
from support.server import wait_until

HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
APP = "https://app.example"


@pytest.fixture(scope="module")
def server(serve_for_module, scripted):
    return serve_for_module(scripted(), "--max-body-size", "64K", "--cors-origin", APP)


@pytest.fixture(scope="module")
def locked(serve_for_module, scripted):
    return serve_for_module(scripted(), "--cors-origin", APP, api_key="sesame")


def test_pipelined_requests_are_answered_in_order(server):
    wire = Wire(server, post_bytes(chat(stream=True)) + HEALTH + post_bytes(chat()))
    assert wire.response().events()[-1]["choices"][0]["finish_reason"] == "stop"
    assert wire.response().json() == {"status": "ok"}
    assert content_of(wire.response()) == "abc"


def test_a_request_sent_during_a_reply_is_kept(serve, scripted, gate):
    server = serve(scripted(), *gate.flags)
    gate.hold()
    wire = Wire(server, post_bytes(chat()))
    gate.wait_until_holding()
    wire.send(HEALTH)
    server.get("/health")
    gate.open()
    assert content_of(wire.response()) == "abc"
    assert wire.response().json() == {"status": "ok"}


def test_a_chunked_body_after_100_continue(server):
    body = json.dumps(chat()).encode()
    head = f"POST {CHAT} HTTP/1.1\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n"
    wire = Wire(server, head.encode())
    assert wire.head()[0] == 100
    for part in (body[:7], body[7:], b""):
        wire.send(b"%x\r\n%s\r\n" % (len(part), part))
    assert content_of(wire.response()) == "abc"


def test_http_1_0_gets_a_stream_without_chunks(server):
    request = post_bytes(chat(stream=True), version="1.0", headers="Connection: keep-alive\r\n")
    response = Wire(server, request).response()
    assert response.headers["Transfer-Encoding"] is None
    assert len(response.events()) == 5


def test_head_has_no_body(server):
    wire = Wire(server, b"HEAD /health HTTP/1.1\r\n\r\n" + HEALTH)
    status, headers = wire.head()
    assert (status, int(headers["Content-Length"])) == (200, len(wire.response().text))


def test_unknown_routes_and_methods(server):
    error_of(server.get("/v1/nothing"), 404, "not_found")
    error_of(server.get("/%ff%00%"), 404, "not_found")
    response = server.get(CHAT)
    error_of(response, 405, "method_not_allowed")
    assert response.headers["Allow"] == "POST"
    assert server.get("/health?probe=1").status == 200


@pytest.mark.parametrize(
    ("target", "status"),
    [
        ("/he%61lth", 200),
        ("/health?a[]=100%", 200),
        ("http://localhost:1/he%61lth?x=/y", 200),
        ("http://localhost", 200),
        ("//localhost/health", 404),
        ("*", 404),
    ],
)
def test_the_forms_of_a_target(server, target, status):
    assert Wire(server, f"GET {target} HTTP/1.1\r\n\r\n".encode()).response().status == status


POST = f"POST {CHAT} HTTP/1.1\r\n".encode()
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"
REFUSALS = {
    "garbage": (b"\x16\x03\x01 hello\r\n\r\n", 400, "invalid_http"),
    "two lengths": (POST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n", 400, "invalid_http"),
    "gzip": (POST + b"Transfer-Encoding: gzip\r\n\r\n" + HEALTH, 400, "invalid_http"),
    "bad chunk": (CHUNKED + b"zz\r\n", 400, "invalid_http"),
    "long header": (POST + b"X: " + b"x" * 40_000, 431, "header_too_large"),
    "long target": (b"GET /" + b"x" * 40_000, 431, "header_too_large"),
    "announced body": (POST + b"Content-Length: 65537\r\n\r\n", 413, "body_too_large"),
    "sent body": (post_bytes(chat("x" * 5_000_000)), 413, "body_too_large"),
    "chunked body": (CHUNKED + (b"8000\r\n" + b" " * 0x8000 + b"\r\n") * 3, 413, "body_too_large"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_bad_message_is_refused_and_its_connection_closed(server, name):
    data, status, code = REFUSALS[name]
    wire = Wire(server, data)
    error_of(wire.response(), status, code)
    wire.wait_until_closed()


def test_a_body_of_exactly_the_limit(server):
    body = json.dumps(chat()).encode().ljust(65536)
    assert content_of(server.post(CHAT, body)) == "abc"


def test_slow_senders_are_timed_out(serve, scripted):
    server = serve(scripted(), "--header-timeout", 1, "--io-timeout", 1)
    silent, idle = Wire(server), Wire(server, HEALTH)
    late = [Wire(server, POST + b"Host"), Wire(server, post_bytes(chat())[:-1])]
    assert idle.response().status == 200
    for wire in late:
        error_of(wire.response(), 408, "read_timeout")
    for wire in (silent, idle, *late):
        wire.wait_until_closed()


def test_connections_past_the_limit_are_refused(serve, scripted):
    server = serve(scripted(), "--max-connections", 2, "--io-timeout", 1000)
    wires = [Wire(server, HEALTH), Wire(server, HEALTH)]
    assert [wire.response().status for wire in wires] == [200, 200]
    response = server.get("/health")
    error_of(response, 429, "too_many_connections")
    assert response.headers["Retry-After"] == "1"
    wires.pop().close()
    wait_until(lambda: server.get("/health").status == 200)


@pytest.mark.parametrize("path", ["/v1/models", "/v1/models/tiny", "/metrics", "/status", "/x"])
def test_the_key_guards_all_but_health_and_the_page(locked, path):
    response = locked.request("GET", path, headers={})
    error_of(response, 401, "invalid_api_key")
    assert response.headers["WWW-Authenticate"] == "Bearer"
    assert locked.get(path).status != 401


@pytest.mark.parametrize(
    ("name", "value", "status"),
    [
        ("Authorization", "Bearer sesame", 200),
        ("authorization", "bearer  sesame", 200),
        ("X-API-Key", "sesame", 200),
        ("Authorization", "Bearer sesam", 401),
        ("Authorization", "Bearer sesames", 401),
        ("Authorization", "Bearer", 401),
        ("Authorization", "sesame", 401),
        ("Authorization", "Digest sesame", 401),
        ("X-API-Key", "", 401),
    ],
)
def test_ways_to_send_the_key(locked, name, value, status):
    assert locked.request("POST", CHAT, chat(), {name: value}).status == status
    assert "sesam" not in locked.log()


def test_the_key_is_checked_before_the_body_is_read(locked):
    wire = Wire(locked, POST + b"Content-Length: 1000\r\n\r\n")
    error_of(wire.response(), 401, "invalid_api_key")
    wire.wait_until_closed()
    assert metric(locked, "tenon_requests_total", route=CHAT, status="401") >= 1


def test_the_page_is_public_and_its_policy_admits_only_its_own_code(locked):
    assert locked.request("GET", "/health", headers={}).status == 200
    page = locked.request("GET", "/", headers={})
    policy = page.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';") and "unsafe" not in policy
    for tag in ("script", "style"):
        (code,) = re.findall(f"<{tag}>(.*?)</{tag}>", page.text, re.DOTALL)
        digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
        assert f"{tag}-src 'sha256-{digest}';" in policy


def test_cors_for_a_configured_origin(locked):
    asked = {"Origin": APP, "Access-Control-Request-Headers": "authorization, x-stainless-os"}
    preflight = locked.request("OPTIONS", CHAT, headers=asked)
    assert preflight.status == 204
    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization, x-stainless-os"
    refused = locked.request("POST", CHAT, chat(), {"Origin": APP})
    stream = locked.request("POST", CHAT, chat(stream=True), {"Origin": APP, "X-API-Key": "sesame"})
    assert (refused.status, stream.status) == (401, 200)
    for response in (preflight, refused, stream):
        assert response.headers["Access-Control-Allow-Origin"] == APP
        assert response.headers["Vary"] == "Origin"


@pytest.mark.parametrize("origin", ["https://other.example", APP + ".other.example", "null"])
def test_no_cors_for_other_origins(server, origin):
    for method, path, status in (("OPTIONS", CHAT, 403), ("POST", CHAT, 403), ("GET", "/", 200)):
        response = server.request(method, path, chat(), {"Origin": origin})
        assert response.status == status
        assert not [name for name in response.headers if name.startswith("Access-Control")]


@pytest.mark.parametrize(
    ("host", "status"), [("127.0.0.1:80", 200), ("localhost:80", 200), ("rebound.example:80", 403)]
)
def test_without_a_key_a_host_name_does_not_make_a_page_our_own(server, host, status):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert server.request("POST", CHAT, chat(), headers).status == status


def test_any_origin(serve, scripted):
    server = serve(scripted(), "--cors-origin", APP, "--cors-origin", "*")
    response = server.request("POST", CHAT, chat(), {"Origin": "http://any.example"})
    assert response.headers["Access-Control-Allow-Origin"] == "http://any.example"
