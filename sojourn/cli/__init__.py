"""The `sojourn` command."""

import asyncio
import logging
import sys


def main() -> None:
    from sojourn.agent.app import App
    from sojourn.runtime.worker import run_worker

    logging.basicConfig(level=logging.INFO)
    asyncio.run(run_worker(App.load(sys.argv[2])))
