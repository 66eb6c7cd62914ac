"""Sets Tenon's speed beside llama.cpp's and the machine's ceilings, in a Markdown table.

A machine's speed drifts, so the engines take turns and only ratios within a round are compared.
"""

import argparse
import json
import sys
from dataclasses import asdict, replace
from pathlib import Path

from benchmarks.contestants import Contestant, LlamaBench, LlamaCpp, Tenon, Workload
from benchmarks.machine import BUILD, CACHE, cpu_field, output_of, physical_cores
from benchmarks.report import Ceilings, Result, markdown, summarize
from benchmarks.shaped_gguf import write_shaped_gguf
from benchmarks.shapes import MIXES, SHAPES, Cost, Mix, Shape, cost

MIN_ROUNDS = 5

ROWS = {
    "prefill": Workload("prefill 512", prompt=512),
    "decode": Workload("decode", generate=64),
    "deep": Workload("decode at depth 4096", generate=32, depth=4096),
    "parallel": Workload("decode, 8 sequences", generate=32, parallel=8),
}


def _cost(shape: Shape, mix: Mix, work: Workload) -> Cost:
    rows = work.parallel * (work.prompt or 1)
    position = work.depth + work.generate / 2
    return cost(shape, mix, rows=rows, sequences=work.parallel, position=position)


def _run_rounds(
    contestants: list[Contestant], file: Path, work: Workload, rounds: int
) -> dict[str, list[float]]:
    """Each round starts with the next contestant, so that none always follows the same one."""
    rates: dict[str, list[float]] = {contestant.name: [] for contestant in contestants}
    for index in range(rounds):
        first = index % len(contestants)
        for contestant in contestants[first:] + contestants[:first]:
            if (rate := contestant.measure(file, work)) is not None:
                rates[contestant.name].append(rate)
        latest = ", ".join(f"{name} {each[-1]:.1f}" for name, each in rates.items() if each)
        print(f"{file.stem}, {work.title}, round {index + 1}: {latest}", file=sys.stderr)
    return {name: samples for name, samples in rates.items() if samples}


def _compare_on(
    name: str, mix: str, contestants: list[Contestant], ceilings: Ceilings, args: argparse.Namespace
) -> list[Result]:
    shape = replace(SHAPES[name], layers=args.layers or SHAPES[name].layers)
    file = args.cache / f"{name}-{shape.layers}-layers-{mix}.gguf"
    if not file.exists():
        print(f"writing {file}", file=sys.stderr)
        write_shaped_gguf(shape, MIXES[mix], file)
    title = f"{name} {mix}" + (f", {args.layers} layers" if args.layers else "")
    results = []
    for work in (ROWS[row] for row in args.rows):
        rates = _run_rounds(contestants, file, work, args.rounds)
        results += summarize(title, work.title, rates, _cost(shape, MIXES[mix], work), ceilings)
    return results


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark.sh", description=__doc__)
    add = parser.add_argument
    add("--shapes", nargs="+", choices=SHAPES, default=["qwen3-0.6b", "qwen3-4b"])
    add("--mixes", nargs="+", choices=MIXES, default=["Q4_K_M"])
    add("--rows", nargs="+", choices=ROWS, default=["prefill", "decode"])
    add("--layers", type=int, help="in place of the published models'")
    add("--rounds", type=int, default=MIN_ROUNDS, help=f"at least {MIN_ROUNDS}")
    add("--threads", type=int, default=physical_cores(), help="default: one for each core")
    add(
        "--llama-bench",
        action="append",
        default=[],
        metavar="PATH",
        help="a further peer; quote it with any flags of its own, as in 'llama-bench -rtr 1'",
    )
    add("--json", type=Path, metavar="FILE", help="default: results.json in the cache folder")
    add("--cache", type=Path, default=CACHE, metavar="DIR", help="keeps the generated models")
    add("--build", type=Path, default=BUILD, metavar="DIR", help="Tenon's build folder")
    args = parser.parse_args()
    if args.rounds < MIN_ROUNDS:
        parser.error(f"a median of fewer than {MIN_ROUNDS} rounds is mostly noise")
    if args.threads < 1 or (args.layers is not None and args.layers < 1):
        parser.error("--threads and --layers must be at least 1")
    return args


def main() -> None:
    args = _parse_arguments()
    args.cache.mkdir(parents=True, exist_ok=True)
    contestants: list[Contestant] = [
        Tenon(args.build / "bin" / "tenon", args.threads),
        LlamaCpp(args.threads),
    ]
    for number, command in enumerate(args.llama_bench, start=1):
        contestants.append(LlamaBench(f"llama-bench {number}", command, args.threads))
    ceilings = Ceilings(**json.loads(output_of(args.build / "tests/bin/roofline", args.threads)))

    results = []
    for name in args.shapes:
        for mix in args.mixes:
            results += _compare_on(name, mix, contestants, ceilings, args)

    cpu = cpu_field("model name")
    print(f"{cpu}, {args.threads} threads, medians of {args.rounds} rounds.")
    print(
        f"The last two columns are shares of the ceilings: {ceilings.bytes_per_s / 1e9:.1f} GB/s "
        f"read, and {ceilings.multiply_adds_per_s / 1e9:.0f} G int8 multiply-adds a second.\n"
    )
    print(markdown(results), end="\n\n")
    for contestant in contestants:
        print(f"- {contestant.name}: {contestant.description}")

    record = {
        "cpu": cpu,
        "threads": args.threads,
        "ceilings": asdict(ceilings),
        "engines": {contestant.name: contestant.description for contestant in contestants},
        "results": [asdict(result) for result in results],
    }
    path = args.json or args.cache / "results.json"
    path.write_text(json.dumps(record, indent=2) + "\n")
    print(f"wrote {path}", file=sys.stderr)


if __name__ == "__main__":
    main()
