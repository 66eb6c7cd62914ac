"""Which models there are, and when they are loaded and unloaded."""

import shutil
import signal
import socket

import pytest
from support.protocol import CHAT, Wire, chat, content_of, error_of, json_log, metric, post_bytes
from support.server import Response, receive, wait_until
from support.tiny_model_folder import write_tiny_model

JSON_LOG = ["--log-format", "json"]

KEPT_FREE = 56 << 20  # Of a memory budget, for the program and for requests.


@pytest.fixture(scope="module")
def three(scripted):
    """Of one size. Each replies with its own id."""
    return [scripted(name, name=name) for name in "abc"]


@pytest.fixture(scope="module")
def model_bytes(serve_for_module, three):
    server = serve_for_module(three[0])
    return server.status()["memory"]["reserved_bytes"]


def ask(server, model):
    return content_of(server.post(CHAT, chat(model=model)))


def states(server):
    return {model["id"]: model["state"] for model in server.status()["models"]}


def requests(server):
    return [model["requests"] for model in server.status()["models"]]


def test_ids_come_from_names_paths_and_a_folder(serve, three, tmp_path):
    for place in ("owner/repo", "flat", ".hidden", "too/deep/down"):
        shutil.copytree(three[2], tmp_path / place)
    for file in ("big-00001-of-00002.gguf", "big-00002-of-00002.gguf", "notes.txt", "q/m.gguf"):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).touch()
    named = [f"{three[0]}/", f"my/b:1={three[1]}", tmp_path / "flat"]
    server = serve(*named, "--models-dir", tmp_path)

    ids = [model["id"] for model in server.get("/v1/models").json()["data"]]
    assert ids == ["a", "my/b:1", "flat", "big", "owner/repo", "q/m"]
    assert list(states(server).values()) == ["ready"] + ["unloaded"] * 5
    for path in ("owner/repo", "owner%2Frepo"):
        assert server.get(f"/v1/models/{path}").json()["id"] == "owner/repo"
    assert [ask(server, model) for model in ("a", "my/b:1", "owner/repo")] == ["a", "b", "c"]

    error_of(server.post(CHAT, chat()), 400, "invalid_value", "model")
    error_of(server.get("/v1/models/owner"), 404, "model_not_found", "model")
    for path in (three[0], ".hidden", "owner/../flat"):
        error_of(server.post(CHAT, chat(model=str(path))), 404, "model_not_found", "model")


def test_a_config_file_is_enough(serve, three, tmp_path):
    shutil.copytree(three[0], tmp_path / "here/model")
    config = tmp_path / "tenon.toml"
    config.write_text('[server]\nmodels = ["x=here/model"]\nmax_queued_requests = 7\n')
    server = serve("--config", config)
    assert (ask(server, "x"), server.status()["queue"]["limit"]) == ("a", 7)
    server = serve("--config", config, three[1], env={"TENON_MAX_QUEUED_REQUESTS": "8"})
    assert (states(server), server.status()["queue"]["limit"]) == ({"b": "ready"}, 8)


def test_what_keeps_the_server_from_starting(tenon, three, tmp_path):
    def refusal(*args, expect):
        result = tenon("serve", *args, expect=expect, env={"TENON_PORT": "0", "TENON_THREADS": "1"})
        assert result.stdout == ""
        return result.stderr

    assert "no model to serve" in refusal(expect=2)
    assert "holds no GGUF file" in refusal("--models-dir", tmp_path, expect=1)
    folder = ["--models-dir", three[0].parent]
    assert 'the nearest name is "cpu"' in refusal(*folder, "--backend", "cpuu", expect=1)
    assert "has no device 7" in refusal(*folder, "--backend", "cpu:7", expect=1)
    assert "no such file" in refusal(three[0], tmp_path / "typo.gguf", expect=1)
    assert "both be called a" in refusal(three[0], f"a={three[1]}", expect=2)
    assert "--port" in refusal(three[0], "--port", 65536, expect=2)
    assert "memory budget" in refusal(three[0], "--memory-budget", "1K", expect=1)
    (tmp_path / "empty.gguf").touch()
    assert "empty.gguf" in refusal(tmp_path / "empty.gguf", expect=1)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in refusal(three[0], "--port", taken.getsockname()[1], expect=1)


def start_unready(serve, *args):
    server = serve(*args, *JSON_LOG, wait=False)
    server.wait_until_started()
    return server


def test_it_is_ready_only_after_the_warm_up(serve, three, gate):
    gate.hold()
    server = start_unready(serve, three[0], *gate.flags)
    gate.wait_until_holding()
    assert (server.get("/health").status, states(server)) == (503, {"a": "loading"})
    early = server.send("POST", CHAT, chat())
    gate.open()
    server.wait_until_ready()
    assert (server.get("/health").status, content_of(receive(early))) == (200, "a")


def test_sigterm_gives_up_the_first_load(serve, three, gate):
    gate.hold("load")
    server = start_unready(serve, three[0], *gate.flags)
    gate.wait_until_holding("load")
    server.process.send_signal(signal.SIGTERM)
    wait_until(lambda: json_log(server, "draining"))
    gate.open()
    assert (server.process.wait(), server.process.stdout.read()) == (0, "")


