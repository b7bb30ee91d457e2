"""The sessions that have had one id, read as one timeline. A session that was never continued is a thread of one.

Positions run on from each journal to the next, so a reader can keep its place across a continuation.
"""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from itertools import accumulate, takewhile
from typing import Self

from sojourn.core.entries import Entry
from sojourn.core.errors import NotFound, Refused
from sojourn.core.events import Summarised
from sojourn.core.status import Status
from sojourn.journal import stored
from sojourn.journal.cards import Card
from sojourn.journal.checkpoints import end_of, reply_of
from sojourn.journal.journal import READ_AHEAD, Journal
from sojourn.sessions.backend import Backend
from sojourn.sessions.statuses import journal_of
from sojourn.sessions.timeline import Item, item_of


@dataclass(frozen=True)
class Part:
    """The journal of a session that has closed, and the positions that it takes in the thread."""

    card: Card
    journal: Journal
    positions: range


@dataclass(frozen=True)
class TimelinePage:
    items: list[Item]
    next: int | None
    """The position to go on from, unless the timeline ends here for now."""
    ahead: list[Item]
    """On the last page, what was recorded after a call that is still running."""


@dataclass(frozen=True)
class Thread:
    status: Status
    journal: Journal
    """These two are the latest session's."""
    offset: int
    """The position of that journal's first entry."""
    earlier: list[Part]

    @classmethod
    async def of(cls, backend: Backend, status: Status) -> Self:
        """It begins after the last session that was erased or is another's. Those keep their positions."""
        journal, cards = await asyncio.gather(journal_of(backend, status), backend.cards.of(status.id))
        before = list(takewhile(lambda card: card.journal != status.journal, cards))
        ends = [0, *accumulate(await asyncio.gather(*(_length(backend, card) for card in before)))]
        earlier: list[Part] = []
        for index, card in enumerate(cards[: len(before) + 1]):
            if card.erased_at or (card.agent, card.owner) != (status.agent, status.owner):
                earlier.clear()
            elif card.journal != status.journal:
                earlier.append(Part(card, backend.journal(card.journal), range(ends[index], ends[index + 1])))
        return cls(status, journal, ends[-1], earlier)

    @property
    def first(self) -> int:
        return self.earlier[0].positions.start if self.earlier else self.offset

    async def items(self, start: int = 0, stop: int | None = None) -> AsyncIterator[Item]:
        async for offset, entry in self.entries(start, stop):
            if item := item_of(entry, offset):
                yield item

    async def entries(self, start: int, stop: int | None = None) -> AsyncIterator[tuple[int, Entry]]:
        """Each with its journal's offset, up to `stop` or the first that is yet to be written."""
        for part in self.earlier:
            offset, end = part.positions.start, part.positions.stop
            wanted = range(max(start, offset) - offset, (end if stop is None else min(stop, end)) - offset)
            async for entry in part.journal.written(wanted):
                yield offset, entry
        position, count = max(0, start - self.offset), 1 if stop is None else READ_AHEAD
        while stop is None or self.offset + position < stop:
            # With no `stop`, it reads further ahead only as it finds more, so that a poll costs one read.
            end = position + count if stop is None else stop - self.offset
            async for entry in self.journal.scan(position, end):
                position += 1
                yield self.offset, entry
            if position < end:
                return
            count = min(2 * count, READ_AHEAD)

    async def page(self, start: int, size: int) -> TimelinePage:
        start = max(start, self.first)
        found = [pair async for pair in self.entries(start, start + size + 1)]
        shown = [(offset, entry) for offset, entry in found if offset + entry.position < start + size]
        items = [item for offset, entry in shown if (item := item_of(entry, offset))]
        if len(shown) < len(found) or start + size < self.offset:
            return TimelinePage(items, start + size, [])
        return TimelinePage(items, None, await self.ahead(items[-1].position + 1 if items else start, size))

    async def ahead(self, start: int, limit: int | None = None) -> list[Item]:
        """All that is written from `start` on, past any gap: a message need not wait for a slow call to be seen."""
        return [item for entry in await self.entries_ahead(start, limit) if (item := item_of(entry, self.offset))]

    async def entries_ahead(self, start: int, limit: int | None = None) -> list[Entry]:
        written = await stored.positions(self.journal, max(0, start - self.offset), limit)
        return list(filter(None, await self.journal.find_all(written)))

    async def entry(self, position: int) -> tuple[Journal, Entry]:
        part = next((part for part in self.earlier if position in part.positions), None)
        journal, offset = (part.journal, part.positions.start) if part else (self.journal, self.offset)
        if position < offset or (entry := await journal.find(position - offset)) is None:
            raise NotFound(f"Session {self.status.id} has no entry {position}; take a position from its transcript.")
        return journal, entry

    async def position_of(self, *, step: int | None = None, compaction: int | None = None) -> int:
        """Of the latest session's step or compaction with that number. Each counts from 1."""
        if step is not None and compaction is None:
            beyond = await stored.positions(self.journal, self.status.entries)  # The status may lag.
            stop = max(beyond, default=self.status.entries - 1) + 1
            return self.offset + (await reply_of(self.journal, step, stop)).position
        if step is not None or compaction is None:
            raise Refused("Give the number of a step or of a compaction, and not both.")
        number, window = self.status.compactions, self.status.window
        if self.status.state == "closed":  # If Temporal ended it, only its counts have been brought up to date.
            window = (await end_of(self.journal, self.status.entries)).origin.window
        while window and 1 <= compaction <= number:
            entry = await self.journal.read(window)
            if isinstance(entry.event, Summarised):
                if number == compaction:
                    return self.offset + window
                number -= 1
            window = entry.header.window
        raise NotFound(
            f"Session {self.status.id} has no compaction {compaction}; it has had {self.status.compactions}."
        )


async def _length(backend: Backend, card: Card) -> int:
    return max(await stored.positions(backend.journal(card.journal), card.close_entry or 0), default=-1) + 1
