"""A worker's tab in the usage ledger. One write takes all the charges that have gathered.

An activity after which a session may rest returns once the session's charges are stored. One that another must follow
does not wait, and its charge may gather for a second. Each activity posts the latest again, unless its own worker
already has, so a worker that dies with some loses none.
While the ledger is in trouble charges stay here, and only the end of a window waits: nothing would post them again.
"""

import asyncio
import random
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from cachetools import LRUCache

from sojourn.core.entries import Entry
from sojourn.core.errors import SojournError
from sojourn.core.events import Replied, Returned
from sojourn.core.failures import backoff
from sojourn.core.inputs import JournalId
from sojourn.core.window.view import View
from sojourn.journal.cards import Card
from sojourn.store import Store
from sojourn.usage.charges import charges_in
from sojourn.usage.ledger import TAB_LIFE, Ledger, logger, new_tab

WAIT_SECONDS = 1
GATHER_SECONDS = 1
"""Between writes that nobody waits for."""
UNSTORED_FOR = timedelta(seconds=GATHER_SECONDS + WAIT_SECONDS)
TAB_CHARGES = 100
"""A tab is written whole each time, and folding one takes seven requests."""
REMEMBERED_SESSIONS = 2_000
LONGEST_WAIT = timedelta(seconds=30)


class UsageWriter:
    def __init__(self, store: Store, in_background: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]) -> None:
        self._ledger, self._in_background = Ledger(store), in_background
        self._posted: LRUCache[str, set[int]] = LRUCache(REMEMBERED_SESSIONS)
        self._written: LRUCache[str, asyncio.Future[None]] = LRUCache(REMEMBERED_SESSIONS)
        """For each session, the write that takes its latest charge."""
        self._unsaved: list[bytes] = []
        self._tab, self._opened, self._saved = "", datetime.min.replace(tzinfo=UTC), list[bytes]()
        self._saving: asyncio.Task[None] | None = None
        self._next_write: asyncio.Future[None] | None = None
        self._in_trouble, self._try_now, self._due = False, asyncio.Event(), 0.0

    async def post(self, journal: JournalId, view: View, entry: Entry) -> None:
        """Charge the entry. One that ends a window charges it all, in case a worker died with charges unsaved."""
        if not view.entries:
            return
        ends_window = entry.opens_window or entry.header.kind == "close"
        boundary, posted = view.opening.brief.boundary, self._posted.setdefault(journal.run, set())
        if ends_window and self._in_trouble:
            posted.clear()
        earlier = view.entries if ends_window else _latest(view, posted)
        entries = {each.position: each for each in (*earlier, entry) if each.position not in posted}
        charges = list(charges_in(entries.values(), journal, boundary.agent, boundary.owner))
        posted.update(entries)
        if ends_window:
            del self._posted[journal.run]
        if charges:
            self._unsaved += (charge.encode() + b"\n" for charge in charges)
            self._next_write = self._next_write or asyncio.get_running_loop().create_future()
            self._written[journal.run] = self._next_write
            self._start_saving()
        is_followed = isinstance(event := entry.event, Returned) or (isinstance(event, Replied) and event.calls)
        written = None if is_followed else self._written.pop(journal.run, None)
        if written and not written.done() and (ends_window or not self._in_trouble):
            self._try_now.set()
            await asyncio.wait([written], timeout=WAIT_SECONDS)
            self._in_trouble |= not written.done()

    async def close_account(self, card: Card) -> None:
        """For a session that closes without its journal, and so may have a call that was never sealed."""
        closing = self._in_background(self._ledger.close_account(card, card.closed_at or datetime.now(UTC)))
        await asyncio.wait([closing], timeout=WAIT_SECONDS)

    async def close(self) -> None:
        """Leave no tab for others to fold, if that is quickly done."""

        async def finish() -> None:
            self._try_now.set()
            await self._start_saving()
            if folding := self._turn_over():
                await folding

        await asyncio.wait([self._in_background(finish())], timeout=WAIT_SECONDS)

    def _start_saving(self) -> asyncio.Task[None]:
        if self._saving is None or self._saving.done():
            self._saving = self._in_background(self._save())
        return self._saving

    async def _save(self) -> None:
        clock, failures = asyncio.get_running_loop().time, 0
        while self._unsaved:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(self._due):
                    await self._try_now.wait()
            if len(self._saved) >= TAB_CHARGES or datetime.now(UTC) - self._opened >= TAB_LIFE:
                self._turn_over()
            if not self._tab:
                self._opened = datetime.now(UTC)
                self._tab = new_tab(self._opened)
            written, self._next_write, charges, began = self._next_write, None, self._unsaved[:], clock()
            self._try_now.clear()
            try:
                await self._ledger.store.put(self._tab, b"".join((*self._saved, *charges)))
            except SojournError as problem:
                logger.warning("Usage is not being recorded; this worker keeps it and tries again. %s", problem)
                failures += 1
            else:
                self._saved, self._unsaved, failures = self._saved + charges, self._unsaved[len(charges) :], 0
            self._in_trouble = bool(failures) or clock() - began > WAIT_SECONDS
            if written:
                written.set_result(None)
            pause = backoff(failures, random.random(), LONGEST_WAIT).total_seconds() if failures else GATHER_SECONDS
            self._due = clock() + pause

    def _turn_over(self) -> asyncio.Task[None] | None:
        """If the fold fails, the tab stays in the store, where readers count it and the upkeep finds it."""
        tab, saved, self._tab, self._saved = self._tab, self._saved, "", []
        return self._in_background(self._ledger.fold(tab)) if saved else None


def _latest(view: View, posted: set[int]) -> list[Entry]:
    """The replies whose charges another worker may not have stored: the last two, and any from just before them."""
    found: list[Entry] = []
    for reply in (entry for entry in reversed(view.entries) if entry.header.kind == "reply"):
        if reply.position in posted or (found[1:] and found[1].header.at - reply.header.at > UNSTORED_FOR):
            break
        found.append(reply)
    return found[::-1]
