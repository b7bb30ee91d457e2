"""Running the state machine's lanes side by side with no Temporal, on a clock that moves only when it is told to."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Generator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from sojourn.core.session.actions import Condition, Lane

T = TypeVar("T")


@dataclass(frozen=True)
class Until:
    """What a lane awaits: the condition, or the time."""

    condition: Condition
    latest: datetime | None = None

    def __await__(self) -> Generator["Until", None, None]:
        yield self


class Lanes:
    """Each is a coroutine that awaits nothing but `Until` and `result`, so they run in a fixed order."""

    def __init__(self, now: datetime) -> None:
        self.time = now
        self._lanes: dict[Lane, tuple[Coroutine[Any, Any, None], Until]] = {}
        self._queued: deque[tuple[Callable[[], Awaitable[Any]], asyncio.Future[Any]]] = deque()
        self._tasks: list[asyncio.Future[Any]] = []

    def __contains__(self, lane: Lane) -> bool:
        return lane in self._lanes

    def start(self, lane: Lane, coroutine: Coroutine[Any, Any, None]) -> None:
        self._lanes[lane] = coroutine, Until(lambda: True)

    def spawn(self, work: Awaitable[T]) -> asyncio.Future[T]:
        """In the background. A lane hears of its end only through `result`."""
        self._tasks.append(task := asyncio.ensure_future(work))
        return task

    async def result(self, work: Callable[[], Awaitable[T]]) -> T:
        """For a lane: real work, during which the clock stands still. It takes its turn, so that nothing races."""
        done: asyncio.Future[T] = asyncio.Future()
        self._queued.append((work, done))
        await Until(done.done)
        return done.result()

    def advance(self, to: datetime) -> None:
        self.time = max(self.time, to)

    @property
    def next_timer(self) -> datetime | None:
        return min((until.latest for _, until in self._lanes.values() if until.latest), default=None)

    async def run(self, main: Lane, observe: Callable[[], object], when_idle: Callable[[], Awaitable[None]]) -> None:
        """Until the main lane ends. `when_idle` has to make something happen, or raise."""
        try:
            while main in self._lanes:
                observe()
                if (lane := next((lane for lane in self._lanes if self._is_ready(lane)), None)) is not None:
                    self._step(lane)
                elif self._queued:
                    work, done = self._queued.popleft()
                    done.set_result(await work())
                else:
                    await when_idle()
        except asyncio.CancelledError:
            for task in self._tasks:
                task.cancel()
            raise
        finally:
            for coroutine, _ in self._lanes.values():
                coroutine.close()
            await asyncio.gather(*self._tasks, return_exceptions=True)  # What they spend is part of the bill.

    def _is_ready(self, lane: Lane) -> bool:
        _, until = self._lanes[lane]
        return bool(until.condition()) or (until.latest is not None and until.latest <= self.time)

    def _step(self, lane: Lane) -> None:
        coroutine, _ = self._lanes[lane]
        try:
            self._lanes[lane] = coroutine, coroutine.send(None)
        except StopIteration:
            del self._lanes[lane]
