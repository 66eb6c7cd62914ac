"""Keeps a server on the loopback busy with good, bad, vanishing and too many clients.

It fails unless memory stays flat, every page ends free or cached, and no answer was a 5xx. The
model is tiny, so that the server's own memory is what shows. soak_budget.py is its second half.
"""

import argparse
import re
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from statistics import median

from support.observing import Metrics, Token, exact_replies
from support.server import Server

from benchmarks import soak_traffic
from benchmarks.machine import BUILD
from benchmarks.soak_budget import soak_under_budget

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
MIB = 1 << 20
GROWTH_LIMIT = 2 * MIB  # From the second quarter of the run to the last. The first is warm-up.
MIN_SECONDS = 40
ROUND_SECONDS = 1
ROUNDS_PER_OVERLOAD = 3
SETTLING_SECONDS = 5  # Longer than any of the server's timeouts.


@dataclass
class Record:
    memory: list[int] = field(default_factory=list)
    statuses: Counter[int] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)

    def require(self, holds: object, fault: str) -> None:
        if not holds:
            self.faults.append(fault)


def memory_by_quarter(samples: list[int]) -> list[float]:
    count = len(samples)
    return [median(samples[part * count // 4 : (part + 1) * count // 4]) for part in range(4)]


def _memory(server: Server) -> int:
    """What it has written to, resident or swapped out. The pages of files come and go."""
    status = Path(f"/proc/{server.pid}/status").read_text()
    return 1024 * sum(map(int, re.findall(r"^(?:RssAnon|VmSwap):\s*(\d+)", status, re.MULTILINE)))


def _handles(server: Server) -> dict[str, int]:
    """Once its connections have had the time to close."""
    time.sleep(SETTLING_SECONDS)
    folders = {"open files": "fd", "threads": "task"}
    return {
        name: len(list(Path(f"/proc/{server.pid}/{folder}").iterdir()))
        for name, folder in folders.items()
    }


def _known_reply(server: Server) -> list[list[Token]]:
    fields = {"max_tokens": 50, "seed": 1, "logprobs": 2, "return_token_ids": True}
    return exact_replies(server.post("/v1/completions", {"prompt": "a" * 80, **fields}))


def _run_traffic(server: Server, seconds: float, seed: int, record: Record) -> None:
    random = Random(seed)
    end = time.monotonic() + seconds
    with ThreadPoolExecutor(len(soak_traffic.MIX)) as pool:

        def run_together(clients: list[soak_traffic.Client]) -> None:
            jobs = [(each, pool.submit(each, server, Random(random.random()))) for each in clients]
            for client, job in jobs:
                if error := job.exception():
                    record.faults.append(f"the client '{client.__name__}' met {error!r}")
                else:
                    record.statuses.update(job.result())

        while (start := time.monotonic()) < end and server.process.poll() is None:
            record.memory.append(_memory(server))
            run_together(random.sample(soak_traffic.MIX, len(soak_traffic.MIX)))
            turn, phase = divmod(len(record.memory), ROUNDS_PER_OVERLOAD)
            if phase == 0:
                run_together([soak_traffic.OVERLOADS[turn % len(soak_traffic.OVERLOADS)]])
            time.sleep(max(0, start + ROUND_SECONDS - time.monotonic()))


def _judge_memory(record: Record) -> None:
    quarters = memory_by_quarter(record.memory)
    growth = quarters[3] - quarters[1]
    print(f"memory by quarter   {', '.join(f'{each / MIB:.1f}' for each in quarters)} MiB")
    print(f"growth              {growth / MIB:+.2f} MiB, of at most {GROWTH_LIMIT / MIB:.0f}")
    record.require(growth <= GROWTH_LIMIT, "memory grew")


def _judge_metrics(metrics: Metrics, page_count: float, record: Record) -> None:
    counted = metrics.by("status", "tenon_requests_total")
    statuses = {int(status): int(count) for status, count in sorted(counted.items())}
    pages = {state: int(count) for state, count in metrics.by("state", "tenon_cache_pages").items()}
    preemptions = metrics.total("tenon_preemptions_total")
    print(f"requests            {sum(statuses.values())}, by status {statuses}")
    print(f"seen by clients     {dict(sorted(record.statuses.items()))}")
    print(f"generated tokens    {metrics.total('tenon_generated_tokens_total'):.0f}")
    print(f"preemptions         {preemptions:.0f}")
    print(f"pages at the end    {pages}")
    record.require(max(statuses) < 500, "the server counted a 5xx")
    record.require(pages["cached"] + pages["free"] == page_count, "a page is held or lost")
    record.require(metrics.total("tenon_queue_depth") == 0, "the queue is not empty")
    was_hard = {200, 400, 408, 429, 499} <= statuses.keys() and preemptions
    record.require(was_hard, "the traffic lacked a kind of trouble")


def soak(build: Path, seconds: float, seed: int = 0) -> list[str]:
    """Prints the figures, and returns the faults."""
    record = Record()
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "tiny"
        subprocess.run([build / "tests/bin/write_tiny_model", model, "2", ""], check=True)
        with Server(build, model, *soak_traffic.FLAGS, api_key="soak") as server:
            page_count = Metrics(server).total("tenon_cache_pages")
            reply, handles = _known_reply(server), _handles(server)

            _run_traffic(server, seconds / 2, seed, record)

            handles_now = _handles(server)
            _judge_memory(record)
            _judge_metrics(Metrics(server), page_count, record)
            print(f"handles             {handles} at first, {handles_now} at the end")
            record.require(handles_now == handles, "files or threads were left over")
            record.require(_known_reply(server) == reply, "a known reply has changed")
        record.faults += soak_under_budget(build, Path(folder), EMBEDDER, seconds / 2, seed)
    return record.faults


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help=f"at least {MIN_SECONDS}")
    parser.add_argument("--seed", type=int, default=0, help="of the traffic")
    parser.add_argument("--build", type=Path, default=BUILD, metavar="DIR")
    args = parser.parse_args()
    if args.seconds < MIN_SECONDS:
        parser.error(f"fewer than {MIN_SECONDS} seconds show nothing")
    if faults := Counter(soak(args.build, args.seconds, args.seed)):
        raise SystemExit("\n".join(f"FAILED {n} times: {fault}" for fault, n in faults.items()))
    print("passed")


if __name__ == "__main__":
    main()
