"""The journals that a session was forked from."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import NamedTuple

from sojourn.core.brief import Message, Source
from sojourn.core.entries import Unreadable
from sojourn.core.events import Started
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


class KeptTask(NamedTuple):
    task: Message
    source: Source
    """Only the entry that has it."""


async def task_kept_apart(journal: Journal, view: View) -> KeptTask | None:
    """For a task with files or a long text, which only the oldest journal has, unless that has been erased."""
    task = view.opening.brief.task
    if task.had_files or task.content.whole:
        oldest = [journal.name, *[source.journal async for source in sources_of(journal.store, view)]][-1]
        with suppress(Unreadable):
            started = (await Journal(journal.store, oldest).read(0)).event
            if isinstance(started, Started) and started.message and started.message.id == task.id:
                return KeptTask(started.message, Source(journal=oldest, entries=1))
    return None
