"""Memory in a store: one document for each scope, changed only by an atomic update.

Beside its entries, the document holds a receipt for each recent write. The two change together, so a
retry that finds its receipt knows that its write was made.
"""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel

from sojourn.core.errors import Refused, SojournError
from sojourn.core.text import digest
from sojourn.memory.commands import View, parse
from sojourn.memory.entries import Entries, MemoryEntry, check_limits, is_within, typed_path
from sojourn.memory.listings import show_index
from sojourn.store import Store, segment

PREFIX = "memory"

MAX_RECEIPTS = 5_000
"""A retry is recognised until this many later writes have been made to its scope."""


@dataclass(frozen=True, order=True)
class Scope:
    """Whose memory it is. An owner's is shared by every agent that keeps its memory by owner."""

    kind: Literal["owner", "agent"]
    name: str


class _Document(BaseModel):
    version: Literal[1] = 1
    scope: Scope
    entries: list[MemoryEntry] = []
    receipts: list[str] = []

    def live(self, now: datetime) -> Entries:
        return {entry.path: entry for entry in self.entries if entry.is_live(now)}

    def encode(self) -> bytes:
        # Not Pydantic's JSON, which refuses the lone surrogates that an owner or session id may hold.
        return json.dumps(self.model_dump(), default=datetime.isoformat, separators=(",", ":")).encode()


class Memories:
    """One scope's memory."""

    def __init__(self, store: Store, scope: Scope) -> None:
        self._store = store
        self._scope = scope
        self._key = f"{PREFIX}/{scope.kind}/{segment(scope.name)}.json"

    async def run(
        self,
        command: Mapping[str, Any],
        *,
        key: str,
        session: str,
        now: datetime,
        expires: timedelta | None = None,
        read_only: bool = False,
    ) -> str:
        """Carry out a call of the memory tool, and return its answer or raise `Refused`.

        `key` names the call: a write that is repeated under one key is made once. Writing a file's text
        sets it to expire after `expires`, and any write purges what has expired.
        """
        parsed = parse(command)
        if isinstance(parsed, View):
            return parsed.show((await self._read()).live(now))
        if read_only:
            raise Refused("This memory is read-only. You can view it, but not change it.")
        receipt = digest(key.encode("utf-8", "surrogatepass"))[:16]
        expires_at = None if expires is None else now + expires
        author = partial(MemoryEntry, session=session, written_at=now, expires_at=expires_at)

        def write(data: bytes | None) -> bytes | None:
            document = self._decode(data)
            if receipt in document.receipts:
                return None
            entries = parsed.apply(document.live(now), author)
            check_limits(entries)
            document.entries = [entries[path] for path in sorted(entries)]
            document.receipts = [*document.receipts, receipt][-MAX_RECEIPTS:]
            return document.encode()

        await self._store.update(self._key, write)
        return parsed.answer()

    async def entries(self, now: datetime) -> list[MemoryEntry]:
        """The entries that have not expired, in order of path."""
        return list((await self._read()).live(now).values())

    async def index(self, now: datetime) -> str:
        """A bounded listing to show to a new session; empty if there is nothing to list."""
        return show_index(await self.entries(now))

    async def remove(self, path: str) -> list[str]:
        """Remove a file or directory, expired or not, and return the paths that went, if any.

        This is for people, so `path` may leave out /memories, or be /memories itself.
        """
        removed: set[str] = set()

        def drop(data: bytes | None) -> bytes | None:
            document = self._decode(data)
            target = typed_path(path, document.entries)
            found = {entry.path for entry in document.entries if is_within(entry.path, target)}
            removed.update(found)
            document.entries = [entry for entry in document.entries if entry.path not in found]
            return document.encode() if found else None

        await self._store.update(self._key, drop)
        return sorted(removed)

    async def erase(self) -> None:
        """Remove every trace of the scope, its name and receipts included."""
        await self._store.delete(self._key)

    async def _read(self) -> _Document:
        return self._decode(await self._store.get(self._key))

    def _decode(self, data: bytes | None) -> _Document:
        return _Document(scope=self._scope) if data is None else _decode(data, self._store, self._key)


async def scopes(store: Store) -> list[Scope]:
    """The scopes that hold entries, counting those that have expired but are not yet purged."""

    async def occupied(key: str) -> Scope | None:
        data = await store.get(key)
        document = None if data is None else _decode(data, store, key)
        return document.scope if document and document.entries else None

    return sorted(filter(None, await asyncio.gather(*map(occupied, await store.list(PREFIX)))))


def _decode(data: bytes, store: Store, key: str) -> _Document:
    try:
        return _Document.model_validate(json.loads(data))
    except ValueError as error:
        raise SojournError(
            f"The memory at {store.location}/{key} is damaged or from a newer Sojourn. "
            "Restore it, delete it, or upgrade."
        ) from error
