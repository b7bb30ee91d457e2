"""The requests that are open for people, the most urgent first."""

import asyncio
import base64
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import chain

from pydantic import AwareDatetime, TypeAdapter

from sojourn.core.errors import Refused
from sojourn.core.slices import sliced
from sojourn.core.status import Pending, Status
from sojourn.sessions import index, statuses
from sojourn.sessions.backend import Backend, temporal_errors
from sojourn.sessions.index import OneOrMore, Page
from sojourn.sessions.waiting import NEVER, SECOND, Waiting, end_of_stretch

Rule = Callable[[Pending], bool]
Rank = tuple[bool, bool, AwareDatetime, str, int]
"""Whether it is for others, whether its time is up, when it expires, its session, and its place in that session.

The place counts from the end, so that deciding the requests of one page does not move those of the next.
"""
Ranking = list[tuple[Rank, Pending]]

_RANK = TypeAdapter(Rank)


async def everything(backend: Backend, owner: OneOrMore) -> AsyncIterator[Pending]:
    requests = [request for _, request in ranked(await _all(Waiting(backend, owner)), datetime.now(UTC))]
    for page in sliced(requests, index.PAGE_SIZE):
        for request in await _as_they_stand(backend, page):
            yield request


async def page(
    backend: Backend, owner: OneOrMore, size: int, after: str | None, first: Rule | None, only: Rule | None
) -> Page[Pending]:
    """A page begins after a rank, so requests that are decided meanwhile push no other out of sight."""
    try:
        last = _RANK.validate_json(base64.urlsafe_b64decode(after)) if after else None
    except ValueError:
        raise Refused("That is not a page token; pass the `next` of the page before.") from None
    waiting, now, listing = Waiting(backend, owner), datetime.now(UTC), None
    rank = partial(ranked, now=now, last=last, first=first, only=only)
    with suppress(Refused), temporal_errors():  # The attribute that this needs may be missing, or of another type.
        listing = await enough_for_a_page(waiting, rank, now, last, size)
    rest = rank(await _all(waiting) if listing is None else listing)
    token = base64.urlsafe_b64encode(_RANK.dump_json(rest[size - 1][0])).decode() if rest[size:] else None
    return Page(await _as_they_stand(backend, [request for _, request in rest[:size]]), token)


async def enough_for_a_page(
    waiting: Waiting, rank: Callable[[list[Status]], Ranking], now: datetime, last: Rank | None, size: int
) -> list[Status]:
    """Ever longer stretches of time, until all that has yet to be read must come after the page."""
    now = now.replace(microsecond=0)
    for_others, is_up, expiry, *_ = last or (False, False, now)
    start = begun = now if is_up else max(now, min(expiry.replace(microsecond=0), NEVER))
    listing, wanted = await waiting.out_of_order(now), size + 1
    while start <= NEVER:
        end = await end_of_stretch(waiting.count, start, wanted)
        listing += await waiting.between(start, end)
        start, wanted = end + SECOND, wanted * 4
        if any(found[:3] < (for_others or is_up, False, start) for found, _ in rank(listing)[size:]):
            return listing
    if for_others or begun == now:
        return listing
    return listing + await waiting.between(now, begun)  # Those for others begin again from the most urgent.


def ranked(
    listing: list[Status], now: datetime, last: Rank | None = None, first: Rule | None = None, only: Rule | None = None
) -> Ranking:
    found: dict[Rank, Pending] = {}
    for status in listing:
        for place, request in enumerate(status.pending, -len(status.pending)):
            if request.kind != "event" and (only is None or only(request)):
                is_for_others, expiry = first is not None and not first(request), request.expires_at
                found[is_for_others, expiry <= now, expiry, request.session, place] = request
    return [(rank, found[rank]) for rank in sorted(found) if last is None or rank > last]


async def _all(waiting: Waiting) -> list[Status]:
    with index.unless_unregistered():
        return await waiting.all()
    return []


async def _as_they_stand(backend: Backend, listed: list[Pending]) -> list[Pending]:
    """The index lags, holds previews, and knows nothing of decisions that wait for a worker."""

    async def of(session: str) -> list[Pending]:
        wanted = {request.id for request in listed if request.session == session}
        return await statuses.pending_now(backend, session, wanted)

    found = await asyncio.gather(*map(of, {request.session for request in listed}))
    ranks = {(request.session, request.id): rank for rank, request in enumerate(listed)}
    return sorted(chain(*found), key=lambda request: ranks[request.session, request.id])
