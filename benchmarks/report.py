"""Writing the figures into the manual, between its markers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import mean

from benchmarks.plot import plot
from benchmarks.rows import NAMES, STORES, number, rows_of
from benchmarks.workload import Json

PAGE = "benchmarks.md"
IMAGE = "images/benchmarks.svg"
BUSY_SHARE = 0.5


def publish(results: Json, docs: Path) -> None:
    (docs / IMAGE).parent.mkdir(exist_ok=True)
    (docs / IMAGE).write_text(plot(results))
    picture = f"![The table's main figures as bars, and the longest session step by step]({IMAGE})"
    parts = {
        "figures": "\n\n".join([table(results), picture, *_circumstances(results)]),
        "sizing": _markdown(("Quantity", "Figure"), sizing(results)),
    }
    (docs / PAGE).write_text(filled((docs / PAGE).read_text(), parts))


def filled(page: str, parts: dict[str, str]) -> str:
    """The page, with each part between `<!-- NAME -->` and `<!-- /NAME -->`."""
    between = re.compile(r"<!-- (\w+) -->.*?<!-- /\1 -->", re.DOTALL)
    return between.sub(lambda found: f"<!-- {found[1]} -->\n{parts[found[1]]}\n<!-- /{found[1]} -->", page)


def table(results: Json) -> str:
    return _markdown(
        ("Measure", *NAMES.values(), "Figure", "Target", "Result"),
        (
            (
                row.label,
                *(number(row.values[name]) + row.unit if name in row.values else "" for name in NAMES),
                number(row.target.figure) + row.target.unit,
                row.target.wanted,
                "met" if row.target.met else "**missed**",
            )
            for row in rows_of(results)
        ),
    )


def _circumstances(results: Json) -> Iterator[str]:
    measures = defaultdict(list)
    for name, record in results.items():
        versions = ", ".join(f"{package} {version}" for package, version in record["versions"].items())
        measures[f"on {record['date']}, on {record['hardware']}, with {versions}."].append(f"`{name}`")
    for where, names in measures.items():
        yield f"Measured {where}" if len(measures) == 1 else f"{', '.join(names)}: measured {where}"
    if "steps" in results:
        mock = mean(results["steps"]["figures"]["long"]["sojourn"]["mock_cpu_ms"])
        yield f"In Sojourn's long sessions, the mock API used {number(mock)} ms of CPU a step."


def sizing(results: Json) -> Iterator[tuple[str, str]]:
    figures = {name: record["figures"] for name, record in results.items()}
    if streams := figures.get("streams"):
        reply = f"{streams['reply_seconds']:g} s"
        for store, where in STORES.items():
            cpu_ms = streams[store]["usual"]["cpu_ms"]
            sessions = 1000 * BUSY_SHARE * streams["reply_seconds"] / cpu_ms
            yield f"Worker CPU per step, with a reply that streams for {reply}, {where}", f"{number(cpu_ms)} ms"
            yield f"Such sessions per worker at {BUSY_SHARE:.0%} CPU, {where}", f"{sessions:,.0f}"
    if waiting := figures.get("waiting"):
        for stage in (waiting["few"], waiting["many"]):
            yield f"Worker memory with {stage['sessions']:,} sessions waiting", f"{number(stage['rss_mb'])} MB"
    if history := figures.get("history"):
        quick = history["sojourn"]["actions"] / history["sojourn"]["steps"]
        yield "Temporal actions per step, with a reply that comes at once", number(quick)
    if slow := figures.get("actions"):
        yield f"The same with a reply of {slow['seconds']:g} s", number(slow["default"])
        yield "The same, with a failover of 60 s", number(slow["long_failover"])
    if store := figures.get("store"):
        for kind, count in sorted(store["requests"].items(), key=lambda item: -item[1]):
            yield f"Store {kind} per step", number(count / store["steps"])
        yield "Stored per step, with its 4 KB result", f"{number(store['bytes'] / store['steps'] / 1000)} KB"


def _markdown(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(cells)} |" for cells in (heads, *rows))
    return "\n".join([head, "|---" * len(heads) + "|", *body])
