"""What became of a session's work after it handed off, for a fork or the next session of its thread."""

from typing import NamedTuple

from sojourn.core.brief import Content
from sojourn.core.events import Returned
from sojourn.core.window.view import Effects, View, effects_so_far
from sojourn.journal.cards import Cards
from sojourn.journal.checkpoints import end_of
from sojourn.journal.journal import Journal


class Successors(NamedTuple):
    effects: list[Effects]
    """Each one's own, without those that it was handed."""
    unanswered: list[Content]
    """The messages that the last of them closed without answering."""


async def successors_of(journal: Journal, view: View) -> Successors:
    """Along the chain, up to one that has been erased or has yet to begin. `view` is the journal's last window."""
    effects: list[Effects] = []
    has_closed = False
    while _handed_off(view) and (card := await Cards(journal.store).successor_of(journal.name)) and not card.erased_at:
        journal, has_closed = Journal(journal.store, card.journal), card.closed_at is not None
        end = (await end_of(journal, card.entries)).origin
        opened, view = await journal.view(0, 1), await journal.view(end.window, end.entries)
        effects.append(effects_so_far(view).after(opened.brief.effect_count))
    left = view.brief.unanswered if has_closed and not _handed_off(view) else []
    return Successors(effects, [await journal.whole_message(said.content) for said in left])


def _handed_off(view: View) -> bool:
    return any(result.tool == "handoff" and result.child for result in view.in_step(Returned))
