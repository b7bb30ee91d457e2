"""How many activities a worker takes from Temporal."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable

from temporalio.worker import (
    CustomSlotSupplier,
    FixedSizeSlotSupplier,
    SlotMarkUsedContext,
    SlotPermit,
    SlotReleaseContext,
    SlotReserveContext,
    WorkerTuner,
)

MAX_ACTIVITIES = 500
"""At once. Nearly all of their time is spent waiting for the model or a tool."""
MIN_AHEAD, MAX_AHEAD = 10, 60
"""How many of those may be asked for or handed over, and not yet begun. Each of the SDK's five pollers holds one."""
RECENT_SECONDS = 0.5
RETRY_SECONDS = 0.05


class Intake(CustomSlotSupplier):
    """Leaves with Temporal the activities that a busy worker cannot begin yet.

    An activity's time-out runs from when it is handed over, but its heartbeats only from when it begins. With a fixed
    number of slots the SDK fetches enough to fill them, however slowly they begin, and the last time out. So
    beyond MIN_AHEAD, this fetches only as many as began in the last RECENT_SECONDS.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()  # The SDK calls from its own threads.
        self._held: set[SlotPermit] = set()
        self._ahead: set[SlotPermit] = set()
        self._beginnings: deque[float] = deque(maxlen=MAX_AHEAD - MIN_AHEAD)

    async def reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit:
        while not (permit := self.try_reserve_slot(ctx)):  # noqa: ASYNC110
            await asyncio.sleep(RETRY_SECONDS)
        return permit

    def try_reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit | None:
        with self._lock:
            while self._beginnings and self._beginnings[0] < self._clock() - RECENT_SECONDS:
                self._beginnings.popleft()
            if len(self._held) >= MAX_ACTIVITIES or len(self._ahead) >= MIN_AHEAD + len(self._beginnings):
                return None
            self._held.add(permit := SlotPermit())
            self._ahead.add(permit)
            return permit

    def mark_slot_used(self, ctx: SlotMarkUsedContext) -> None:
        with self._lock:
            self._ahead.discard(ctx.permit)
            self._beginnings.append(self._clock())

    def release_slot(self, ctx: SlotReleaseContext) -> None:
        with self._lock:
            self._ahead.discard(ctx.permit)
            self._held.discard(ctx.permit)


def tuner() -> WorkerTuner:
    usual = FixedSizeSlotSupplier(100)  # The SDK's default.
    return WorkerTuner.create_composite(
        activity_supplier=Intake(), workflow_supplier=usual, local_activity_supplier=usual, nexus_supplier=usual
    )
