"""Choosing the sessions to erase. Nothing here changes anything."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from sojourn.core.entries import Unreadable
from sojourn.core.errors import NotFound, Refused
from sojourn.core.events import Started
from sojourn.core.inputs import JournalId
from sojourn.core.wire import Wire
from sojourn.journal import result_keys, stored
from sojourn.journal.cards import Card
from sojourn.memory import Memories, Scope
from sojourn.sessions.backend import Backend
from sojourn.sessions.dates import cutoff
from sojourn.sessions.index import all_pages, search
from sojourn.sessions.runs import Runs
from sojourn.sessions.statuses import find_card, placeholder_card, status_of

CutoffLike = datetime | timedelta | str

LINGERS = timedelta(minutes=1)
"""For how long Temporal may still be deleting an erased history."""
RECHECKED = timedelta(days=7)
"""How long after its erasure a session is still searched for content that a frozen worker wrote late."""
_EVER = datetime.min.replace(tzinfo=UTC)


class SessionSummary(Wire):
    id: str
    run: str
    agent: str
    owner: str | None = None
    started_at: datetime
    relation: str | None = None
    source: str | None = None
    """The session that it is a subagent, a successor or a fork of."""
    note: str | None = None
    """Why it is skipped, or what to know before erasing it."""

    @property
    def journal(self) -> JournalId:
        return JournalId(session=self.id, run=self.run)


class RemainingMemory(Wire):
    scope: str
    name: str
    path: str
    session: str


class Erasure(Wire):
    """What is to go or has gone, what cannot, and what remains because it is not the sessions' own."""

    before: datetime | None = None
    sessions: list[SessionSummary] = []
    """Descendants come before their parents."""
    skipped: list[SessionSummary] = []
    forks: list[SessionSummary] = []
    namesakes: list[SessionSummary] = []
    """Other sessions that have had the same ids."""
    memories: list[RemainingMemory] = []
    unclaimed: list[str] = []
    """Where the store keeps results that were sent for the owner, and that no call has claimed. They go too."""
    done: bool = False
    lingering: list[str] = []
    """The sessions whose histories Temporal has agreed to delete, and has yet to."""


async def plan(
    backend: Backend, session: str | None, run: str | None, owner: str | None, before: CutoffLike | None
) -> Erasure:
    if (session is None) == (owner is None and before is None) or (run is not None and session is None):
        raise Refused("Say what to erase: one session's id, or else an owner, a date before which, or both.")
    if owner is not None and not (owner := owner.strip()):
        raise Refused("The owner is empty; name the one whose sessions are to be erased.")
    plan = Erasure(before=None if before is None else cutoff(before, datetime.now(UTC)))
    if session is None:
        cards = [card async for card in _selected(backend, owner, plan.before)]
    else:
        cards = [await find_card(backend, session, run)]
    chosen: dict[str, tuple[Card, str | None]] = {}
    for card in cards:
        try:
            chosen |= {} if card.journal.run in chosen else await _with_descendants(backend, card)
        except Refused as problem:
            if session is not None:
                raise Refused(f"Nothing was erased: {problem}; stop it, or wait for it to close.") from None
            plan.skipped.append(_summary(card, str(problem)))
    has_content = _has_content if session is None else _has_content_anywhere
    plan.sessions = [_summary(card, note) for card, note in chosen.values() if await has_content(backend, card)]
    if session is not None and not plan.sessions:
        plan.skipped.append(_summary(cards[0], f"it was erased on {cards[0].erased_at:%Y-%m-%d}"))
    if owner is not None:
        plan.unclaimed = [
            path async for path in result_keys.unclaimed(backend.store, result_keys.unclaimed_of(owner), plan.before)
        ]
    await _add_what_remains(backend, plan, [card for card, _ in chosen.values()], owner)
    return plan


async def _selected(backend: Backend, owner: str | None, before: datetime | None) -> AsyncIterator[Card]:
    async for card in _candidates(backend, owner):
        if (before is None or await closed_at(backend, card) < before) and await _has_content(backend, card):
            yield card


async def _has_content(backend: Backend, card: Card) -> bool:
    return not card.erased or await stored.holds_content(backend.journal(card.journal))


async def _has_content_anywhere(backend: Backend, card: Card) -> bool:
    """A restore of Temporal can bring an erased history back. Looking for every tombstone's would cost too much."""
    should_be_gone = card.erased_at is not None and card.erased_at < datetime.now(UTC) - LINGERS
    return await _has_content(backend, card) or bool(
        should_be_gone and await Runs(backend.client, card.journal).latest()
    )


