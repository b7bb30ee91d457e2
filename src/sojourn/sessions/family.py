"""The subagents and successors below a session."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass

from sojourn.core.inputs import JournalId
from sojourn.core.status import Pending, Status
from sojourn.core.wire import Wire
from sojourn.journal.cards import Card, Cards
from sojourn.journal.counts import recounted
from sojourn.sessions.backend import Backend
from sojourn.sessions.statuses import forecast, status_of, with_all_requests


class Tree(Wire):
    status: Status
    """Its `spent` includes its finished subagents', but not its successor's."""
    relation: str | None = None
    """How it came from the session above it: delegate or handoff."""
    erased: bool = False
    """Not looked up for a session that stands alone, whose status says so."""
    children: list["Tree"] = []

    def walk(self) -> Iterator["Tree"]:
        yield self
        for child in self.children:
            yield from child.walk()


async def tree(backend: Backend, status: Status, card: Card | None = None) -> Tree:
    async def branch(child: Card) -> Tree:
        its = await recounted(backend.store, await status_of(backend, child))
        return await tree(backend, await with_all_requests(backend, its), child)

    children = await children_of(backend.cards, status.journal)
    own = card or (await backend.cards.get(status.journal) if children else None)
    return Tree(
        status=status,
        relation=card and card.relation,
        erased=bool(own and own.erased_at),
        children=await asyncio.gather(*map(branch, children)),
    )


@dataclass(frozen=True)
class Subagent:
    status: Status
    requests: list[Pending]
    """Its own, and those of the sessions below it."""


@dataclass(frozen=True)
class Subagents:
    total: int
    open: list[Subagent]
    closed: list[Status]
    """The latest few."""

    @property
    def requests(self) -> list[Pending]:
        """All that hold them up, however far down."""
        return [request for subagent in self.open for request in subagent.requests]


async def subagents(backend: Backend, journal: JournalId, closed: int = 0) -> Subagents:
    """From each one's own status, since the index lags. Of those that have closed, only that many are looked up."""

    async def look_up(card: Card) -> Subagent:
        status = await status_of(backend, card)
        if status.pending or status.unlisted:  # One of them may have a decision that waits for a worker.
            status = (await forecast(backend, status.id)).status
        below = [] if status.state == "closed" else (await subagents(backend, card.journal)).requests
        return Subagent(status, [*status.pending, *below])

    cards = [card for card in await backend.cards.started_from(journal) if card.relation == "delegate"]
    ended = [card for card in cards if card.closed_at or card.erased_at]
    wanted = [
        *ended[max(0, len(ended) - closed) :],
        *(card for card in cards if not (card.closed_at or card.erased_at)),
    ]
    found = await asyncio.gather(*map(look_up, wanted))
    return Subagents(
        total=len(cards),
        open=[each for each in found if each.status.state != "closed"],
        closed=[each.status for each in found if each.status.state == "closed"],
    )


async def children_of(cards: Cards, journal: JournalId) -> list[Card]:
    return [card for card in await cards.started_from(journal) if card.relation != "fork"]
