"""Sets the decode rate of several HTTP clients beside that of `tenon bench --parallel`.

The clients share the machine with the server, so they are one thread that only notes when bytes
arrive. All parsing waits until the replies have ended.
"""

import argparse
import json
import math
import random
import selectors
import socket
import sys
import time
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from statistics import median

from support.server import PATIENCE, Server

from benchmarks.machine import BUILD, cpu_field, output_of, physical_cores

TARGET = 0.9


@dataclass
class Stream:
    sent: float
    reads: list[tuple[float, bytes]] = field(default_factory=list)

    def token_times(self) -> list[float]:
        """When each token's event was complete."""
        times: list[float] = []
        unfinished = b""
        for arrival, data in self.reads:
            *lines, unfinished = (unfinished + data).split(b"\n")
            for event in (json.loads(line[6:]) for line in lines if line.startswith(b"data: {")):
                for choice in event.get("choices", []):
                    times += [arrival] * len(choice.get("token_ids") or [])
        return times


@dataclass(frozen=True)
class Round:
    tokens_per_s: float
    first_token_waits: list[float]
    gaps: list[float]
    client_cpu_share: float


def joint_decode_rate(replies: list[list[float]]) -> float:
    """Tokens a second while all the replies run, which is what `tenon bench` measures."""
    start, end = max(times[0] for times in replies), min(times[-1] for times in replies)
    rate = 0.0
    for times in replies:
        inside = [each for each in times if start <= each <= end]
        if not inside or inside[0] == inside[-1]:
            raise SystemExit("the replies hardly ran together: raise --generate")
        rate += sum(each > inside[0] for each in inside) / (inside[-1] - inside[0])
    return rate


def percentile(values: list[float], share: float) -> float:
    """By nearest rank, so it is a value that was measured."""
    return sorted(values)[math.ceil(share * len(values)) - 1]


def _request(prompt: int, generate: int) -> bytes:
    ids = random.choices(range(256), k=prompt)  # Any model has these, and no two prompts agree.
    fields = {"prompt": ids, "max_tokens": generate, "temperature": 0, "stream": True}
    body = json.dumps(fields | {"ignore_eos": True, "return_token_ids": True})
    header = f"Host: localhost\r\nConnection: close\r\nContent-Length: {len(body)}"
    return f"POST /v1/completions HTTP/1.1\r\n{header}\r\n\r\n{body}".encode()


def _exchange(server: Server, requests: list[bytes]) -> list[Stream]:
    streams = []
    with selectors.DefaultSelector() as selector:
        for request in requests:
            streams.append(Stream(sent=time.perf_counter()))
            connection = socket.create_connection(server.address)
            connection.sendall(request)
            selector.register(connection, selectors.EVENT_READ, (connection, streams[-1]))
        while selector.get_map():
            if not (ready := selector.select(PATIENCE)):
                raise SystemExit("the server has stopped answering")
            for key, _ in ready:
                connection, stream = key.data
                if data := connection.recv(1 << 16):
                    stream.reads.append((time.perf_counter(), data))
                else:
                    selector.unregister(connection)
                    connection.close()
    return streams


def through_http(server: Server, clients: int, prompt: int, generate: int) -> Round:
    requests = [_request(prompt, generate) for _ in range(clients)]
    wall, cpu = time.perf_counter(), time.process_time()
    streams = _exchange(server, requests)
    cpu_share = (time.process_time() - cpu) / (time.perf_counter() - wall)

    replies = [stream.token_times() for stream in streams]
    for stream, times in zip(streams, replies, strict=True):
        if len(times) != generate:
            ending = b"".join(data for _, data in stream.reads)[-500:].decode(errors="replace")
            raise SystemExit(f"a reply has {len(times)} of {generate} tokens, and ends:\n{ending}")
    return Round(
        joint_decode_rate(replies),
        [times[0] - stream.sent for stream, times in zip(streams, replies, strict=True)],
        [later - earlier for times in replies for earlier, later in pairwise(times)],
        cpu_share,
    )


def _in_process(args: argparse.Namespace) -> float:
    """Its decode starts from one token that follows the depth."""
    sizes = ["--prompt", 0, "--depth", args.prompt - 1, "--generate", args.generate]
    flags = ["--threads", args.threads, "--parallel", args.clients, "--repeat", 1, "--json"]
    output = output_of(args.build / "bin" / "tenon", "bench", args.model, *sizes, *flags)
    return float(json.loads(output)["decode_tokens_per_s"])


def _run_rounds(args: argparse.Namespace) -> tuple[list[float], list[Round]]:
    context = args.prompt + args.generate
    sizes = ["--context", context, "--cache-tokens", args.clients * (context + 256)]
    flags = ["--threads", args.threads, "--max-num-seqs", args.clients, "--request-timeout", 0]
    flags += ["--draft-tokens", 0]  # As in `tenon bench`. Drafts would guess these looping replies.
    direct, served = [], []
    with Server(args.build, args.model, *sizes, *flags) as server:
        for index in range(args.rounds):
            if index % 2 == 0:
                direct.append(_in_process(args))
            served.append(through_http(server, args.clients, args.prompt, args.generate))
            if index % 2 == 1:
                direct.append(_in_process(args))
            rates = f"bench {direct[-1]:.1f}, HTTP {served[-1].tokens_per_s:.1f}"
            print(f"round {index + 1}: {rates}", file=sys.stderr)
    return direct, served


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    add = parser.add_argument
    add("model", metavar="MODEL")
    add("--clients", type=int, default=8)
    add("--prompt", type=int, default=32, help="tokens in each prompt")
    add("--generate", type=int, default=128, help="tokens in each reply")
    add("--rounds", type=int, default=5)
    add("--threads", type=int, default=physical_cores(), help="default: one for each core")
    add("--build", type=Path, default=BUILD, metavar="DIR", help="Tenon's build folder")
    args = parser.parse_args()
    if min(args.clients, args.prompt, args.generate - 1, args.rounds, args.threads) < 1:
        parser.error("--generate must be at least 2, and the other numbers at least 1")
    return args


def main() -> None:
    args = _parse_arguments()
    direct, served = _run_rounds(args)
    ratios = [each.tokens_per_s / rate for each, rate in zip(served, direct, strict=True)]

    print(f"{cpu_field('model name')}, {args.threads} threads, {args.rounds} rounds")
    print(f"{args.model}: {args.clients} clients, {args.prompt} + {args.generate} tokens each")
    print(f"tenon bench          {median(direct):.1f} tokens/s")
    print(f"through HTTP         {median(each.tokens_per_s for each in served):.1f} tokens/s")
    print(f"ratio                {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
    for title, seconds in {
        "to the first token": [wait for each in served for wait in each.first_token_waits],
        "between tokens": [gap for each in served for gap in each.gaps],
    }.items():
        middle, tail = 1e3 * median(seconds), 1e3 * percentile(seconds, 0.99)
        print(f"{title:20} median {middle:.1f} ms, p99 {tail:.1f} ms, of {len(seconds)}")
    print(f"the clients used     {median(each.client_cpu_share for each in served):.1%} of a core")
    if median(ratios) < TARGET:
        raise SystemExit(f"the ratio is below the target of {TARGET}")


if __name__ == "__main__":
    main()
