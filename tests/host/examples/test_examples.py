"""The embedding examples, as built in the tree."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest
from support.tiny_model_folder import write_tiny_model

REPLY = "né€!"


@pytest.fixture
def model(build_dir, tmp_path):
    return write_tiny_model(build_dir, tmp_path / "model", script=REPLY)


def run_c(build_dir, *arguments):
    command = [build_dir / "examples/tenon-embed-c", *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)


def test_c_prints_a_reply(build_dir, model):
    result = run_c(build_dir, model, "hello")
    assert (result.returncode, result.stdout, result.stderr) == (0, REPLY + "\n", "")


def test_c_reads_a_config_file_and_reports_errors(build_dir, model, tmp_path):
    (tmp_path / "small.toml").write_text("context = 4\n")
    result = run_c(build_dir, model, "hello", tmp_path / "small.toml")
    assert (result.returncode, result.stdout) == (1, "")
    assert "the context holds 4" in result.stderr


@contextmanager
def serving(build_dir, model, **variables):
    """Gives a way to ask, and the server's log. The server must then stop cleanly."""
    with subprocess.Popen(
        [build_dir / "examples/tenon-embed-asio", model],
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            host, port = server.stdout.readline().removeprefix("listening on ").split(":")
            assert host == "127.0.0.1"

            def ask(message):
                with socket.create_connection((host, int(port)), timeout=120) as client:
                    client.sendall(message.encode() + b"\n")
                    return client.makefile(encoding="utf-8")

            yield ask, server.stderr
            server.send_signal(signal.SIGTERM)
            assert server.wait(timeout=120) == 0
        finally:
            server.kill()


def test_server_answers_several_clients_and_reports_errors(build_dir, model):
    with serving(build_dir, model) as (ask, _):
        replies = [ask(f"question {number}") for number in range(4)]
        with ask("long " * 100) as refusal:
            assert refusal.read().startswith("error: the prompt has 504 tokens")
        for reply in replies:
            with reply:
                assert reply.read() == REPLY + "\n"


def test_server_streams_and_cancels_when_its_client_leaves(build_dir, tmp_path):
    endless = write_tiny_model(build_dir, tmp_path / "model", script="ab", repeats=True)
    # With room for one request, the second is served only if the first has ended.
    with serving(build_dir, endless, TENON_MAX_SEQUENCES="1") as (ask, log):
        for _ in range(2):
            with ask("go on") as reply:
                assert reply.read(6) == "ababab"
            assert log.readline().startswith("cancelled after ")
