"""The journals that a session was forked from."""

from collections.abc import AsyncIterator
from contextlib import suppress

from sojourn.core.brief import Source
from sojourn.core.entries import Unreadable
from sojourn.core.window.view import View
from sojourn.journal.journal import Journal
from sojourn.store import Store


async def sources_of(store: Store, view: View) -> AsyncIterator[Source]:
    """Newest first. A compaction carries only a few, or a long thread would store them all again at each."""
    listed = view.opening.brief.sources
    while listed:
        for source in listed:
            yield source
        listed = await _behind(store, listed)


async def _behind(store: Store, listed: list[Source]) -> list[Source]:
    """The earlier sources, from the oldest listed journal that can still be read."""
    for erased, source in enumerate(reversed(listed)):
        with suppress(Unreadable):
            return (await Journal(store, source.journal).view(0, 1)).opening.brief.sources[erased:]
    return []
