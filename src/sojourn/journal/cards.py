"""The catalogue: a card for each session, which outlives both its Temporal history and its erasure."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from datetime import datetime
from typing import Self

from pydantic import Field

from sojourn.core.audit import Anchor
from sojourn.core.entries import Unreadable
from sojourn.core.events import Started
from sojourn.core.inputs import JournalId
from sojourn.core.limits import Spend
from sojourn.core.status import Status
from sojourn.core.wire import Wire
from sojourn.journal.documents import parse_document, read_document
from sojourn.store import Store, segment

PAGE = 200
UNORDERED_CARDS = 2
"""So few of one id are read sooner than their order is."""
LATE_WRITE_SECONDS = 1
"""An erasure deletes once more this long after its tombstone, so only a slower activity can write behind it."""


class Counts(Wire):
    """The counts in a session's last status."""

    turns: int
    steps: int
    compactions: int
    spent: Spend


class Card(Wire):
    journal: JournalId
    agent: str
    owner: str | None = None
    started_at: datetime
    relation: str | None = None
    """How it came from `source`: fork, delegate or handoff."""
    source: JournalId | None = None
    batch: str | None = None
    """The one that started it."""
    task_queue: str | None = None
    closed_at: datetime | None = None
    stop_reason: str | None = None
    close_entry: int | None = None
    ended_at: datetime | None = None
    """When Temporal ended it, in place of a close."""
    erased_at: datetime | None = None
    erased_by: str | None = None
    erasing: bool | None = None
    """Set until the erasure has finished. The owner stays on the card that long, so that it can be found again."""
    anchor: Anchor | None = None
    """The audit chain's last value, once Temporal's copy has been erased."""
    counts: Counts | None = Field(default=None, alias="tally")
    """Kept once it has been erased, or ended by Temporal."""

    @classmethod
    def of(cls, journal: JournalId, started: Started, at: datetime) -> Self:
        """As far as its first entry tells."""
        card = cls(journal=journal, agent=started.agent, owner=started.opening.brief.boundary.owner, started_at=at)
        if started.origin:
            card.relation, card.source = started.origin.kind, started.origin.journal
        return card

    @property
    def entries(self) -> int:
        """How many its journal is known to have."""
        return 0 if self.close_entry is None else self.close_entry + 1

    @property
    def erased(self) -> bool:
        return self.erased_at is not None and not self.erasing

    @property
    def closed_without_entry(self) -> bool:
        """Whether it closed while its journal could not be written. Its temporary blobs were deleted all the same."""
        return self.closed_at is not None and self.close_entry is None

    def closed_after(self, position: int) -> bool:
        """A message that comes just in time carries a session on past its close entry."""
        return self.closed_at is not None and (self.close_entry is None or self.close_entry > position)

    def as_status(self, detail: str) -> Status:
        """For a session whose last status is lost or erased."""
        return Status(
            id=self.journal.session,
            run=self.journal.run,
            root=self.batch or self.journal.session,
            agent=self.agent,
            owner=self.owner,
            started_at=self.started_at,
            state="closed",
            stop_reason=self.stop_reason or "error",
            detail=detail,
            **dict(self.counts or {}),
        )


class _Order(Wire):
    started: dict[str, datetime] = {}
    """By run, for the sessions of one id. It may lack any of them."""


