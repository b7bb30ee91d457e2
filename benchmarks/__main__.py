"""The command behind scripts/bench."""

import argparse
import asyncio
import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import report, results
from benchmarks.measures import MEASURES
from benchmarks.processes import ROOT, BenchError
from benchmarks.rig import rigged
from benchmarks.sizes import FULL, QUICK, Sizes

PATIENCE_MINUTES = 30
"""For one measure. Temporal would wait for ever for a worker that had crashed."""


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench", description="With no measure named, take them all and report.")
    parser.add_argument("names", nargs="*", metavar="MEASURE", help=f"{', '.join(MEASURES)}, or report")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, written to a temporary folder")
    parser.add_argument("--profile", action="store_true", help="py-spy on Sojourn's worker, to a temporary folder")
    given = parser.parse_args()
    names = given.names or [*MEASURES, "report"]
    if unknown := [name for name in names if name not in (*MEASURES, "report")]:
        parser.error(f"{unknown[0]!r} is not a measure; choose from {', '.join(MEASURES)}, or report")

    path, docs = ROOT / "benchmarks" / "results.json", ROOT / "docs"
    if given.quick or given.profile:
        scratch = Path(tempfile.mkdtemp(prefix="sojourn-figures-"))
        shutil.copy(docs / report.PAGE, scratch)
        path, docs = scratch / path.name, scratch
    for name in (name for name in MEASURES if name in names):
        asyncio.run(take(name, QUICK if given.quick else FULL, path, profile=docs / name if given.profile else None))
    if "report" in names:
        if not path.exists():
            raise BenchError("There are no figures to report; name a measure too.")
        report.publish(results.load(path), docs)
        print(f"Wrote {docs / report.PAGE} and {docs / report.IMAGE}.")


async def take(name: str, sizes: Sizes, path: Path, *, profile: Path | None) -> None:
    print(f"{name}: {MEASURES[name].__doc__}", flush=True)
    began = time.perf_counter()
    try:
        async with asyncio.timeout(60 * PATIENCE_MINUTES), rigged(profile=profile) as rig:
            figures = await MEASURES[name](rig, sizes)
    except TimeoutError:
        raise BenchError(f"{name} did not finish in {PATIENCE_MINUTES} minutes; see any errors above.") from None
    record = results.circumstances() | {"figures": figures}
    results.merge(path, name, record)
    print(f"{report.table({name: record})}\nTook {time.perf_counter() - began:.0f} s; wrote {path}.\n", flush=True)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
