"""Keeps the rounds' rates in a file, and turns them into medians, ratios and shares of ceilings."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from benchmarks.rounds import Samples
from benchmarks.shapes import Cost
from benchmarks.table import CASES, DECODE, PREFILL, START


@dataclass(frozen=True)
class Ceilings:
    bytes_per_s: float
    multiply_adds_per_s: float

    @staticmethod
    def median_of(readings: list["Ceilings"]) -> "Ceilings":
        return Ceilings(
            median(each.bytes_per_s for each in readings),
            median(each.multiply_adds_per_s for each in readings),
        )


@dataclass(frozen=True)
class Ratio:
    """Tenon's rate over a peer's, taken within each round."""

    median: float
    low: float
    high: float


@dataclass(frozen=True)
class Row:
    case: str
    part: str
    model: str
    test: str
    target: float
    samples: Samples
    cost: Cost | None
    ceilings: Ceilings

    @property
    def ours(self) -> list[float]:
        return next(iter(self.samples.values()))

    @property
    def peers(self) -> Samples:
        return dict(list(self.samples.items())[1:])

    @property
    def ratio(self) -> Ratio:
        """To the fastest peer: of those that ran every round, the one that gives the least."""
        ratios = [
            [mine / other for mine, other in zip(self.ours, theirs, strict=True)]
            for theirs in self.peers.values()
            if len(theirs) == len(self.ours)
        ]
        least = min(ratios, key=median)
        return Ratio(median(least), min(least), max(least))

    @property
    def is_met(self) -> bool:
        return self.ratio.median >= self.target

    @property
    def share_of_ceiling(self) -> str:
        """Of the one that Tenon is nearer to."""
        if not self.cost:
            return ""
        read = self.cost.bytes_read / self.ceilings.bytes_per_s
        multiply = self.cost.multiply_adds / self.ceilings.multiply_adds_per_s
        share = median(self.ours) * max(read, multiply)
        return f"{share:.0%} {'read' if read > multiply else 'multiply'}"


@dataclass
class Results:
    cpu: str
    threads: int
    engines: dict[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)

    @staticmethod
    def load(path: Path) -> "Results":
        try:
            record = json.loads(path.read_text())
            for row in record["rows"]:
                row["cost"] = row["cost"] and Cost(**row["cost"])
                row["ceilings"] = Ceilings(**row["ceilings"])
            return Results(**record | {"rows": [Row(**row) for row in record["rows"]]})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise SystemExit(f"cannot read results from {path}: {error}") from error

    def save(self, path: Path) -> None:
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(asdict(self), indent=1) + "\n")
        partial.replace(path)

    def put(self, row: Row) -> None:
        """In the table's order, and in place of an earlier measurement."""
        rows = {(each.case, each.part): each for each in [*self.rows, row]}
        order = [(case.name, part) for case in CASES for part in (PREFILL, DECODE, START)]
        self.rows = [rows[key] for key in order if key in rows]


def _figure(row: Row, samples: list[float]) -> str:
    rate = median(samples)
    text = f"{1 / rate:.2f} s" if row.part == START else f"{rate:.{0 if rate >= 100 else 1}f}"
    return text if len(samples) == len(row.ours) else f"({text})"


def _span(values: list[float]) -> str:
    low, high = (f"{value / 1e9:.0f}" for value in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"


def markdown(results: Results) -> str:
    rows = results.rows
    peers = list(dict.fromkeys(name for row in rows for name in row.peers))
    titles = ["Shapes", "Test", "Tenon", *peers, "Ratio (range)", "Target", "Share of ceiling"]
    lines = [f"| {' | '.join(titles)} |", "|---|---|" + "--:|" * (len(titles) - 2)]
    for previous, row in zip([None, *rows], rows, strict=False):
        ratio = row.ratio
        cells = [
            "" if previous and previous.model == row.model else row.model,
            row.test,
            _figure(row, row.ours),
            *(_figure(row, row.peers[name]) if name in row.peers else "" for name in peers),
            f"**{ratio.median:.2f}** ({ratio.low:.2f} to {ratio.high:.2f})",
            f"{row.target:g}" + ("" if row.is_met else ", missed"),
            row.share_of_ceiling,
        ]
        lines.append(f"| {' | '.join(cells)} |")
    read = _span([row.ceilings.bytes_per_s for row in rows])
    multiply = _span([row.ceilings.multiply_adds_per_s for row in rows])
    lines += [
        "",
        f"{sum(row.is_met for row in rows)} of {len(rows)} targets are met. Rates are median "
        "tokens per second; one in parentheses is of a peer that sat out the later rounds.",
        "",
        f"- {results.cpu}, {results.threads} threads",
        f"- Ceilings: {read} GB/s read, and {multiply} G int8 multiply-adds a second",
        *(f"- {name}: {description}" for name, description in results.engines.items()),
    ]
    return "\n".join(lines)
