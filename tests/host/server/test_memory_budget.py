"""The server within its memory: a budget, several models, and an rlimit."""

import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import pytest
from benchmarks import greedy_clients
from benchmarks.fairness import reuse_of_users_in_turn
from benchmarks.greedy_clients import Sizes
from benchmarks.shaped_gguf import write_shaped_gguf
from benchmarks.shapes import MIXES, DeltaNet, Shape
from benchmarks.soak_budget import known_reply, peak_resident_bytes, write_models
from support.protocol import COMPLETIONS, error_of

pytestmark = pytest.mark.unsanitized  # A sanitizer's own memory would be all that shows.

MIB = 1 << 20


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Dense and hybrid, each with a 151,936 vocabulary and a 262,144 context."""
    return write_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def wide_cache(tmp_path_factory):
    """Quick, but each token takes 32 KiB of cache."""
    path = tmp_path_factory.mktemp("wide") / "wide.gguf"
    shape = Shape("qwen3", 8, 32, 32, 8, 8, 128, 512, True)
    write_shaped_gguf(shape, MIXES["Q8_0"], path, {"qwen3.context_length": 1 << 20})
    return path


@pytest.fixture
def capped(serve):
    """A server that may have so many MiB of data, and two minutes of processor time."""

    def start(mib, *args):
        limits = ["prlimit", f"--data={mib * MIB}:unlimited", "--cpu=120:unlimited"]
        return serve(*args, "--threads", 1, launcher=limits)

    return start


def complete(server, seed, tokens, **fields):
    prompt = Random(seed).choices(range(256), k=tokens)
    return server.post(COMPLETIONS, {"prompt": prompt, "max_tokens": 1, **fields})


def cached_tokens(response):
    assert response.status == 200, response.text
    return response.json()["usage"]["prompt_tokens_details"]["cached_tokens"]


@pytest.mark.parametrize("budget", [[], ["--memory-budget", "1G"]])
def test_small_models_with_long_contexts_stay_loaded_together(capped, wide_cache, budget):
    server = capped(4096, *(f"{name}={wide_cache}" for name in "abcd"), *budget)
    for name in "abcd":
        assert complete(server, 0, 5, model=name).status == 200
    status = server.status()
    assert [model["state"] for model in status["models"]] == ["ready"] * 4
    assert min(model["loaded"]["context"] for model in status["models"]) >= 4096
    assert status["memory"]["reserved_bytes"] <= status["memory"]["budget_bytes"] <= 4096 * MIB


def test_the_advice_for_a_context_over_the_budget_works(tenon, capped, wide_cache):
    budget = ["--memory-budget", "200M"]
    refusal = tenon("serve", wide_cache, *budget, "--context", 9000, "--port", 0, expect=1).stderr
    assert "lower --context" in refusal
    for flag in ("--context", "--cache-tokens"):
        server = capped(1024, wide_cache, *budget, flag, 2048)
        assert server.status()["models"][0]["loaded"]["context"] == 2048


def test_a_context_must_leave_the_program_and_requests_their_least(tenon, wide_cache):
    """Its cache, of 156 MiB, is within the budget."""
    flags = ["--memory-budget", "200M", "--context", 5000, "--port", 0]
    assert "leaves 144" in tenon("serve", wide_cache, *flags, expect=1).stderr


def test_choices_that_could_never_fit_are_not_told_to_try_again(capped, models):
    server = capped(1024, models[0], "--memory-budget", "200M", "--kv-window", 64)
    body = {"prompt": [[1] * 40_000] * 8, "n": 16, "max_tokens": 1}
    assert "--memory-budget" in error_of(server.post(COMPLETIONS, body), 413, "body_too_large")
    assert complete(server, 0, 5).status == 200


@pytest.mark.parametrize(
    "client",
    [
        greedy_clients.four_times_many_choices,
        greedy_clients.many_choices_of_a_long_prompt,
        greedy_clients.costly_pattern,
    ],
)
def test_logits_samplers_and_matchers_stay_within_the_budget(capped, models, client):
    server = capped(1024, models[0], "--memory-budget", "300M")
    alone = known_reply(server, "dense")
    with ThreadPoolExecutor(4) as pool:
        calls = client(Random(0), Sizes(reply=3))
        replies = [pool.submit(server.post, *call) for call in calls]
        assert known_reply(server, "dense") == alone
    for reply, (_, body) in zip(replies, calls, strict=True):
        choices = [each for event in reply.result().events() for each in event["choices"]]
        assert sum(choice["finish_reason"] is not None for choice in choices) == body["n"]
    assert peak_resident_bytes(server) <= 330 * MIB


@pytest.mark.parametrize("flags", [[], ["--context", 65536]])
def test_under_an_rlimit_idle_pages_are_evicted(capped, wide_cache, flags):
    """The prompts' caches come to twice the limit."""
    server = capped(256, wide_cache, *flags)
    assert [complete(server, seed, 400).status for seed in range(40)] == [200] * 40
    assert cached_tokens(complete(server, 39, 400)) == 384


def test_a_cache_that_cannot_grow_refuses_only_what_cannot_fit(capped, wide_cache):
    server = capped(4096, wide_cache)
    assert complete(server, 0, 1000).status == 200
    data_pages = int(Path(f"/proc/{server.pid}/statm").read_text().split()[5])
    limit = data_pages * resource.getpagesize() + 24 * MIB
    resource.prlimit(server.pid, resource.RLIMIT_DATA, (limit, resource.RLIM_INFINITY))
    with ThreadPoolExecutor(4) as pool:
        too_long = pool.submit(complete, server, 1, 4000)
        others = pool.map(lambda seed: complete(server, seed, 400, max_tokens=30), range(2, 8))
    assert [response.status for response in others] == [200] * 6
    assert "no memory for the cache" in error_of(too_long.result(), 429, "out_of_memory")


def test_two_long_system_prompts_in_turn_stay_cached(capped, wide_cache):
    server = capped(1024, wide_cache, "--context", 512)
    assert [cached_tokens(complete(server, seed, 481)) for seed in (1, 2, 1, 2)] == [0, 0, 480, 480]


def test_a_hybrid_remembers_64_users_in_turn(capped, tmp_path):
    shape = Shape("qwen35", 4, 32, 32, 1, 1, 256, 512, True, delta=DeltaNet(2, 64))
    write_shaped_gguf(shape, MIXES["Q8_0"], tmp_path / "hybrid.gguf")
    assert reuse_of_users_in_turn(capped(1024, tmp_path / "hybrid.gguf"), "hybrid") >= 0.85


def test_128_replies_to_a_long_prompt_compute_and_index_it_once(capped, tmp_path):
    shape = Shape("qwen3", 1, 32, 32, 1, 1, 32, 4096, True)
    write_shaped_gguf(shape, MIXES["Q8_0"], tmp_path / "m.gguf", {"qwen3.context_length": 1 << 18})
    server = capped(2048, tmp_path / "m.gguf", "--kv-window", 64)
    prompt = Random(0).choices(range(4000), k=130_000)
    body = {"prompt": prompt, "n": 128, "max_tokens": 20, "ignore_eos": True}
    with server.processor_time(10):
        assert server.post(COMPLETIONS, body).json()["usage"]["completion_tokens"] == 128 * 20
    totals = server.status()["models"][0]["totals"]
    assert totals["prompt_tokens"] - totals["cached_tokens"] <= 130_000 + 127 * 32
    assert peak_resident_bytes(server) < 200 * MIB
