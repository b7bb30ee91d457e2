"""The requests that are open for people, the most urgent first."""

import asyncio
import base64
import time
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime
from functools import partial
from itertools import chain

from pydantic import TypeAdapter

from sojourn.core.errors import Refused
from sojourn.core.status import Pending
from sojourn.sessions import index, statuses
from sojourn.sessions.backend import Backend
from sojourn.sessions.index import OneOrMore, Page

Rule = Callable[[Pending], bool]
Rank = tuple[bool, bool, float, str, int]
"""Whether it is for others, whether its time is up, when it expires, its session, and its place in that session.

The place counts from the end, so that deciding the requests of one page does not move those of the next.
"""
Placed = tuple[int, Pending]

LISTED_AT_ONCE = 1_000
LISTING_KEPT_SECONDS = 60
_RANK = TypeAdapter(Rank)


class Inbox:
    """Temporal cannot sort by what is in a memo, so a first page lists all that wait. Later pages reuse that."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._listings: dict[frozenset[str] | None, tuple[float, list[Placed]]] = {}
        """The latest for each choice of owners, and when it was made."""

    async def everything(self, owner: OneOrMore) -> AsyncIterator[Pending]:
        ranked = [request for _, request in _ranked(await _listing(self._backend, owner), None, None)]
        for start in range(0, len(ranked), index.PAGE_SIZE):
            for request in await _as_they_stand(self._backend, ranked[start : start + index.PAGE_SIZE]):
                yield request

    async def page(
        self, owner: OneOrMore, size: int, after: str | None, first: Rule | None, only: Rule | None
    ) -> Page[Pending]:
        """A page begins after a rank, so requests that are decided meanwhile push no other out of sight."""
        try:
            last = _RANK.validate_json(base64.urlsafe_b64decode(after)) if after else None
        except ValueError:
            raise Refused("That is not a page token; pass the `next` of the page before.") from None
        listing = await self._listing_for(owner, afresh=last is None)
        rest = [each for each in _ranked(listing, first, only) if last is None or each[0] > last]
        token = base64.urlsafe_b64encode(_RANK.dump_json(rest[size - 1][0])).decode() if rest[size:] else None
        return Page(await _as_they_stand(self._backend, [request for _, request in rest[:size]]), token)

    async def _listing_for(self, owner: OneOrMore, *, afresh: bool) -> list[Placed]:
        owners = None if owner is None else frozenset([owner] if isinstance(owner, str) else owner)
        now = time.monotonic()
        self._listings = {key: kept for key, kept in self._listings.items() if now - kept[0] < LISTING_KEPT_SECONDS}
        if afresh or owners not in self._listings:
            listing = await _listing(self._backend, owners)
            self._listings[owners] = now, listing
        return self._listings[owners][1]


async def _listing(backend: Backend, owner: OneOrMore) -> list[Placed]:
    search = partial(index.search, backend, ["waiting", "paused"], None, owner, None, LISTED_AT_ONCE)
    return [
        each async for status in index.all_pages(search) for each in enumerate(status.pending, -len(status.pending))
    ]


def _ranked(listing: list[Placed], first: Rule | None, only: Rule | None) -> list[tuple[Rank, Pending]]:
    now, ranked = datetime.now(UTC), dict[Rank, Pending]()
    for place, request in listing:
        if request.kind != "event" and (only is None or only(request)):
            is_for_others, expiry = first is not None and not first(request), request.expires_at
            ranked[is_for_others, expiry <= now, expiry.timestamp(), request.session, place] = request
    return sorted(ranked.items(), key=lambda each: each[0])


async def _as_they_stand(backend: Backend, listed: list[Pending]) -> list[Pending]:
    """The index lags, holds previews, and knows nothing of decisions that wait for a worker."""

    async def of(session: str) -> list[Pending]:
        wanted = {request.id for request in listed if request.session == session}
        return await statuses.pending_now(backend, session, wanted)

    found = await asyncio.gather(*map(of, {request.session for request in listed}))
    ranks = {(request.session, request.id): rank for rank, request in enumerate(listed)}
    return sorted(chain(*found), key=lambda request: ranks[request.session, request.id])
