"""Filling a slot in the journal exactly once, and taking back whatever was written in vain or too late."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import datetime

from sojourn.core.boundary import Boundary
from sojourn.core.entries import Entry, Slot
from sojourn.core.events import Event
from sojourn.core.pools import PoolId
from sojourn.core.window.view import View
from sojourn.core.wire import Json
from sojourn.journal.cards import LATE_WRITE_SECONDS, Cards
from sojourn.journal.journal import DRAFT, Draft, Journal, new_blob
from sojourn.store import Store

from . import telemetry
from .retrying_store import RetryingStore
from .window_cache import WindowCache

SEALED = "sealed"
"""The claim that sealing makes. Exactly one of an attempt and its sealing learns that the other came too late."""
DECLINED = "declined"
"""The claim of an attempt that Temporal had given up on before its worker could begin it."""
SHARED = -1
"""In place of the position of the entry that cites a file."""


class NotReady(Exception):
    """This worker cannot do the task. The session pauses, and tries again later."""


class Fatal(Exception):
    """The session cannot go on, and nothing more may be written to its journal."""


class SlotWriter:
    """All that an activity writes to its journal goes through here."""

    view: View
    """The live window, up to the slot."""

    def __init__(
        self,
        store: RetryingStore,
        windows: WindowCache,
        slot: Slot,
        input_digest: str,
        age: Callable[[], float],
        now: Callable[[], datetime],
    ) -> None:
        self.slot, self.journal, self._now = slot, Journal(store, slot.journal), now
        self._store, self._windows, self._input_digest, self._age = store, windows, input_digest, age
        self.drawn_on: list[PoolId] = []
        """The pools in which a model call has asked for its money."""
        self.entry: Entry | None = None
        """The last that it wrote, or found already written."""
        self._positions: list[int] = []
        """Of the entries that it tried to write."""
        self._unconfirmed: set[int] = set()
        """Those of them that it lost, or never heard the end of."""
        self._files: dict[str, int | None] = {}
        """Its blobs, stems and draft, each with the position of the entry that was meant to cite it, if one was."""

    async def load_view(self) -> None:
        self.view = await self._windows.before(self.journal, self.slot)

    @property
    def boundary(self) -> Boundary:
        return self.view.boundary.model_copy(update={"audit_head": self.slot.head})

    async def fill(self, produce: Callable[[], Awaitable[Event]], *, harmless: bool = False) -> Entry:
        """The slot's entry. `produce` runs only if there is none yet, and even then may lose to another writer.

        One that is `harmless` runs without a look at the slot, which is almost always empty.
        """
        found = None if harmless else await self.journal.find(self.slot.position)
        entry = found or await self._append(await produce())
        if entry.input != self._input_digest:
            raise Fatal(
                f"Journal entry {entry.position} was written for different work, as happens after a Temporal "
                "reset. Use `sojourn fork` to carry on from a checkpoint."
            )
        self.entry = entry
        await self._windows.remember(self.journal, entry)
        return entry

    def move_past(self, entry: Entry) -> None:
        self.view = replace(self.view, entries=[*self.view.entries, entry])
        self.slot = self.slot.model_copy(update={"position": entry.position + 1})

    async def begin(self) -> None:
        """Call this before whatever cannot be undone. From then on, an outage of the store is waited out."""
        await self._refuse_if_erased()
        self._store.patient = True

    async def claim(self, claimant: str) -> str:
        """Return whoever claimed the slot first."""
        return await self.journal.claim(self.slot.position, claimant)

    async def keep(self, value: Json, *, temporary: bool = False) -> str:
        """Store a blob, and return its name."""
        await self._refuse_if_erased()
        name, data = new_blob(value, temporary=temporary)
        self._files[name] = None
        await self._store.create(f"{self.journal.prefix}/{name}", data)
        return name

    def may_write(self, name: str) -> None:
        """A temporary file that others write too, so that only a close or an erasure is a reason to take it back."""
        self._files[name] = SHARED

    async def new_stem(self) -> str:
        """What the names of one snapshot's objects begin with. No other attempt at the slot gets the same."""
        await self._refuse_if_erased()
        stem = f"{_stems_at(self.slot.position)}{secrets.token_hex(4)}"
        self._files[stem] = None
        return stem

    async def delete_lost_snapshots(self, position: int) -> None:
        """Those of attempts at a slot, now filled, that died before they could take them back."""
        entry = await self._store.get(self.journal.key(position)) or b""
        keys = await self._keys(self._store, _stems_at(position))
        stems = {key: key.removeprefix(f"{self.journal.prefix}/").rpartition("-")[0] for key in keys}
        await asyncio.gather(*(self._store.delete(key) for key in keys if entry and stems[key].encode() not in entry))

    async def show_draft(self, text: str) -> None:
        self._files[DRAFT] = None
        await self.journal.show_draft(Draft(position=self.slot.position, text=text))

    @property
    def is_slow(self) -> bool:
        return self._age() > LATE_WRITE_SECONDS

    @property
    def may_be_late(self) -> bool:
        """Whether there can be anything to take back."""
        return bool(self._files or (self._positions and self.is_slow))

    async def take_back(self, store: Store, *, failed: bool) -> None:
        """Delete what nothing cites, and what a close or an erasure came too early to delete.

        Those mark the card and then delete; this writes and then reads the card. So one of the two sees the other.
        """
        await self._store.close()
        card = await Cards(store).get(self.slot.journal)
        erased = card is not None and card.erased_at is not None
        closed = card is not None and card.closed_after(self.slot.position - 1)
        unwanted = set(self._files) if erased else await self._uncited(store, failed=failed)
        unwanted |= {name for name in self._files if closed and name.startswith("temporary/")}
        keys = [key for name in sorted(unwanted) for key in await self._keys(store, name)]
        if card and erased:
            self._windows.forget(self.journal)
            # The erasure has seen to the entries that its anchor covers, and needs their headers.
            keys += [self.journal.key(p) for p in self._positions if not card.anchor or p >= card.anchor.entries]
        await asyncio.gather(*map(store.delete, keys))

    async def _keys(self, store: Store, name: str) -> list[str]:
        """A blob's own, or all that begin with a stem."""
        key = f"{self.journal.prefix}/{name}"
        if not name.startswith("files/"):
            return [key]
        return [found for found in await store.list(f"{self.journal.prefix}/files", after=key) if found.startswith(key)]

    async def _uncited(self, store: Store, *, failed: bool) -> set[str]:
        """What was kept for an entry that lost its slot, or for an outcome that was never returned."""
        uncited = {name for name, position in self._files.items() if position is None and failed}
        for position in self._unconfirmed:
            names = {name for name in self._files if self._files[name] == position}
            # An empty slot proves nothing: a write that failed may yet land.
            data = await store.get(self.journal.key(position)) if names else None
            if data and not any(name.encode() in data for name in names):
                uncited |= names
        return uncited

    async def _append(self, event: Event) -> Entry:
        position = self.slot.position
        self._files |= {name: position for name, cited_by in self._files.items() if cited_by is None}
        self._positions.append(position)
        self._unconfirmed.add(position)
        if entry := await self.journal.append(self.slot, self._input_digest, event, self._now()):
            self._unconfirmed.remove(position)
            telemetry.count_entry(event, self.view)
        return entry or await self.journal.read(position)

    async def _refuse_if_erased(self) -> None:
        if self.is_slow and await Cards(self._store).is_erased(self.slot.journal):
            raise Fatal(f"Session {self.slot.journal.session} has been erased.")


def _stems_at(position: int) -> str:
    return f"files/{position:09d}-"
