"""Measures what the probe adds to start-up, with and without a cached pass.

Each figure is the processor time that a fresh process and its probe take to find a plugin and start
it, which a busy machine changes little. Needs the test build. Fails if a cached pass adds 20 ms or
more.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

LIMIT_MS = 20


def milliseconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (usage.ru_utime + usage.ru_stime)


def open_plugin(build: Path, plugin: str, cache: Path, *flags: str) -> float:
    before = milliseconds_of_children()
    subprocess.check_output(
        [build / "tests/bin/plugin_driver", build / "lib", "open", plugin, *flags],
        env=os.environ | {"XDG_CACHE_HOME": str(cache)},
    )
    return milliseconds_of_children() - before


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
    bare, first, cached = map(statistics.median, zip(*rounds, strict=True))
    print(f"{args.plugin}, medians of {args.repeat} processes")
    print(f"no probe      {bare:7.1f} ms")
    print(f"first probe   {first:7.1f} ms")
    print(f"cached pass   {cached:7.1f} ms, which adds {cached - bare:.1f} (limit {LIMIT_MS})")
    return 0 if cached - bare < LIMIT_MS else 1


if __name__ == "__main__":
    sys.exit(main())
