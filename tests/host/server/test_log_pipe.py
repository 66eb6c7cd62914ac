"""A log that nobody reads loses lines, and holds up nothing."""

import json
import os

import pytest
from support.protocol import CHAT, chat, content_of, metric
from support.server import wait_until

DROPPED = "tenon_log_dropped_lines_total"
LARGE = chat(metadata={"note": "x" * 1_000_000})


@pytest.fixture
def pipe(tmp_path):
    """A named pipe, which is open for reading and is not read."""
    os.mkfifo(tmp_path / "log")
    with open(os.open(tmp_path / "log", os.O_RDWR), "rb") as reader:
        yield tmp_path / "log", reader


def redirected(redirection):
    return ["sh", "-c", f'exec "$@" {redirection}', "sh"]


@pytest.fixture
def clogged(pipe, serve, scripted):
    """A server that has logged ten large requests. It must exit with 0 when it is stopped."""
    flags = ["--log-prompts", "--log-format", "json"]
    server = serve(scripted(), *flags, launcher=redirected(f"2>{pipe[0]}"))
    assert [content_of(server.post(CHAT, LARGE)) for _ in range(10)] == ["abc"] * 10
    return server


def test_it_serves_and_stops_with_a_full_pipe(clogged):
    assert clogged.get("/health").status == 200
    assert metric(clogged, DROPPED) > 0
    clogged.stop()


def test_every_line_is_written_or_counted(clogged, pipe):
    written = 0
    while (entry := json.loads(pipe[1].readline()))["event"] != "log_dropped":
        written += entry["event"] == "request"
    assert entry["lines"] == metric(clogged, DROPPED) == 10 - written
    clogged.stop()
    assert [json.loads(pipe[1].readline())["event"] for _ in range(2)] == ["draining", "stopped"]


def test_it_starts_with_its_output_full(pipe, serve, scripted):
    with open(os.open(pipe[0], os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as writer:
        while writer.write(b"\n" * 4096):
            pass
    server = serve(scripted(), launcher=redirected(f">{pipe[0]}"), wait=False)
    server.wait_until_started()
    wait_until(lambda: server.get("/health").status == 200)
    assert next(line for line in pipe[1] if line.strip()).startswith(b"listening on ")
