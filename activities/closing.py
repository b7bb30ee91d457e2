"""A session's end, with a close in its journal or without."""

from datetime import UTC, datetime

from sojourn.core.contracts import CleanUpTask, CloseReceipt, CloseTask
from sojourn.core.events import Closed
from sojourn.core.wire import Wire
from sojourn.journal.cards import Cards
from sojourn.journal.journal import Journal
from sojourn.store import Store

from . import telemetry
from .deployment import Deployment
from .slots import SlotWriter


async def close_session(deployment: Deployment, writer: SlotWriter, task: CloseTask) -> CloseReceipt:
    async def closed() -> Closed:
        return Closed(status=deployment.redactor.status(task.status))

    entry, view = await writer.fill(closed, harmless=True), writer.view
    await _end(deployment, writer.journal, entry.header.at, task.status.stop_reason, entry.position)
    return CloseReceipt(link=entry.link, notify=deployment.has_hooks(view.boundary), suspects=view.suspects or None)


async def clean_up(deployment: Deployment, store: Store, task: CleanUpTask) -> Wire:
    """It decodes no entry, since a damaged one may be why the session has no close."""
    journal, card = Journal(store, task.journal), await Cards(store).get(task.journal)
    if card is None and await store.get(journal.key(0)) is None:
        raise journal.missing(0)
    if card and card.closed_at and card.close_entry and await store.get(journal.key(card.close_entry + 1)) is None:
        # The journal does end in a close, as after a Temporal reset of a session that had finished.
        await _end(deployment, journal, card.closed_at, card.stop_reason, card.close_entry)
    else:
        await _end(deployment, journal, datetime.now(UTC), task.stop_reason, None)
    if card:
        if not card.closed_at:
            telemetry.count_unrecorded_close(card.agent, task.stop_reason, opened=True)
        await deployment.usage.close_account(card)
    return Wire()


async def _end(
    deployment: Deployment, journal: Journal, at: datetime, stop_reason: str | None, entry: int | None
) -> None:
    """The card comes first: a late writer that finds it open leaves its temporary blobs for this to delete."""
    await Cards(journal.store).mark_closed(journal.name, at, stop_reason, entry)
    await journal.delete_temporary()
    deployment.windows.forget(journal)
    await deployment.workspaces.discard(journal.prefix)
