"""Sets Tenon's speed beside its peers' and the machine's ceilings, in a Markdown table.

Each case's rows are saved as it ends, in place of earlier ones, so the table can be made in parts.
"""

import argparse
import json
import sys
import time
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from benchmarks.chart import svg
from benchmarks.contestants import BenchPrograms, Contestant, LlamaCpp, Tenon
from benchmarks.machine import BUILD, CACHE, cpu_field, output_of, physical_cores
from benchmarks.report import Ceilings, Results, Row, markdown
from benchmarks.rounds import Entrant, run_rounds
from benchmarks.table import CASES, DECODE, PREFILL, START, WHEELS, Case
from benchmarks.wheel_peers import WheelPeer, wheel_peers

MIN_ROUNDS = 5


def _named_command(text: str) -> tuple[str, str]:
    name, _, command = text.partition("=")
    if not name or not command.strip() or name in (Tenon.name, LlamaCpp.name):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=COMMAND, with a name of its own")
    return name, command


def _parse_arguments() -> argparse.Namespace:
    groups = {group: [c.name for c in cases] for group, cases in groupby(CASES, lambda c: c.group)}
    listing = "; ".join(f"{group} ({', '.join(names)})" for group, names in groups.items())
    parser = argparse.ArgumentParser(prog="scripts/benchmark.sh", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"groups or cases, by default all: {listing}")
    add("--only", choices=[PREFILL, DECODE], help="time just this part")
    for program, flags in {"llama-bench": "-rtr 1", "llama-batched-bench": "-rtr"}.items():
        add(
            f"--{program}",
            action="append",
            default=[],
            type=_named_command,
            metavar="NAME=COMMAND",
            help=f"a further peer's program, with any flags, as in 'ik=bin/{program} {flags}'",
        )
    add("--wheels", type=Path, metavar="PYTHON", help="that has OpenVINO and ONNX Runtime")
    add("--layers", type=int, help="in place of each case's own")
    add("--rounds", type=int, default=MIN_ROUNDS, help=f"at least {MIN_ROUNDS}")
    add("--every-round", action="store_true", help="let no peer sit out, however far behind")
    add("--threads", type=int, default=physical_cores(), help="default: one for each core")
    add("--json", type=Path, metavar="FILE", help="default: results.json in the cache folder")
    add("--chart", type=Path, metavar="FILE", help="also draw the table as an SVG")
    add("--report", action="store_true", help="time nothing, and print all that is saved")
    add("--cache", type=Path, default=CACHE, metavar="DIR", help="keeps the generated models")
    add("--build", type=Path, default=BUILD, metavar="DIR", help="Tenon's build folder")
    args = parser.parse_args()
    if unknown := set(args.names) - {*groups, *(case.name for case in CASES)}:
        parser.error(f"no such group or case: {', '.join(sorted(unknown))}. There are: {listing}")
    if args.rounds < MIN_ROUNDS:
        parser.error(f"a median of fewer than {MIN_ROUNDS} rounds is mostly noise")
    if args.threads < 1 or (args.layers is not None and args.layers < 1):
        parser.error("--threads and --layers must be at least 1")
    args.json = args.json or args.cache / "results.json"
    return args


def _chosen_cases(args: argparse.Namespace) -> list[Case]:
    chosen = []
    for case in CASES:
        targets = {part: each for part, each in case.targets.items() if args.only in (None, part)}
        if targets and (not args.names or {case.name, case.group} & set(args.names)):
            case = replace(case, targets=targets)
            chosen.append(case.with_layers(args.layers) if args.layers else case)
    if not args.wheels and any(case.group == WHEELS for case in chosen):
        raise SystemExit(f"the group {WHEELS} needs --wheels, which scripts/benchmark.sh gives")
    if not chosen:
        raise SystemExit(f"none of those cases times {args.only}")
    return chosen


def _contestants(args: argparse.Namespace) -> list[Contestant]:
    single, batched = dict(args.llama_bench), dict(args.llama_batched_bench)
    if lone := single.keys() ^ batched.keys():  # It would be missing from some rows' ratios.
        raise SystemExit(f"{min(lone)} needs both --llama-bench and --llama-batched-bench")
    further = [BenchPrograms(name, single[name], batched[name], args.threads) for name in single]
    wheels = wheel_peers(args.wheels, args.threads) if args.wheels else []
    tenon = Tenon(args.build / "bin/tenon", args.threads)
    return [tenon, LlamaCpp(args.threads), *further, *wheels]


def _entrants(case: Case, contestants: list[Contestant], cache: Path) -> dict[str, Entrant]:
    file, tenon = case.model.written(cache), contestants[0]
    if case.baseline:
        files = {tenon.name: file, f"{tenon.name} on Q4_0": case.baseline.written(cache)}
        return {name: partial(tenon.measure, path, case.work) for name, path in files.items()}
    entrants: dict[str, Entrant] = {}
    for each in contestants:
        if not isinstance(each, WheelPeer):
            entrants[each.name] = partial(each.measure, file, case.work)
        elif case.group == WHEELS and (own := each.file_for(case.model, cache)):
            entrants[each.name] = partial(each.measure, own, case.work)
    return entrants


def _measure(case: Case, contestants: list[Contestant], args: argparse.Namespace) -> list[Row]:
    entrants = _entrants(case, contestants, args.cache)
    if START in case.targets:  # Caches the file, and Tenon's probe of its plugin.
        entrants[Tenon.name]([START])
    readings: list[Ceilings] = []

    def read_ceilings() -> None:
        roofline = output_of(args.build / "tests/bin/roofline", args.threads)
        readings.append(Ceilings(**json.loads(roofline)))

    samples = run_rounds(
        entrants,
        case.targets,
        args.rounds,
        every_round=args.every_round,
        before_round=read_ceilings,
    )
    ceilings = Ceilings.median_of(readings)
    for contestant in contestants:
        contestant.release()
    model, title = case.model.title, case.work.title
    return [
        Row(case.name, part, model, title(part), target, samples[part], case.cost(part), ceilings)
        for part, target in case.targets.items()
    ]


def _run(args: argparse.Namespace) -> Results:
    """Returns the rows that it measured."""
    cases, contestants = _chosen_cases(args), _contestants(args)
    engines = {each.name: each.description for each in contestants}
    fresh = Results(cpu_field("model name"), args.threads, engines)
    saved = Results.load(args.json) if args.json.exists() else replace(fresh)
    if (saved.cpu, saved.threads) != (fresh.cpu, fresh.threads):
        raise SystemExit(f"{args.json} is of {saved.threads} threads on {saved.cpu}: use --json")
    if saved.engines != engines:
        raise SystemExit(f"{args.json} is of other builds or peers: delete it, or use --json")
    for folder in (args.cache, args.json.parent):
        folder.mkdir(parents=True, exist_ok=True)

    for case in cases:
        print(f"{case.name}: {case.model.title}", file=sys.stderr)
        start = time.monotonic()
        for row in _measure(case, contestants, args):
            fresh.put(row)
            saved.put(row)
        saved.save(args.json)
        print(f"  saved in {args.json} after {time.monotonic() - start:.0f} s", file=sys.stderr)
    return fresh


def main() -> None:
    args = _parse_arguments()
    results = Results.load(args.json) if args.report else _run(args)
    print(markdown(results))
    if args.chart:
        args.chart.write_text(svg(results))


if __name__ == "__main__":
    main()
