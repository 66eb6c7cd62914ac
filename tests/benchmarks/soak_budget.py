"""The soak's second half: greedy clients on several models that share one memory budget."""

import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from support.observing import Metrics, Token, exact_replies, wait_until_idle
from support.server import Server

from benchmarks import greedy_clients
from benchmarks.greedy_clients import COMPLETIONS, Client, Sizes
from benchmarks.shaped_gguf import write_shaped_gguf
from benchmarks.shapes import MIXES, DeltaNet, Shape

BUDGET = 500 << 20
MOST_OVER_BUDGET = 0.1
SIZES = Sizes(long_prompt=4000, reply=4)

# Thin, so that they are quick, but with a real vocabulary and caches that soon fill the budget.
MODELS = {
    "dense": Shape("qwen3", 4, 64, 128, 8, 8, 64, 151936, True),
    "hybrid": Shape("qwen35", 4, 64, 128, 2, 2, 256, 151936, True, delta=DeltaNet(4, 128)),
}


def write_models(folder: Path) -> list[Path]:
    for name, shape in MODELS.items():
        context = {f"{shape.architecture}.context_length": 262144}
        write_shaped_gguf(shape, MIXES["Q8_0"], folder / f"{name}.gguf", dict(context))
    return [folder / f"{name}.gguf" for name in MODELS]


def peak_resident_bytes(server: Server) -> int:
    """The kernel's high-water mark, which no sampling could miss."""
    status = Path(f"/proc/{server.pid}/status").read_text()
    return 1024 * int(re.findall(r"^VmHWM:\s*(\d+)", status, re.MULTILINE)[0])


def known_reply(server: Server, model: str) -> list[list[Token]]:
    fields = {"max_tokens": 12, "seed": 1, "logprobs": 2, "return_token_ids": True, "top_p": 0.9}
    return exact_replies(server.post(COMPLETIONS, {"model": model, "prompt": [7] * 80, **fields}))


def _act(server: Server, model: str, client: Client, random: Random) -> list[str]:
    """Gives each answer's status, or the code of an error that came later in its stream."""
    calls = client(random, SIZES)
    with ThreadPoolExecutor(len(calls)) as pool:
        responses = pool.map(lambda call: server.post(call[0], call[1] | {"model": model}), calls)
    late_error = re.compile(r'^data: \{"error":.*"code":"(\w+)"', re.MULTILINE)
    return [(late_error.findall(each.text) or [str(each.status)])[0] for each in responses]


def soak_under_budget(
    build: Path, folder: Path, embedder: str, seconds: float, seed: int
) -> list[str]:
    """Prints the figures, and returns the faults. Every client acts on each model at least once."""
    random = Random(seed)
    plan = [(model, client) for model in MODELS for client in greedy_clients.GENERATING]
    plan.append(("embedder", greedy_clients.many_embeddings))
    answers: Counter[str] = Counter()
    checks = changed = 0
    flags = [*write_models(folder), f"embedder={embedder}", "--memory-budget", BUDGET]
    with Server(build, *flags) as server, ThreadPoolExecutor(3) as pool:
        known = {model: known_reply(server, model) for model in MODELS}
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            turns = random.sample(plan, len(plan))
            acts = [pool.submit(_act, server, *turn, Random(random.random())) for turn in turns]
            while not all(act.done() for act in acts):
                changed += sum(known_reply(server, model) != known[model] for model in MODELS)
                checks += len(MODELS)
                time.sleep(0.5)
            answers.update(answer for act in acts for answer in act.result())
        wait_until_idle(server)
        peak, metrics, log = peak_resident_bytes(server), Metrics(server), server.log()

    print(f"greedy clients      {dict(answers)}")
    print(f"preemptions         {metrics.total('tenon_preemptions_total'):.0f}")
    print(f"known replies       {changed} of {checks} changed")
    print(f"peak resident       {peak >> 20} MiB, with a budget of {BUDGET >> 20}")
    faults = {
        "the server counted a 5xx": max(metrics.by("status", "tenon_requests_total")) >= "500",
        "a known reply changed beside the greedy clients": changed,
        "resident memory passed the budget": peak > (1 + MOST_OVER_BUDGET) * BUDGET,
        "the models evicted each other": "unloaded" in log,
        "a greedy client was never served": answers["200"] < len(plan),
    }
    return [fault for fault, is_so in faults.items() if is_so]
