"""Times a short request's first token beside each greedy client, against one ordinary reply.

It also counts how much of their prompts 64 users reuse when they take turns on a hybrid model.
"""

import argparse
import contextlib
import http.client
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random
from socket import SHUT_RDWR
from statistics import median
from typing import Any

from support.observing import wait_until_idle
from support.server import Server

from benchmarks import greedy_clients
from benchmarks.greedy_clients import COMPLETIONS, Call, Client, Sizes
from benchmarks.machine import BUILD, cpu_field

MOST_SLOWDOWN = 5
LEAST_REUSE = 0.85
SHORT_PROMPT = 20


@contextlib.contextmanager
def keeping_busy(server: Server, model: str, client: Client, random: Random) -> Iterator[None]:
    """Each of the client's calls is sent again as soon as it has been answered."""
    is_over = threading.Event()
    connections: list[http.client.HTTPConnection] = []
    statuses: set[int] = set()

    def repeat(call: Call) -> None:
        with contextlib.suppress(OSError, http.client.HTTPException):
            while not is_over.is_set():
                salt = {"cache_salt": str(len(connections))} if "input" not in call[1] else {}
                connection = server.send("POST", call[0], call[1] | {"model": model} | salt)
                connections.append(connection)
                response = connection.getresponse()
                statuses.add(response.status)
                while not is_over.is_set() and response.read1(1 << 20):
                    pass

    threads = [threading.Thread(target=repeat, args=[call]) for call in client(random, Sizes())]
    for thread in threads:
        thread.start()
    yield
    is_over.set()
    while any(thread.is_alive() for thread in threads):
        for connection in list(connections):
            with contextlib.suppress(OSError, AttributeError):
                connection.sock.shutdown(SHUT_RDWR)
        time.sleep(0.05)
    for connection in connections:
        connection.close()
    if statuses - {200}:
        raise SystemExit(f"{client.__name__} was answered with {statuses}")
    wait_until_idle(server)


def first_token_waits(server: Server, model: str, seconds: float, random: Random) -> list[float]:
    waits = []
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        time.sleep(random.uniform(0.3, 0.9))  # So that it arrives at any point of a step.
        prompt = random.choices(range(256), k=SHORT_PROMPT)
        start = time.monotonic()
        response = server.post(COMPLETIONS, {"model": model, "prompt": prompt, "max_tokens": 1})
        waits.append(time.monotonic() - start)
        if response.status != 200:
            raise SystemExit(f"a short request got {response.status}: {response.text}")
    return waits


def reuse_of_users_in_turn(server: Server, model: str, users: int = 64, turns: int = 3) -> float:
    """Over every turn but the first. Each turn adds 24 tokens and a reply of 8 to a chat of 400."""
    random = Random(0)
    chats = [random.choices(range(256), k=400) for _ in range(users)]
    prompt_tokens = cached_tokens = 0
    for turn in range(turns):
        for chat in chats:
            chat += random.choices(range(256), k=24)
            fields: dict[str, Any] = {"max_tokens": 8, "ignore_eos": True, "return_token_ids": True}
            reply = server.post(COMPLETIONS, {"model": model, "prompt": chat, **fields}).json()
            chat += reply["choices"][0]["token_ids"]
            if turn > 0:
                prompt_tokens += reply["usage"]["prompt_tokens"]
                cached_tokens += reply["usage"]["prompt_tokens_details"]["cached_tokens"]
    return cached_tokens / prompt_tokens


def compare_waits(server: Server, model: str, seconds: float, only: list[str]) -> bool:
    random = Random(0)
    clients = [greedy_clients.ordinary_reply, *greedy_clients.GENERATING]
    medians: list[float] = []
    for client in [*clients, greedy_clients.many_embeddings]:
        if only and medians and client.__name__ not in only:
            continue
        with keeping_busy(server, model if client in clients else "embedder", client, random):
            waits = first_token_waits(server, model, seconds, random)
        medians.append(median(waits))
        print(
            f"{model:7} {client.__name__:30} median {1000 * medians[-1]:5.0f} ms,"
            f" {medians[-1] / medians[0]:4.1f} times; longest of {len(waits)}"
            f" {1000 * max(waits):5.0f} ms, {max(waits) / medians[0]:4.1f} times",
            flush=True,
        )
    return max(medians) <= MOST_SLOWDOWN * medians[0]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fairness", description=__doc__)
    parser.add_argument("dense", help="a model with a context of at least 32,768")
    parser.add_argument("hybrid", help="the same, with recurrent layers")
    parser.add_argument("embedder")
    parser.add_argument("--seconds", type=float, default=10, help="beside each client")
    parser.add_argument("--only", nargs="+", default=[], metavar="CLIENT", help="and no reuse")
    parser.add_argument("--build", type=Path, default=BUILD, metavar="DIR")
    args = parser.parse_args()
    print(cpu_field("model name"))
    models = [f"{name}={getattr(args, name)}" for name in ("dense", "hybrid", "embedder")]
    with Server(args.build, *models) as server:
        for name in ("hybrid", "embedder"):
            server.post(COMPLETIONS, {"model": name, "prompt": [0], "max_tokens": 1})  # Loads it.
        met = [compare_waits(server, name, args.seconds, args.only) for name in ("dense", "hybrid")]
        if not args.only:
            reuse = reuse_of_users_in_turn(server, "hybrid")
            print(f"hybrid  64 users in turn reuse {reuse:.1%} of their prompts")
            met.append(reuse >= LEAST_REUSE)
    if not all(met):
        raise SystemExit("a target was missed")


if __name__ == "__main__":
    main()
