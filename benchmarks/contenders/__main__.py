"""Run one contender's worker, importing no other."""

import asyncio
import sys
from importlib import import_module

asyncio.run(import_module(f"benchmarks.contenders.{sys.argv[1]}").serve())
