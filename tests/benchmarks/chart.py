"""Draws the speed table as an SVG: each row's ratio, with its range and its target."""

import math
from dataclasses import dataclass
from html import escape

from benchmarks.report import Results, Row
from benchmarks.table import DECODE, PREFILL, START

# The page's own background shows through, so each colour suits both white and near-black.
INK, MET, MISSED = "#777e87", "#2f81f7", "#d9610c"

LABELS, PANEL, GAP, TOP, LINE = 300, 250, 50, 50, 22
WIDTH = LABELS + 2 * (PANEL + GAP)
TICKS = (0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 12, 16)


@dataclass(frozen=True)
class Axis:
    """Logarithmic, so that twice as fast and half as fast are equally far from 1."""

    left: float
    low: float
    high: float

    def x(self, ratio: float) -> float:
        return self.left + PANEL * math.log(ratio / self.low) / math.log(self.high / self.low)


def _text(x: float, y: float, text: str, anchor: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" text-anchor="{anchor}"{style}>{escape(text)}</text>'


def _line(
    x1: float, y1: float, x2: float, y2: float, colour: str, width: float, alpha: float
) -> str:
    path = f"M{x1:.1f} {y1:.0f}L{x2:.1f} {y2:.0f}"
    return f'<path d="{path}" stroke="{colour}" stroke-width="{width}" opacity="{alpha}"/>'


def _dot_in_range(x: float, low: float, high: float, y: float, colour: str) -> str:
    dot = f'<circle cx="{x:.1f}" cy="{y:.0f}" r="4" fill="{colour}"/>'
    return _line(low, y, high, y, colour, 3, 0.55) + dot


def _target(x: float, y: float) -> str:
    return _line(x, y - 7, x, y + 7, INK, 2.5, 1)


def _marks(row: Row, axis: Axis, y: float) -> list[str]:
    ratio, colour = row.ratio, MET if row.is_met else MISSED
    style = f' fill="{colour}" font-weight="bold"'
    return [
        _line(axis.left, y, axis.left + PANEL, y, INK, 1, 0.15),
        _target(axis.x(row.target), y),
        _dot_in_range(axis.x(ratio.median), axis.x(ratio.low), axis.x(ratio.high), y, colour),
        _text(axis.left + PANEL + 6, y, f"{ratio.median:.2f}", "start", style),
    ]


def _frame(title: str, axis: Axis, bottom: float) -> list[str]:
    parts = [_text(axis.left + PANEL / 2, 12, title, "middle", ' font-weight="bold"')]
    for tick in (tick for tick in TICKS if axis.low <= tick <= axis.high):
        x = axis.x(tick)
        parts.append(_line(x, TOP - 10, x, bottom, INK, 1, 0.9 if tick == 1 else 0.25))
        parts.append(_text(x, TOP - 19, f"{tick:g}×", "middle"))
    return parts


def _legend(y: float) -> list[str]:
    return [
        _dot_in_range(LABELS + 15, LABELS, LABELS + 30, y, MET),
        _text(LABELS + 38, y, "median and range of the ratio to the faster peer", "start"),
        _target(LABELS + 365, y),
        _text(LABELS + 374, y, "target", "start"),
        _dot_in_range(LABELS + 455, LABELS + 440, LABELS + 470, y, MISSED),
        _text(LABELS + 478, y, "below the target", "start"),
    ]


def _label(rows: list[Row]) -> str:
    notes = {
        "long": ", 4,096 tokens",
        "parallel": ", 8 sequences",
        "start": ", start to first token",
    }
    title = rows[0].model + notes.get(rows[0].case, "")
    return f"{rows[0].case} against Tenon on Q4_0" if rows[0].case in ("AWQ", "GPTQ") else title


def svg(results: Results) -> str:
    """A line for each case, with prefill on the left and decode on the right."""
    rows = results.rows
    values = [value for row in rows for value in (row.ratio.low, row.ratio.high, row.target, 1)]
    low, high = min(values) / 1.08, max(values) * 1.08
    left, right = Axis(LABELS, low, high), Axis(LABELS + PANEL + GAP, low, high)
    axes = {PREFILL: left, START: left, DECODE: right}
    cases = list(dict.fromkeys(row.case for row in rows))
    bottom = TOP + LINE * len(cases) - 10

    parts = _frame("Prefill", left, bottom) + _frame("Decode", right, bottom)
    for index, case in enumerate(cases):
        y, own = TOP + LINE * index, [row for row in rows if row.case == case]
        parts.append(_text(LABELS - 10, y, _label(own), "end"))
        parts += [mark for row in own for mark in _marks(row, axes[row.part], y)]
    parts += _legend(bottom + 20)
    size = f'width="{WIDTH}" height="{bottom + 36}" viewBox="0 0 {WIDTH} {bottom + 36}"'
    style = f'font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{INK}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {style}>'
    title = f"<title>Tenon's speed over the faster peer's, on {escape(results.cpu)}</title>"
    return "\n".join([head, title, *parts, "</svg>\n"])