def test_a_load_blocks_no_other_model_and_opens_its_stream(serve, three, gate):
    server = serve(*three, *gate.flags, "--heartbeat", 0.02)
    gate.hold("load")
    wires = [Wire(server, post_bytes(chat(x, model="b", stream=True))) for x in ("hi", "x" * 300)]
    for wire in wires:
        assert (wire.head()[0], wire.chunk()) == (200, b": keep-alive\n\n")
    assert (ask(server, "a"), states(server)["b"]) == ("a", "loading")
    gate.open()
    good, too_long = (Response(200, {}, wire.chunks().decode()).events() for wire in wires)
    assert good[1]["choices"][0]["delta"]["content"] == "b"
    assert too_long[0]["error"]["code"] == "context_length_exceeded"


def test_a_load_that_nobody_waits_for_is_given_up(serve, three, gate):
    server = serve(*three, *gate.flags, *JSON_LOG)
    gate.hold("load")
    connection = server.send("POST", CHAT, chat(model="b"))
    gate.wait_until_holding("load")
    connection.close()
    wait_until(lambda: requests(server) == [0, 0, 0])
    latecomer = server.send("POST", CHAT, chat(model="b"))
    wait_until(lambda: requests(server) == [0, 1, 0])
    gate.open()
    assert content_of(receive(latecomer)) == "b"
    assert len(json_log(server, "load_abandoned")) == 1


@pytest.mark.parametrize("work", ["load", "step"])
def test_a_failed_load_is_reported_and_tried_again(serve, three, gate, work):
    server = serve(*three, *gate.flags)
    gate.fail(work)
    response = server.post(CHAT, chat(model="b", stream=True))
    assert "the gate failed" in error_of(response, 503, "model_load_failed")
    failed = server.status()["models"][1]
    assert failed["state"] == "failed" and "the gate failed" in failed["error"]
    gate.open()
    assert ask(server, "b") == "b"
    assert server.status()["models"][1]["error"] is None


def test_an_idle_model_is_unloaded_but_never_a_busy_one(serve, three, scripted):
    server = serve(three[0], scripted(repeats=True), "--unload-after", 0.05)
    endless = Wire(server, post_bytes(chat(model="tiny", stream=True)))
    assert endless.head()[0] == 200
    for _ in range(2):
        assert ask(server, "a") == "a"
        wait_until(lambda: states(server) == {"a": "unloaded", "tiny": "ready"})
    assert metric(server, "tenon_generated_tokens_total", model="a") == 4
    endless.close()
    wait_until(lambda: server.status()["memory"]["reserved_bytes"] == 0)


def test_the_least_recently_used_model_makes_room(serve, three, model_bytes):
    server = serve(*three, "--memory-budget", KEPT_FREE + 2 * model_bytes)
    assert [ask(server, model) for model in "bac"] == list("bac")
    assert states(server) == {"a": "ready", "b": "unloaded", "c": "ready"}
    assert ask(server, "b") == "b"
    assert states(server) == {"a": "unloaded", "b": "ready", "c": "ready"}


@pytest.mark.parametrize("stays", [True, False])
def test_a_busy_model_finishes_before_it_makes_room(serve, three, gate, stays):
    models = three[:2]
    flags = [*gate.flags, *JSON_LOG]
    size = serve(models[0], *flags).status()["memory"]["reserved_bytes"]
    server = serve(*models, *flags, "--memory-budget", KEPT_FREE + size)
    gate.hold()
    first = server.send("POST", CHAT, chat(model="a"))
    gate.wait_until_holding()
    other = server.send("POST", CHAT, chat(model="b"))
    wait_until(lambda: json_log(server, "waiting_for_room"))
    later = server.send("POST", CHAT, chat(model="a"))
    wait_until(lambda: requests(server) == [2, 1])
    assert states(server) == {"a": "ready", "b": "loading"}
    if not stays:
        other.close()
        wait_until(lambda: requests(server) == [2, 0])
    gate.open()

    assert [content_of(receive(each)) for each in (first, later)] == ["a", "a"]
    assert not stays or content_of(receive(other)) == "b"
    loads = [entry["model"] for entry in json_log(server, "loaded")]
    assert loads == (["a", "b", "a"] if stays else ["a"])


def test_a_load_that_fits_does_not_wait_behind_one_that_does_not(serve, three, build_dir):
    large = write_tiny_model(build_dir, three[0].parent / "large", 64, "x", repeats=True)
    flags = [*JSON_LOG, "--context", 1 << 17]
    size = serve(large, *flags).status()["memory"]["reserved_bytes"]
    flags += ["--memory-budget", KEPT_FREE + size * 3 // 2]
    server = serve(large, f"other={large}", three[0], *flags)
    endless = Wire(server, post_bytes(chat(model="large", stream=True)))
    assert endless.head()[0] == 200
    blocked = server.send("POST", CHAT, chat(model="other", max_tokens=1))
    wait_until(lambda: json_log(server, "waiting_for_room"))
    assert ask(server, "a") == "a"
    assert states(server) == {"large": "ready", "other": "loading", "a": "ready"}
    endless.close()
    assert content_of(receive(blocked)) == "x"
