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
"""How many of those may be asked for or handed over, and not yet begun."""
IDLE_SLOTS = 6
"""The SDK holds one for each of its five pollers, and one spare. Any more are of activities that wait to begin."""
RECENT_SECONDS = 0.5
RETRY_SECONDS = 0.05


class Intake(CustomSlotSupplier):
    """Leaves with Temporal the activities that a busy worker cannot begin yet.

    An activity's time-out runs from when it is handed over, but its heartbeats only from when it begins. With a fixed
    number of slots the SDK fetches enough to fill them, however slowly they begin, and the last time out. So
    beyond MIN_AHEAD, this polls for only as many as began in the last RECENT_SECONDS.
    """

    def __init__(
        self, clock: Callable[[], float] = time.monotonic, *, is_fit: Callable[[], bool] = lambda: True
    ) -> None:
        self._clock, self._is_fit = clock, is_fit
        self._lock = threading.Lock()  # The SDK calls from its own threads.
        self._held: set[SlotPermit] = set()
        self._polled: set[SlotPermit] = set()
        self._eager: set[SlotPermit] = set()
        """Both are of those that have not begun."""
        self._beginnings: deque[float] = deque(maxlen=MAX_AHEAD - MIN_AHEAD)

    async def reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit:
        while not (permit := self.for_a_poller()):  # noqa: ASYNC110
            await asyncio.sleep(RETRY_SECONDS)
        return permit

    def for_a_poller(self) -> SlotPermit | None:
        with self._lock:
            while self._beginnings and self._beginnings[0] < self._clock() - RECENT_SECONDS:
                self._beginnings.popleft()
            has_room = len(self._polled) < MIN_AHEAD + max(0, len(self._beginnings) - len(self._eager))
            return self._permit(self._polled) if has_room else None

    def try_reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit | None:
        """For an eager activity. The SDK begins those first, so none is taken while one that was polled for waits."""
        with self._lock:
            has_room = len(self._polled) <= IDLE_SLOTS and len(self._eager) < MAX_AHEAD - MIN_AHEAD
            return self._permit(self._eager) if has_room and self._is_fit() else None

    def _permit(self, kind: set[SlotPermit]) -> SlotPermit | None:
        if len(self._held) >= MAX_ACTIVITIES:
            return None
        self._held.add(permit := SlotPermit())
        kind.add(permit)
        return permit

    def mark_slot_used(self, ctx: SlotMarkUsedContext) -> None:
        with self._lock:
            self._polled.discard(ctx.permit)
            self._eager.discard(ctx.permit)
            self._beginnings.append(self._clock())

    def release_slot(self, ctx: SlotReleaseContext) -> None:
        with self._lock:
            self._polled.discard(ctx.permit)
            self._eager.discard(ctx.permit)
            self._held.discard(ctx.permit)


def tuner(is_fit: Callable[[], bool]) -> WorkerTuner:
    """A worker that is not fit takes no eager activities, or its sessions' retries would never reach another."""
    usual = FixedSizeSlotSupplier(100)  # The SDK's default.
    return WorkerTuner.create_composite(
        activity_supplier=Intake(is_fit=is_fit),
        workflow_supplier=usual,
        local_activity_supplier=usual,
        nexus_supplier=usual,
    )
