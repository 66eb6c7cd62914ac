"""The clients of the soak. Each acts once, and returns the statuses that it saw."""

import contextlib
import json
import socket
import struct
from collections.abc import Callable
from random import Random
from typing import Any

from support.server import PATIENCE, Server, receive

CONTEXT = 256
MAX_QUEUED = 16
MAX_CONNECTIONS = 64
MAX_BODY = 1 << 16

FLAGS = [
    *("--threads", 1, "--context", CONTEXT, "--cache-tokens", 2 * CONTEXT, "--max-num-seqs", 8),
    *("--max-queued-requests", MAX_QUEUED, "--max-connections", MAX_CONNECTIONS),
    *("--max-body-size", MAX_BODY, "--header-timeout", 1, "--io-timeout", 1),
]

Client = Callable[[Server, Random], list[int]]


def _generation(random: Random, **fields: Any) -> tuple[str, dict[str, Any]]:
    """Prompts often start alike, and always end apart, so the cache is both hit and churned."""
    text = random.choice("abc") * random.randrange(100) + random.randbytes(20).hex()
    body: dict[str, Any] = {"max_tokens": random.randint(1, 100), "n": random.choice([1, 1, 1, 3])}
    body |= {"stream": random.random() < 0.5, "stop": ["zz", "é"], "seed": random.getrandbits(32)}
    if random.random() < 0.5:
        scoring = random.choice([{}, {"logprobs": 2, "echo": True}])
        return "/v1/completions", {"prompt": text, **body, **scoring, **fields}
    messages = [{"role": "user", "content": text}]
    return "/v1/chat/completions", {"messages": messages, "logprobs": True, **body, **fields}


def _message(server: Server, route: str, body: Any, length: int | None = None) -> bytes:
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    header = f"Authorization: Bearer {server.api_key}\r\nContent-Length: {length or len(data)}"
    return f"POST {route} HTTP/1.1\r\nHost: localhost\r\n{header}\r\n\r\n".encode() + data


def _open(server: Server, data: bytes) -> socket.socket:
    connection = socket.create_connection(server.address, PATIENCE)
    connection.sendall(data)
    return connection


def _status_of(connection: socket.socket) -> int:
    with connection.makefile("rb") as file:
        line = file.readline()
    assert line.startswith(b"HTTP/1."), f"the answer starts with {line!r}"
    return int(line.split()[1])


def _expect(status: int, *allowed: int) -> list[int]:
    """Any request may find the server full."""
    assert status in (*allowed, 429), f"status {status} in place of {allowed}"
    return [status]


def ordinary(server: Server, random: Random) -> list[int]:
    route, body = _generation(random)
    response = server.post(route, body)
    if response.status == 200:
        parts = response.events() if body["stream"] else [response.json()]
        assert all("error" not in part for part in parts), response.text[-300:]
        ends = [choice for part in parts for choice in part["choices"] if choice["finish_reason"]]
        assert len(ends) == body["n"], response.text[-300:]
    return _expect(response.status, 200)


def watching(server: Server, random: Random) -> list[int]:
    route = random.choice(["/", "/health", "/metrics", "/status", "/v1/models"])
    return _expect(server.get(route).status, 200)


def leaving(server: Server, random: Random) -> list[int]:
    """It closes or resets: amid its request, right after it, or amid the reply."""
    message = _message(server, *_generation(random, n=16, stream=True))
    when = random.choice(["amid the request", "after the request", "amid the reply"])
    if when == "amid the request":
        message = message[: random.randrange(len(message))]
    with _open(server, message) as connection:
        if random.random() < 0.5:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if when != "amid the reply":
            return []
        statuses = _expect(_status_of(connection), 200)
        if statuses == [200]:
            connection.recv(random.randint(1, 4096))
        return statuses


def stalling(server: Server, random: Random) -> list[int]:
    message = _message(server, *_generation(random))
    with _open(server, message[: random.choice([30, -10])]) as connection:
        return _expect(_status_of(connection), 408)


def malformed(server: Server, random: Random) -> list[int]:
    route, body = _generation(random)
    valid = json.dumps(body).encode()
    junk = random.randbytes(8).hex()  # Never the same, in case the server keeps what it is told.
    wrong_value = random.choice([-1e99, junk, [[]], {junk: None}])
    field = random.choice(["n", "temperature", "max_tokens", "logit_bias", "stream"])
    status, message = random.choice(
        [
            (400, b"\x00" + random.randbytes(200) + b"\r\n\r\n"),
            (400, _message(server, route, valid[: random.randrange(1, len(valid))])),
            (400, _message(server, route, valid.replace(b"zz", b"\xff\xfe"))),
            (400, _message(server, route, b"[" * 10000)),
            (400, _message(server, route, body | {field: wrong_value})),
            (400, _message(server, "/v1/completions", {"prompt": "a" * CONTEXT})),
            (400, _message(server, "/v1/completions", {"prompt": [1 << 20]})),
            (401, _message(server, route, body).replace(b"Bearer ", b"Bearer x")),
            (404, _message(server, route, body | {"model": junk})),
            (404, _message(server, f"/{junk}", body)),
            (405, _message(server, "/v1/models", body)),
            (413, _message(server, route, body, length=MAX_BODY + 1)),
            (431, f"GET / HTTP/1.1\r\nX-Long: {junk * 3000}\r\n\r\n".encode()),
        ]
    )
    with _open(server, message) as connection:
        return _expect(_status_of(connection), status)


def too_many_requests(server: Server, random: Random) -> list[int]:
    """Each has more replies than can run, so it stays in the queue. All leave once answered."""
    fields = {"n": 64, "max_tokens": 100, "stream": True}
    with contextlib.ExitStack() as stack:
        messages = [_message(server, *_generation(random, **fields)) for _ in range(2 * MAX_QUEUED)]
        connections = [stack.enter_context(_open(server, message)) for message in messages]
        return [status for each in connections for status in _expect(_status_of(each), 200)]


def too_many_connections(server: Server, random: Random) -> list[int]:
    with contextlib.ExitStack() as stack:
        for _ in range(MAX_CONNECTIONS + random.randrange(16)):
            stack.enter_context(_open(server, b""))
        return _expect(receive(server.send("GET", "/health")).status, 200)


MIX: list[Client] = [*[ordinary] * 8, *[leaving] * 4, *[malformed] * 6, watching, stalling]
OVERLOADS: list[Client] = [too_many_requests, too_many_connections]
