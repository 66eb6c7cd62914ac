"""Measures what the probe adds to start-up, with and without a cached pass.

It times a fresh process and its probe as they find a plugin and start it. The probe runs on two
threads, so its wall time is the shorter; a busy machine changes the processor time less. Needs the
test build. Fails if a cached pass adds 20 ms of processor time or more.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

LIMIT_MS = 20


class Milliseconds(NamedTuple):
    processor: float
    wall: float


def milliseconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (usage.ru_utime + usage.ru_stime)


def open_plugin(build: Path, plugin: str, cache: Path, *flags: str) -> Milliseconds:
    before, start = milliseconds_of_children(), time.perf_counter()
    subprocess.check_output(
        [build / "tests/bin/plugin_driver", build / "lib", "open", plugin, *flags],
        env=os.environ | {"XDG_CACHE_HOME": str(cache)},
    )
    return Milliseconds(milliseconds_of_children() - before, 1000 * (time.perf_counter() - start))


def median(times: tuple[Milliseconds, ...]) -> Milliseconds:
    return Milliseconds(*map(statistics.median, zip(*times, strict=True)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plugin", nargs="?", default="cpu")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    parser.add_argument("--repeat", type=int, default=15)
    args = parser.parse_args()

    rounds = []
    for _ in range(args.repeat):
        with tempfile.TemporaryDirectory() as cache:
            where = (args.build, args.plugin, Path(cache))
            rounds.append(
                (open_plugin(*where, "--no-probe"), open_plugin(*where), open_plugin(*where))
            )
    bare, first, cached = map(median, zip(*rounds, strict=True))
    print(f"{args.plugin}, medians of {args.repeat} processes")
    for name, times in (("no probe", bare), ("first probe", first), ("cached pass", cached)):
        print(f"{name:12} {times.wall:7.1f} ms wall, {times.processor:7.1f} ms of processor time")
    added = cached.processor - bare.processor
    print(f"a cached pass adds {added:.1f} ms of processor time (limit {LIMIT_MS})")
    return 0 if added < LIMIT_MS else 1


if __name__ == "__main__":
    sys.exit(main())
