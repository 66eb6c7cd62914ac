"""By default only waiting and stalling time out. A total that the user sets is not retried."""

import anthropic
import openai
import pytest
from support.fake_hub import FakeHub, Fault
from support.protocol import CHAT, Wire, chat, content_of, error_of, metric, post_bytes
from support.server import wait_until

# Work is made to last for twice this, in steps that are each far shorter.
STALL = ["--stall-timeout", 2]


@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_that_advances_is_not_cut(serve, scripted, gate, stream):
    server = serve(scripted(repeats=True), *gate.flags, *STALL, "--draft-tokens", 0)
    gate.slow(0.04)
    response = server.post(CHAT, chat(max_tokens=100, stream=stream))
    last = response.events()[-1] if stream else response.json()
    assert last["choices"][0]["finish_reason"] == "length"


def test_a_prefill_that_advances_is_not_cut(serve, scripted, gate):
    server = serve(scripted(), *gate.flags, *STALL, env={"TENON_PROMPT_ROWS": "2"})
    gate.slow(0.04)
    assert content_of(server.post(CHAT, chat("x" * 200))) == "abc"


def test_a_download_that_advances_is_not_cut_and_one_that_stalls_is(serve, scripted, tmp_path):
    files = {file.name: file.read_bytes() for file in scripted().iterdir()}
    with FakeHub() as hub:
        hub.add("owner/slow", files)
        hub.add("owner/stuck", files | {"model.safetensors": files["model.safetensors"] + b" "})
        hub.faults["model.safetensors"] += [Fault(seconds=4), Fault(stall_after=1000)]
        env = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        server = serve(scripted(), "owner/slow", "owner/stuck", *STALL, env=env)
        assert content_of(server.post(CHAT, chat(model="owner/slow"))) == "abc"
        response = server.post(CHAT, chat(model="owner/stuck"))
        assert "--stall-timeout" in error_of(response, 408, "timeout")


def test_a_stalled_engine_times_out(serve, scripted, gate):
    server = serve(scripted(), *gate.flags, "--stall-timeout", 0.2)
    gate.hold()
    response = server.post(CHAT, chat())
    assert "--stall-timeout" in error_of(response, 408, "timeout")
    assert "X-Should-Retry" not in response.headers


def test_waiting_times_out_while_the_running_reply_goes_on(serve, scripted, gate):
    server = serve(scripted(repeats=True), *gate.flags, *STALL, "--max-num-seqs", 1)
    gate.slow(0.2)
    running = Wire(server, post_bytes(chat(stream=True, max_tokens=500)))
    assert running.head()[0] == 200
    wait_until(lambda: b'"content":"a"' in running.chunk())
    error_of(server.post(CHAT, chat()), 408, "timeout")
    gate.open()
    assert b'"finish_reason":"length"' in running.chunks()


def test_a_total_cuts_a_healthy_reply_and_real_clients_do_not_retry(serve, scripted, gate):
    server = serve(scripted(repeats=True), *gate.flags, "--request-timeout", 0.3)
    gate.slow(0.05)
    request = {"model": "tiny", "messages": chat()["messages"], "max_tokens": 200}
    with pytest.raises(openai.APIStatusError, match="--request-timeout"):
        openai.OpenAI(base_url=f"{server.url}/v1", api_key="a").chat.completions.create(**request)
    with pytest.raises(anthropic.APIStatusError, match="--request-timeout"):
        anthropic.Anthropic(base_url=server.url, api_key="a").messages.create(**request)
    assert metric(server, "tenon_requests_total", status="408") == 2
