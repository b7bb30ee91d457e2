"""A worker's bounded cache of live windows. Entries never change, so nothing in it can go stale."""

from dataclasses import dataclass, field
from itertools import filterfalse

from cachetools import LRUCache

from sojourn.core.brief import Content
from sojourn.core.entries import Entry, Slot
from sojourn.core.text import size, to_json
from sojourn.core.window.transcript import Bookmark
from sojourn.core.window.view import View
from sojourn.core.wire import Json
from sojourn.journal.journal import Journal

CACHE_BYTES = 64_000_000
"""As stored. Parsed and rendered, the entries take a few times as much."""
MAX_WINDOWS = 1_000
"""Even the smallest takes about 100 KB of memory. Temporal's cache holds as many workflows."""


@dataclass
class _Window:
    start: int
    entries: dict[int, Entry] = field(default_factory=dict)
    private: dict[str, Content] = field(default_factory=dict)
    blobs: dict[str, Json] = field(default_factory=dict)
    bookmark: Bookmark = field(default_factory=Bookmark)
    size: int = 0


def _weight(window: _Window) -> int:
    return min(max(window.size, CACHE_BYTES // MAX_WINDOWS), CACHE_BYTES)


class WindowCache:
    def __init__(self) -> None:
        self._windows: LRUCache[str, _Window] = LRUCache(CACHE_BYTES, _weight)

    async def before(self, journal: Journal, slot: Slot) -> View:
        """The live window up to the slot, less any entries that are still being written beside it."""
        window = self._windows.get(journal.name.run)
        if window is None or window.start != slot.window:
            window = _Window(slot.window)
        positions = range(slot.window, slot.position)
        if wanted := list(filterfalse(window.entries.__contains__, positions)):
            found = await journal.find_all(wanted)
            for position, entry in zip(wanted, found, strict=True):
                if entry is None and (position < slot.settled or position == slot.window):
                    raise journal.missing(position)
            await self._add(journal, window, [entry for entry in found if entry])
        return View(list(filter(None, map(window.entries.get, positions))), window.private, window.bookmark)

    async def remember(self, journal: Journal, entry: Entry) -> None:
        if entry.opens_window:
            await self._add(journal, _Window(entry.position), [entry])
        elif (window := self._windows.get(journal.name.run)) and window.start == entry.header.window:
            await self._add(journal, window, [entry])

    async def find(self, journal: Journal, position: int) -> Entry | None:
        window = self._windows.get(journal.name.run)
        if window is None or position < window.start:
            return await journal.find(position)
        if position not in window.entries and (entry := await journal.find(position)):
            await self._add(journal, window, [entry])
        return window.entries.get(position)

    async def fetch(self, journal: Journal, name: str) -> Json | None:
        window = self._windows.get(journal.name.run)
        if window is None or not name.startswith("blobs/"):
            return await journal.fetch(name)
        if name not in window.blobs and (value := await journal.fetch(name)):
            window.blobs[name] = value
            window.size += size(to_json(value))
            self._windows[journal.name.run] = window
        return window.blobs.get(name)

    def forget(self, journal: Journal) -> None:
        self._windows.pop(journal.name.run, None)

    async def _add(self, journal: Journal, window: _Window, entries: list[Entry]) -> None:
        private = await journal.private(entries)
        window.private |= private
        window.entries |= {entry.position: entry for entry in entries}
        window.size += sum(entry.size for entry in entries) + sum(len(c.encode()) for c in private.values())
        self._windows[journal.name.run] = window


class CachedJournal(Journal):
    """For a reader that goes over the live window's entries and blobs again and again."""

    def __init__(self, journal: Journal, windows: WindowCache) -> None:
        super().__init__(journal.store, journal.name)
        self._journal, self._windows = journal, windows

    async def find(self, position: int) -> Entry | None:
        return await self._windows.find(self._journal, position)

    async def fetch(self, name: str) -> Json | None:
        return await self._windows.fetch(self._journal, name)
