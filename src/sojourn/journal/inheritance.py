"""What a fork inherits, stored once for a whole line of forks: its first messages, and the sessions behind it.

A fork of a fork begins with all that its source began with, and more. So they share one object, which the later one
lengthens, and each start entry cites as much of it as is its own. The object lists its holders, and erasing one cuts
it back to what the others hold. Each change is one compare-and-swap, so a fork and an erasure may race.

The object is three lines: the holders, the messages, and the sources with the oldest first.
"""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from sojourn.core.audit import Condition
from sojourn.core.brief import INHERITED, Inherited, Opening, Source
from sojourn.core.entries import Entry, Unreadable
from sojourn.core.events import Started
from sojourn.core.text import digest
from sojourn.store import Store

_Lines = tuple[bytes, bytes]
_HOLDERS = TypeAdapter(dict[str, tuple[int, int]])


@dataclass
class _Shared:
    holders: dict[str, tuple[int, int]] = field(default_factory=dict)
    """By run, how many bytes of each line."""
    lines: _Lines = (b"", b"")

    @classmethod
    def parse(cls, data: bytes | None) -> Self | None:
        """None if it is damaged."""
        if data is None:
            return cls()
        try:
            holders, messages, sources = data.split(b"\n")
            return cls(_HOLDERS.validate_json(holders), (messages, sources))
        except ValueError:
            return None

    def encode(self) -> bytes:
        return b"\n".join([_HOLDERS.dump_json(self.holders), *self.lines])

    def first(self, lengths: tuple[int, int]) -> _Lines:
        return self.lines[0][: lengths[0]], self.lines[1][: lengths[1]]

    def hold(self, run: str, lines: _Lines) -> bool:
        """False if they part ways with what is here."""
        pairs = list(zip(self.lines, lines, strict=True))
        if not all(kept.startswith(own) or own.startswith(kept) for kept, own in pairs):
            return False
        self.lines = max(pairs[0], key=len), max(pairs[1], key=len)
        self.holders[run] = _longest([_lengths(lines), self.holders.get(run, (0, 0))])
        return True

    def keep_only(self, runs: Iterable[str]) -> None:
        self.holders = {run: self.holders[run] for run in runs}
        self.lines = self.first(_longest(self.holders.values()))


@dataclass(frozen=True)
class Inheritance:
    """Of the session with that run, whose journal is under `prefix`."""

    store: Store
    prefix: str
    run: str

    async def share(self, started: Started, beside: Inherited | None) -> Started:
        """The event as it is to be written. `beside` is what the window that it copied had inherited, if anything."""
        opening = started.opening
        sources = (source.encode() for source in reversed(opening.brief.sources))
        lines = b",".join(to_json(message, inf_nan_mode="null") for message in opening.messages), b",".join(sources)
        if not (beside and await self._hold(name := beside.name, lines)):
            await self._hold(name := secrets.token_hex(16), lines)
        # With no `messages` at all, an earlier release refuses the entry, and does not take the window for empty.
        left = opening.model_copy(update={"messages": None, "brief": opening.brief.model_copy(update={"sources": []})})
        inherited = Inherited(name=name, lengths=_lengths(lines), digest=_digest(lines))
        return started.model_copy(update={"opening": left, "inherited": inherited})

    async def fill_in(self, entry: Entry) -> Entry:
        """With the event as it was before `share`."""
        if not (isinstance(started := entry.event, Started) and (inherited := started.inherited)):
            return entry
        if (lines := _cited(await self.store.get(inherited.key), inherited)) is None:
            raise Unreadable(f"cites {inherited.key}, which is missing or was altered; restore it from a backup")
        event = started.model_copy(update={"opening": _with_lines(started.opening, lines), "inherited": None})
        return replace(entry, event=event, size=entry.size + sum(inherited.lengths), inherited=inherited)

    async def condition(self, inherited: Inherited) -> Condition:
        data = await self.store.get(inherited.key)
        return "absent" if data is None else "intact" if _cited(data, inherited) else "altered"

    async def alone(self, inherited: Inherited) -> bytes:
        """The object, without what later forks have added."""
        if (lines := _cited(await self.store.get(inherited.key), inherited)) is None:
            raise Unreadable(f"{inherited.key} in the store is missing or was altered; restore it from a backup.")
        return _Shared({self.run: inherited.lengths}, lines).encode()

    async def is_held(self) -> bool:
        found = [_Shared.parse(await self.store.get(key)) for key in await self._keys()]
        return any(shared is None or self.run in shared.holders for shared in found)

    async def release(self) -> None:
        """Remove all that no other session holds. An object that is damaged serves none, and is emptied."""

        def change(data: bytes | None) -> bytes:
            shared = _Shared.parse(data) or _Shared()
            shared.keep_only([run for run in shared.holders if run != self.run])
            return shared.encode()

        for key in await self._keys():
            await self.store.update(key, change)

    async def _hold(self, name: str, lines: _Lines) -> bool:
        held = False

        def change(data: bytes | None) -> bytes | None:
            nonlocal held
            shared = _Shared.parse(data)
            held = shared is not None and shared.hold(self.run, lines)
            return shared.encode() if shared and held else None

        # First, and for good, so that an erasure finds the object even if the entry is never written.
        await self.store.create(f"{self.prefix}/{INHERITED}/{name}", b"")
        await self.store.update(f"{INHERITED}/{name}", change)
        return held

    async def _keys(self) -> list[str]:
        return [key.removeprefix(f"{self.prefix}/") for key in await self.store.list(f"{self.prefix}/{INHERITED}")]


def _cited(data: bytes | None, inherited: Inherited) -> _Lines | None:
    lines = (_Shared.parse(data) or _Shared()).first(inherited.lengths)
    return lines if _digest(lines) == inherited.digest else None


def _with_lines(opening: Opening, lines: _Lines) -> Opening:
    messages, sources = (from_json(b"[%b]" % line) for line in lines)
    brief = opening.brief.model_copy(update={"sources": [Source.model_validate(each) for each in reversed(sources)]})
    return opening.model_copy(update={"messages": messages, "brief": brief})


def _lengths(lines: _Lines) -> tuple[int, int]:
    return len(lines[0]), len(lines[1])


def _longest(lengths: Iterable[tuple[int, int]]) -> tuple[int, int]:
    messages, sources = zip((0, 0), *lengths, strict=True)
    return max(messages), max(sources)


def _digest(lines: _Lines) -> str:
    return digest(b"\n".join(lines))
