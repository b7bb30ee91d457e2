"""Bringing a long journal's outline up to date, now and then, from the window that the worker has at hand."""

import asyncio
from contextlib import suppress

from sojourn.core.entries import Entry, Unreadable
from sojourn.core.events import Closed, Replied
from sojourn.core.window.view import View
from sojourn.journal import outline
from sojourn.journal.journal import Journal
from sojourn.store import StoreUnavailable

from .deployment import Deployment
from .retrying_store import RetryingStore
from .slots import SlotWriter

STEPS_APART = 256
WAIT_SECONDS = 1
"""After this it goes on in the background, as it must for a long journal that has had no outline."""


async def keep_outline(deployment: Deployment, writer: SlotWriter) -> None:
    """The session does not depend on it. What is left undone now is done the next time."""
    if not ((entry := writer.entry) and _is_due(entry, writer.view)):
        return
    journal = Journal(RetryingStore(deployment.hang_detector), writer.slot.journal)
    at_hand = {each.position: each for each in (*writer.view.entries, entry)}

    async def extend() -> None:
        with suppress(StoreUnavailable, Unreadable):
            await outline.extend(journal, entry.position + 1, at_hand)

    await asyncio.wait([deployment.in_background(extend())], timeout=WAIT_SECONDS)


def _is_due(entry: Entry, view: View) -> bool:
    """As a window opens, at the close, every so many steps, and as a window's first turn ends, before a rest."""
    if entry.position < outline.FEWEST_ENTRIES:
        return False
    if not isinstance(reply := entry.event, Replied):
        return entry.opens_window or isinstance(reply, Closed)
    if entry.header.step % STEPS_APART == STEPS_APART - 1:
        return True
    return reply.ends_turn and not any(other.ends_turn and other is not reply for other in view.all(Replied))