class Cards:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def file(self, card: Card) -> None:
        """Add a new session's card. A late repeat changes nothing."""
        if card.source:
            await self.link(card.source, card.journal)
        await self._store.create(_key(card.journal), card.encode())

    async def link(self, source: JournalId, offshoot: JournalId) -> None:
        await self._store.create(f"offshoots/{source.run}/{offshoot.run}", offshoot.encode())

    async def linked_from(self, source: JournalId) -> list[JournalId]:
        """Its offshoots, with a card or without."""
        keys = await self._store.list(f"offshoots/{source.run}")
        return list(filter(None, await asyncio.gather(*(read_document(JournalId, self._store, key) for key in keys))))

    async def replace(self, card: Card) -> None:
        """Only a tombstone replaces a tombstone."""

        def change(data: bytes | None) -> bytes | None:
            old = parse_document(Card, _key(card.journal), data) if not card.erased_at else None
            return None if old and old.erased_at else card.encode()

        await self._store.update(_key(card.journal), change)

    async def mark_closed(self, journal: JournalId, at: datetime, stop_reason: str | None, entry: int | None) -> None:
        """A late close changes neither a tombstone nor the record of a later close."""

        def change(data: bytes | None) -> bytes | None:
            card = parse_document(Card, _key(journal), data)
            if card is None or card.erased_at or (entry is not None and entry < (card.close_entry or 0)):
                return None
            card.closed_at, card.stop_reason, card.close_entry = at, stop_reason, entry
            return card.encode()

        await self._store.update(_key(journal), change)

    async def mark_ended(self, journal: JournalId, at: datetime | None, stop_reason: str, counts: Counts) -> None:
        """By Temporal, which runs none of what a close does."""

        def change(data: bytes | None) -> bytes | None:
            card = parse_document(Card, _key(journal), data)
            if card is None or card.erased_at or card.closed_at:
                return None
            card.ended_at, card.stop_reason, card.counts = at, stop_reason, counts
            return card.encode()

        await self._store.update(_key(journal), change)

    async def get(self, journal: JournalId) -> Card | None:
        return await self._read(_key(journal))

    async def is_erased(self, journal: JournalId) -> bool:
        return bool((card := await self.get(journal)) and card.erased_at)

    async def at(self, session_segment: str, run: str) -> Card | None:
        """For a reader who has the session's id only as the store spells it."""
        return await self._read(f"cards/{session_segment}/{run}")

    async def of(self, session: str) -> list[Card]:
        """Every session that has had this id, oldest first."""
        return await self._read_all(await self._store.list(f"cards/{segment(session)}"))

    async def newest_first(self, session: str, *, remember: bool = False) -> AsyncGenerator[Card, None]:
        """As `of`, reading each only when it is wanted. `remember` notes their order, to spare the next reader."""
        folder, order_key = f"cards/{segment(session)}", f"threads/{segment(session)}"
        runs = {key.rpartition("/")[2] for key in await self._store.list(folder)}
        is_long = len(runs) > UNORDERED_CARDS
        started = (await self._order(order_key)).started if is_long else {}
        unknown = await self._read_all([f"{folder}/{run}" for run in runs - started.keys()])
        started |= {card.journal.run: card.started_at for card in unknown}
        if remember and is_long and unknown:
            await self._store.put(order_key, _Order(started=started).encode())
        at_hand = {card.journal.run: card for card in unknown}
        for run in sorted(runs & started.keys(), key=lambda run: (started[run], run), reverse=True):
            if card := at_hand.get(run) or await self._read(f"{folder}/{run}"):
                yield card

    async def latest(self, session: str) -> Card | None:
        async with aclosing(self.newest_first(session)) as cards:
            return await anext(cards, None)

    async def started_from(self, journal: JournalId) -> list[Card]:
        """Its own subagents, successor and forks, oldest first."""
        return await self._read_all([_key(link) for link in await self.linked_from(journal)])

    async def successor_of(self, journal: JournalId) -> Card | None:
        return next((card for card in await self.started_from(journal) if card.relation == "handoff"), None)

    async def all(self) -> AsyncIterator[Card]:
        after: str | None = ""
        while after is not None:
            cards, after = await self.page(after)
            for card in cards:
                yield card

    async def page(self, after: str) -> tuple[list[Card], str | None]:
        """Those after that key, and the key to go on from unless they are the last."""
        keys = await self._store.list("cards", after=after, limit=PAGE)
        return await self._read_all(keys), keys[-1] if len(keys) == PAGE else None

    async def _order(self, key: str) -> _Order:
        with suppress(Unreadable):  # The cards say the same.
            return await read_document(_Order, self._store, key) or _Order()
        return _Order()

    async def _read_all(self, keys: list[str]) -> list[Card]:
        found = await asyncio.gather(*map(self._read, keys))
        return sorted(filter(None, found), key=lambda card: card.started_at)

    async def _read(self, key: str) -> Card | None:
        return await read_document(Card, self._store, key)


def _key(journal: JournalId) -> str:
    return f"cards/{segment(journal.session)}/{journal.run}"
