"""Run one contender's worker, importing no other."""

import asyncio
import gc
import sys
from importlib import import_module

gc.set_threshold(50_000)  # As `sojourn worker` does, and for all alike.
asyncio.run(import_module(f"benchmarks.contenders.{sys.argv[1]}").serve())
