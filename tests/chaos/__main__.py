"""Run sessions through faults, print what happened, and exit with 1 if a promise was broken."""

import argparse
import asyncio
import json
import logging
import shutil
import signal
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from temporalio.runtime import Runtime, TelemetryConfig

from tests.chaos import harness
from tests.chaos.checks import CHECKS, breaches
from tests.chaos.plans import KINDS


def positive(text):
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a count; give a whole number from 1 up")
    return int(text)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sessions", type=positive, default=30)
    parser.add_argument("--faults", type=positive, default=15)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS, metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--keep", action="store_true", help="keep the run's folder even if every check passes")
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("tests.chaos").setLevel(logging.INFO)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=None)))  # Or it logs each retry in an outage.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # Clean up, as for Ctrl-C.

    folder, began = Path(tempfile.mkdtemp(prefix="sojourn-chaos-")), time.monotonic()
    print(f"The database, ledgers and logs are in {folder}.", flush=True)
    size = {"sessions": options.sessions, "faults": options.faults, "kinds": options.kinds}
    evidence = asyncio.run(harness.run(folder, seed=options.seed, **size))
    (folder / "evidence.json").write_text(json.dumps(asdict(evidence), indent=1))

    for name, count in sorted(evidence.counts().items()):
        print(f"{count:6} {name}")
    print(f"{time.monotonic() - began:6.0f} seconds")
    found = breaches(evidence)
    for name in (check.__name__ for check in CHECKS):
        print(f"{'FAILED' if name in found else 'ok':>6} {name.replace('_', ' ')}", *found.get(name, ()), sep="\n\t")
    if not found and not options.keep:
        shutil.rmtree(folder)
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
