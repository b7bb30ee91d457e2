"""Storing the text so far of the replies that are streaming, for those who are watching."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

DRAFT_SECONDS = 0.5
"""The least time between two drafts of one reply."""
DRAFTS_PER_SECOND = 20
"""For a whole worker. Few are ever read, and each costs the store as much as an entry."""


class Drafts:
    """One worker's replies take turns, so that their drafts never crowd out the journal's writes."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()

    @contextmanager
    def showing(self, text: Callable[[], str], show: Callable[[str], Awaitable[None]]) -> Iterator[None]:
        following = asyncio.create_task(self._follow(text, show))
        try:
            yield
        finally:
            following.cancel()

    async def _follow(self, text: Callable[[], str], show: Callable[[str], Awaitable[None]]) -> None:
        shown = ""
        while True:
            await asyncio.sleep(DRAFT_SECONDS)
            if text() != shown:
                async with self._turn:
                    await asyncio.sleep(1 / DRAFTS_PER_SECOND)
                await show(shown := text())
