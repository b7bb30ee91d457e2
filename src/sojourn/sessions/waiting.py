"""The sessions that may have requests, read from Temporal's index by when those expire.

The index cannot sort, but it counts fifty times as fast as it lists. So counts find where a stretch of time should end.
"""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta

from sojourn.core.status import Status
from sojourn.core.visibility import EXPIRES, VARIOUS, second
from sojourn.sessions.backend import Backend
from sojourn.sessions.index import OneOrMore, terms_for
from sojourn.sessions.statuses import status_in, with_all_requests

SECOND, NEVER = timedelta(seconds=1), datetime(9999, 1, 1, tzinfo=UTC)
LISTED_AT_ONCE = 1_000


class Waiting:
    """Times are whole seconds, and a stretch includes both of its ends."""

    def __init__(self, backend: Backend, owner: OneOrMore) -> None:
        self._backend, self._terms = backend, terms_for(backend, ["waiting", "paused"], owner=owner)

    async def all(self, *terms: str) -> list[Status]:
        if self._terms is None:
            return []
        runs = self._backend.client.list_workflows(" AND ".join((*self._terms, *terms)), page_size=LISTED_AT_ONCE)
        found = [await status_in(run) async for run in runs]
        return await asyncio.gather(*(with_all_requests(self._backend, status) for status in found))

    async def out_of_order(self, now: datetime) -> list[Status]:
        """Those with no one time in the index, and those whose time may be up."""
        name = EXPIRES.name
        return await self.all(f"({name} IS NULL OR {name} = '{VARIOUS}' OR {name} <= '{second(now)}')")

    async def between(self, start: datetime, end: datetime) -> list[Status]:
        return await self.all(_between(start, end))

    async def count(self, start: datetime, end: datetime) -> int:
        if self._terms is None:
            return 0
        return (await self._backend.client.count_workflows(" AND ".join((*self._terms, _between(start, end))))).count


async def end_of_stretch(
    count: Callable[[datetime, datetime], Awaitable[int]], start: datetime, wanted: int
) -> datetime:
    """So that it has from `wanted` sessions to twice as many, unless there are too few, or many share a second."""
    short, long = -1, (NEVER - start) // SECOND
    found = await count(start, NEVER)
    while found > 2 * wanted and long - short > 1:
        seconds = min((short + long) // 2, max(short * 8, 3_600))
        if (within := await count(start, start + seconds * SECOND)) < wanted:
            short = seconds
        else:
            long, found = seconds, within
    return start + long * SECOND


def _between(start: datetime, end: datetime) -> str:
    return f"{EXPIRES.name} BETWEEN '{second(start)}' AND '{second(end)}'"
