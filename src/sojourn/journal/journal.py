"""One session's append-only record."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import UTC, datetime

from sojourn.core.brief import Content, Message
from sojourn.core.entries import Body, Entry, Slot, Unreadable, compose, decode
from sojourn.core.events import Event, Returned
from sojourn.core.inputs import JournalId
from sojourn.core.slices import sliced
from sojourn.core.text import digest, to_json
from sojourn.core.window.view import View
from sojourn.core.wire import Json, Wire
from sojourn.journal.documents import read_document
from sojourn.journal.inheritance import Inheritance
from sojourn.store import Store, segment

READ_AHEAD = 64
DRAFT = "temporary/draft"


class Draft(Wire):
    """The text so far of the reply that is being written to `position`."""

    position: int
    text: str


def new_blob(value: Json, *, temporary: bool) -> tuple[str, bytes]:
    """Its name and its data. The name is a salted digest, which the entry that cites it vouches for."""
    data = to_json({"salt": secrets.token_hex(12), "value": value}).encode()
    return f"{'temporary' if temporary else 'blobs'}/{digest(data)}", data


class Journal:
    def __init__(self, store: Store, name: JournalId) -> None:
        self.store, self.name = store, name
        self.prefix = f"journals/{segment(name.session)}/{name.run}"

    @property
    def inheritance(self) -> Inheritance:
        return Inheritance(self.store, self.prefix, self.name.run)

    def key(self, position: int) -> str:
        return f"{self.prefix}/entries/{position:09d}.jsonl"

    async def append(self, slot: Slot, input_digest: str, event: Event, at: datetime | None = None) -> Entry | None:
        """Write the event. None if another writer filled the slot first."""
        body = Body(salt=secrets.token_hex(12), input=input_digest, event=event)
        key, data = self.key(slot.position), compose(slot, body, at or datetime.now(UTC))
        won = await self.store.create(key, data) or await self.store.get(key) == data
        return await self._decoded(slot.position, data) if won else None

    async def find(self, position: int) -> Entry | None:
        data = await self.store.get(self.key(position))
        return None if data is None else await self._decoded(position, data)

    async def _decoded(self, position: int, data: bytes) -> Entry:
        try:
            entry = decode(data)
            return await self.inheritance.fill_in(entry) if entry.opens_window else entry
        except Unreadable as problem:
            raise Unreadable(f"Entry {position} of session {self.name.session} {problem}.") from None

    async def read(self, position: int) -> Entry:
        entry = await self.find(position)
        if entry is None:
            raise self.missing(position)
        return entry

    async def find_all(self, positions: Iterable[int]) -> list[Entry | None]:
        return await asyncio.gather(*map(self.find, positions))

    async def written(self, positions: Sequence[int]) -> AsyncIterator[Entry]:
        """Those of the entries that are there, in the order given."""
        for some in sliced(positions, READ_AHEAD):
            for entry in filter(None, await self.find_all(some)):
                yield entry

    async def scan(self, start: int = 0, stop: int | None = None) -> AsyncIterator[Entry]:
        """The entries in order, up to `stop` or the first that is not yet written."""
        while stop is None or start < stop:
            batch = range(start, start + READ_AHEAD if stop is None else min(stop, start + READ_AHEAD))
            for entry in await self.find_all(batch):
                if entry is None:
                    return
                yield entry
            start = batch.stop

    async def view(self, window: int, stop: int) -> View:
        """The window that opened at that position, as it was before `stop`."""
        first, *rest = await self.find_all(range(window, max(stop, window + 1)))
        if first is None:
            raise self.missing(window)
        entries = [first, *filter(None, rest)]
        return View(entries, await self.private(entries))

    async def private(self, entries: Iterable[Entry]) -> dict[str, Content]:
        """Those of the entries' scratch and sensitive results that have not been deleted."""
        names = [e.event.private for e in entries if type(e.event) is Returned and e.event.private]
        found = await asyncio.gather(*map(self.fetch, names)) if names else []
        return {name: Content.model_validate(kept) for name, kept in zip(names, found, strict=True) if kept}

    async def fetch(self, name: str) -> Json | None:
        data = await self.store.get(f"{self.prefix}/{name}")
        if data is not None and not name.endswith(digest(data)):
            raise Unreadable(f"{name} of session {self.name.session} was altered; restore it from a backup.")
        return None if data is None else dict(json.loads(data)["value"])

    async def whole_text(self, content: Content) -> str:
        kept = content.whole and await self.fetch(content.whole)
        return str(kept["text"]) if kept else content.text

    async def whole_message(self, said: Message) -> Message:
        """To be given to another session."""
        content = Content(
            text=await self.whole_text(said.content), files=said.content.files, inputs=said.content.inputs
        )
        return Message(id=said.id, by=said.by, content=content)

    async def claim(self, position: int, claimant: str) -> str:
        """Return whoever claimed the position first. Claims outlive the session, as a frozen worker may."""
        key = f"{self.prefix}/claims/{position:09d}"
        if await self.store.create(key, claimant.encode()):
            return claimant
        return (await self.store.get(key) or b"").decode()

    async def show_draft(self, draft: Draft) -> None:
        await self.store.put(f"{self.prefix}/{DRAFT}", draft.encode())

    async def draft(self) -> Draft | None:
        return await read_document(Draft, self.store, f"{self.prefix}/{DRAFT}")

    async def note_stall(self, position: int, culprit: str) -> None:
        await self.store.put(f"{self.prefix}/temporary/stall-{position}", culprit.encode())

    async def stall(self, position: int) -> str:
        """What blocked the worker's event loop during the call at that position, if anything did."""
        return (await self.store.get(f"{self.prefix}/temporary/stall-{position}") or b"").decode()

    async def delete_temporary(self) -> None:
        await self.store.delete(f"{self.prefix}/temporary")

    def missing(self, position: int) -> Unreadable:
        return Unreadable(
            f"The store at {self.store.location} lacks entry {position} of session {self.name.session}. "
            "Set SOJOURN_STORE to the store that the session began in. If this is a backup of that, stop the session, "
            "and fork it at a checkpoint that the store has."
        )
