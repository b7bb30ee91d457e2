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
    with suppress(Unreadable):
        while listed := view.opening.brief.sources:
            for source in listed:
                yield source
            view = await Journal(store, listed[-1].journal).view(0, 1)
