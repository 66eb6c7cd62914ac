"""Turns rounds of rates into medians, ratios and shares of the ceilings."""

from dataclasses import dataclass
from statistics import median

from benchmarks.shapes import Cost


@dataclass(frozen=True)
class Ceilings:
    bytes_per_s: float
    multiply_adds_per_s: float


@dataclass(frozen=True)
class Ratio:
    """Tenon's rate over a peer's, taken within each round."""

    median: float
    low: float
    high: float


@dataclass(frozen=True)
class Result:
    file: str
    test: str
    engine: str
    tokens_per_s: float
    samples: list[float]
    tenon_ratio: Ratio | None
    share_of_read: float
    share_of_multiply_add: float


def summarize(
    file: str, test: str, rates: dict[str, list[float]], cost: Cost, ceilings: Ceilings
) -> list[Result]:
    """`rates` holds each engine's rate in each round, Tenon's first."""
    ours = next(iter(rates.values()))
    results = []
    for engine, samples in rates.items():
        ratios = [mine / theirs for mine, theirs in zip(ours, samples, strict=True)]
        ratio = None if samples is ours else Ratio(median(ratios), min(ratios), max(ratios))
        rate = median(samples)
        read = rate * cost.bytes_read / ceilings.bytes_per_s
        multiply_add = rate * cost.multiply_adds / ceilings.multiply_adds_per_s
        results.append(Result(file, test, engine, rate, samples, ratio, read, multiply_add))
    return results


def markdown(results: list[Result]) -> str:
    lines = [
        "| File | Test | Engine | Tokens/s | Tenon ÷ engine (range) | Read | Multiply-add |",
        "|---|---|---|--:|--:|--:|--:|",
    ]
    file = ""
    for result in results:
        ratio = result.tenon_ratio
        cells = [
            "" if result.file == file else result.file,
            "" if ratio else result.test,
            result.engine,
            f"{result.tokens_per_s:.1f}",
            f"{ratio.median:.2f} ({ratio.low:.2f} to {ratio.high:.2f})" if ratio else "",
            f"{result.share_of_read:.0%}",
            f"{result.share_of_multiply_add:.0%}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
        file = result.file
    return "\n".join(lines)