async def _candidates(backend: Backend, owner: str | None) -> AsyncIterator[Card]:
    """A tombstone names no owner, so any recent one may be this one's."""
    filed, recent = set(), datetime.now(UTC) - RECHECKED
    async for card in backend.cards.all():
        filed.add(card.journal.run)
        if not card.erased:
            if owner in (None, card.owner):
                yield card
        elif card.erased_at and card.erased_at > recent:
            yield card
    async for status in all_pages(lambda after: search(backend, owner=owner, after=after)):
        if status.run not in filed:
            with suppress(Unreadable):  # It belongs to another store.
                yield placeholder_card(backend, status)


async def closed_at(backend: Backend, card: Card) -> datetime:
    """If it is open, when it started. If it was terminated and forgotten with no worker up, when it last wrote."""
    if known := card.closed_at or card.ended_at:
        return known
    if run := await Runs(backend.client, card.journal).latest():
        return run.close_time or card.started_at
    with suppress(Unreadable):
        async for entry in stored.latest(backend.journal(card.journal), 0):
            return entry.header.at
    return card.started_at


async def _with_descendants(
    backend: Backend, card: Card, called: str = "session"
) -> dict[str, tuple[Card, str | None]]:
    """By run, deepest first, each with a note if it needs one. Refused if any of them is open."""
    status = None
    with suppress(Unreadable):  # Temporal has forgotten it, and a damaged journal is no bar to erasing it.
        status = await status_of(backend, card)
    if status and status.state != "closed":
        raise Refused(f"{called} {card.journal.session} is still open ({status.state})")
    children = await _children(backend, card.journal)
    if status and status.successor and all(child.relation != "handoff" for child in children):
        with suppress(NotFound):  # No worker has opened it yet, so it has filed no card.
            children.append(await find_card(backend, status.successor))
    family: dict[str, tuple[Card, str | None]] = {}
    for child in children:
        family |= await _with_descendants(backend, child, "its descendant")
    note = status.detail if status and not card.closed_at else None
    if card.erased_at:
        note = "Its erasure was cut short." if card.erasing else "Content was written after it was erased."
    return family | {card.journal.run: (card, note)}


async def _children(backend: Backend, parent: JournalId) -> list[Card]:
    """Oldest first, with those that ended between their first entry and their card."""

    async def card_of(child: JournalId) -> Card | None:
        if card := await backend.cards.get(child):
            return card
        first = await backend.journal(child).find(0)
        return Card.of(child, first.event, first.header.at) if first and isinstance(first.event, Started) else None

    found = await asyncio.gather(*map(card_of, await backend.cards.linked_from(parent)))
    return sorted((card for card in found if card and card.relation != "fork"), key=lambda card: card.started_at)


async def _add_what_remains(backend: Backend, plan: Erasure, to_erase: Collection[Card], owner: str | None) -> None:
    runs, ids = {card.journal.run for card in to_erase}, dict.fromkeys(card.journal.session for card in to_erase)

    def remaining(cards: Collection[Card]) -> list[SessionSummary]:
        return [_summary(card) for card in cards if card.journal.run not in runs and not card.erased]

    forks, sources = dict[str, Card](), list(to_erase)
    for source in sources:  # It grows: a fork of a fork has the content too, even if the first is erased.
        found = {fork.journal.run: fork for fork in await _forks_that_know_of(backend, source)}
        sources += [fork for run, fork in found.items() if run not in forks and run not in runs]
        forks |= found
    plan.forks = remaining(forks.values())
    for session in ids:
        plan.namesakes += remaining(await backend.cards.of(session))
    owners = {owner, *(card.owner for card in to_erase)}
    scopes = {Scope("owner", name) for name in owners if name} | {Scope("agent", card.agent) for card in to_erase}
    for scope in sorted(scopes):
        plan.memories += [
            RemainingMemory(scope=scope.kind, name=scope.name, path=entry.path, session=entry.session)
            for entry in await Memories(backend.store, scope).entries(_EVER)
            if entry.session in ids or (scope.kind, scope.name) == ("owner", owner)
        ]


async def _forks_that_know_of(backend: Backend, card: Card) -> list[Card]:
    """Its own. A later fork of a session that handed off to it has its side effects, and may have its messages."""
    forks, source = await backend.cards.started_from(card.journal), card
    while source.relation == "handoff" and source.source and (before := await backend.cards.get(source.source)):
        forks += [
            each for each in await backend.cards.started_from(before.journal) if each.started_at > card.started_at
        ]
        source = before
    return [fork for fork in forks if fork.relation == "fork"]


def _summary(card: Card, note: str | None = None) -> SessionSummary:
    return SessionSummary(
        id=card.journal.session,
        run=card.journal.run,
        agent=card.agent,
        owner=card.owner,
        started_at=card.started_at,
        relation=card.relation,
        source=card.source and card.source.session,
        note=note,
    )
