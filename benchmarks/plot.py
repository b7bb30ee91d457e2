"""The figures as one SVG: bars where contenders meet, and lines for the longest session."""

from collections.abc import Iterator, Sequence
from html import escape
from itertools import pairwise

from benchmarks.rows import NAMES, Row, number, rows_of
from benchmarks.workload import Json

COLOURS = {"sojourn": "#0b6bcb", "floor": "#9aa3ad", "bare": "#5f6b78", "peer": "#d9822b"}
COLUMNS, WIDTH, HEIGHT, MARGIN = 3, 300, 130, 16
LEFT, SPAN = 78, 140
"""Where a panel's marks begin, and how far they may reach."""
LINE_TOP, LINE_BOTTOM = 26, 86
SAMPLES_PER_POINT = 5
"""Enough to span a few windows, whose filling and compacting would otherwise be all that showed."""


def plot(results: Json) -> str:
    compared = {row.label: row for row in rows_of(results) if len(row.values) > 1}
    panels = [_bars(row) for row in compared.values()]
    if "marathon" in results:
        panels += _marathon(results["marathon"]["figures"])
    width, height = COLUMNS * WIDTH + MARGIN, -(-len(panels) // COLUMNS) * HEIGHT + MARGIN
    placed = (
        f'<g transform="translate({MARGIN + index % COLUMNS * WIDTH} {MARGIN + index // COLUMNS * HEIGHT})">'
        f"{''.join(panel)}</g>"
        for index, panel in enumerate(panels)
    )
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        'font-family="system-ui, sans-serif" font-size="12" fill="#1c2530">'
    )
    return "\n".join([opening, '<rect width="100%" height="100%" fill="#fff"/>', *placed, "</svg>\n"])


def _bars(row: Row) -> Iterator[str]:
    yield _title(row.label.replace("`", ""))
    for index, name in enumerate(name for name in NAMES if name in row.values):
        top, length = 26 + 24 * index, SPAN * row.values[name] / max(row.values.values())
        yield _text(0, top + 13, NAMES[name])
        yield f'<rect x="{LEFT}" y="{top}" width="{length:.1f}" height="17" fill="{COLOURS[name]}"/>'
        yield _text(LEFT + length + 6, top + 13, number(row.values[name]) + row.unit)


def _marathon(figures: Json) -> list[Iterator[str]]:
    steps, seconds, memory = (figures[name][::SAMPLES_PER_POINT] for name in ("step", "seconds", "rss_mb"))
    per_step = [1000 * (after - before) / steps[1] for before, after in pairwise(seconds)]
    return [
        _line(f"Time per step over {steps[-1]:,} steps", steps[1:], per_step, " ms"),
        _line(f"Worker memory over {steps[-1]:,} steps", steps, memory, " MB"),
    ]


def _line(title: str, steps: Sequence[int], values: Sequence[float], unit: str) -> Iterator[str]:
    points = " ".join(
        f"{LEFT + SPAN * step / steps[-1]:.1f},{LINE_BOTTOM - (LINE_BOTTOM - LINE_TOP) * value / max(values):.1f}"
        for step, value in zip(steps, values, strict=True)
    )
    yield _title(title)
    yield f'<path d="M{LEFT} {LINE_TOP}V{LINE_BOTTOM}h{SPAN}" fill="none" stroke="{COLOURS["floor"]}"/>'
    yield f'<polyline points="{points}" fill="none" stroke="{COLOURS["sojourn"]}" stroke-width="2"/>'
    yield _text(LEFT - 6, LINE_TOP + 6, number(max(values)) + unit, 'text-anchor="end"')
    yield _text(LEFT - 6, LINE_BOTTOM + 4, "0", 'text-anchor="end"')
    yield _text(LEFT + SPAN, LINE_BOTTOM + 15, f"step {steps[-1]:,}", 'text-anchor="end"')


def _title(words: str) -> str:
    return _text(0, 12, words, 'font-weight="600"')


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(words)}</text>'
