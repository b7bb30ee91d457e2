"""The faults: rounds that each start some jobs and strike once."""

import asyncio
import logging
import time
from contextlib import suppress
from itertools import islice

from tests.chaos.plans import dealt
from tests.chaos.provider import BREAKAGES

logger = logging.getLogger(__name__)

FAULTS = ("worker",) * 5 + ("freeze",) * 3 + ("temporal",) + ("store",) * 3 + ("serve", "mcp") * 2 + ("streams",) * 4
LEAD_SECONDS = (1.5, 3)
"""From the start of a round to its fault. One fault is not over before the next."""
FREEZE_SECONDS = (9, 13)
"""Longer than the heartbeat time-out, so that the worker thaws after it has been given up for dead."""
OUTAGE_SECONDS = (1, 3)
BROKEN_REPLIES = 3
MOST_OPEN = 40
BACKLOG_SECONDS = 20
"""How long a round waits for the backlog to shrink, lest on a slow machine faults land on work that only queues."""
CALM_SECONDS = 240
"""How long jobs have to end after the last fault."""


class Storm:
    def __init__(self, cluster, provider, runs, rng):
        self._cluster, self._provider, self._runs, self._rng = cluster, provider, runs, rng
        self._freezes = []
        self.struck = []

    async def blow(self, see_through, plans, faults):
        async with asyncio.TaskGroup() as tasks:
            jobs = []
            for number, kind in enumerate(islice(dealt(FAULTS, self._rng), faults)):
                await _backlog_cleared(jobs)
                due = plans[len(jobs) : -(-len(plans) * (number + 1) // faults)]
                jobs += [tasks.create_task(see_through(plan)) for plan in due]
                await asyncio.sleep(self._rng.uniform(*LEAD_SECONDS))
                still_open = sum(not job.done() for job in jobs)
                logger.info("Fault %d of %d: %s, with %d jobs open.", number + 1, faults, kind, still_open)
                self.struck.append({"kind": kind, "at": time.time(), "open": still_open})
                await self._strike(kind)
            await asyncio.wait([*jobs, *self._freezes], timeout=CALM_SECONDS)
            for job in jobs:
                job.cancel()

    async def _strike(self, kind):
        rng, cluster = self._rng, self._cluster
        match kind:
            case "worker":
                (await self._busiest()).kill()
            case "freeze":
                self._freezes.append(asyncio.create_task((await self._busiest()).freeze(rng.uniform(*FREEZE_SECONDS))))
            case "temporal":
                await cluster.temporal.kill()
                await asyncio.sleep(rng.uniform(*OUTAGE_SECONDS))
                await cluster.temporal.start()
            case "store" | "serve" | "mcp":
                rng.choice(await cluster.awake(kind)).kill(rng.uniform(*OUTAGE_SECONDS))
            case "streams":
                self._provider.due.extend(rng.choices(BREAKAGES, k=BROKEN_REPLIES))

    async def _busiest(self):
        """The worker that ran a tool most lately, as the likeliest to have work in hand."""
        workers = await self._cluster.awake("worker")
        latest = {run["pid"]: run["at"] for run in self._runs.lines()}
        return max(workers, key=lambda worker: latest.get(worker.process.pid, 0))


async def _backlog_cleared(jobs):
    with suppress(TimeoutError):
        async with asyncio.timeout(BACKLOG_SECONDS):
            while len(still_open := [job for job in jobs if not job.done()]) > MOST_OPEN:
                await asyncio.wait(still_open, return_when=asyncio.FIRST_COMPLETED)
