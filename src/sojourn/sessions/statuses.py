"""A session's status without a worker: from its memo or, once Temporal has forgotten it, from its card."""

from collections.abc import Collection
from contextlib import suppress

from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus
from temporalio.common import RawValue

from sojourn.core import contracts, visibility
from sojourn.core.entries import Unreadable
from sojourn.core.errors import NotFound, SessionBusy
from sojourn.core.held import Forecast
from sojourn.core.status import CUT_SHORT, Pending, Status, cut_short, stop_reason_for
from sojourn.core.text import clean, line
from sojourn.journal.cards import Card
from sojourn.journal.journal import Journal
from sojourn.journal.restore import restore_requests, restore_unlisted, status_from_card
from sojourn.sessions import held
from sojourn.sessions.backend import Backend, Run, close_event, describe, message_of, no_such_session, temporal_errors
from sojourn.sessions.runs import Runs

_OPEN = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)


async def published(backend: Backend, session: str, run: Run | None) -> Status:
    """`run` has the id now. The tombstone speaks for an erased session, even while Temporal still has its history."""
    if run is None:
        if not (latest := await backend.cards.latest(session)):
            raise no_such_session(session)
        return await status_from_card(backend.store, latest)
    status = await status_in(run, backend.client)
    card = await backend.cards.get(status.journal) if status.state == "closed" else None
    return await status_from_card(backend.store, card) if card and card.erased_at else status


async def last_begun(backend: Backend, session: str) -> Status:
    """A start that was refused, as a repeat is, takes the id from the session that has the journal."""
    status = await published(backend, session, run := await describe(backend.client, session))
    if not run or status.state != "closed" or status.entries or not (card := await backend.cards.latest(session)):
        return status
    # Whoever asks has been let in by the owner and the task queue of the refused one.
    is_alike = card.owner == status.owner and card.task_queue in (None, run.task_queue)
    return await status_of(backend, card) if is_alike and card.journal != status.journal else status


async def forecast(backend: Backend, session: str) -> Forecast:
    """The published status with all its requests, and the operations that wait for a worker."""
    status = await published(backend, session, run := await describe(backend.client, session))
    return await held.forecast(backend.client, run, await with_all_requests(backend, status))


def behind(status: Status) -> SessionBusy:
    return SessionBusy(f"Session {status.id} has changes that it has yet to record; try again later.")


async def pending_now(backend: Backend, session: str, ids: Collection[str]) -> list[Pending]:
    """Those of the requests that the session still has, whole if this store has them."""
    pending: list[Pending] = []
    with suppress(NotFound, Unreadable):
        status = (await forecast(backend, session)).status
        pending = [request for request in status.pending if request.id in ids]
        return await restore_requests(backend.journal(status.journal), pending)
    return pending


async def status_of(backend: Backend, card: Card) -> Status:
    """Of that very session, though its id has passed to another."""
    run = None if card.erased_at else await Runs(backend.client, card.journal).latest()
    return await (status_in(run, backend.client) if run else status_from_card(backend.store, card))


async def with_all_requests(backend: Backend, status: Status) -> Status:
    """A reader with another store keeps the count of those that the memo had no room for."""
    with suppress(Unreadable):
        return await restore_unlisted(backend.journal(status.journal), status)
    return status


async def status_in(run: WorkflowExecution, client: Client | None = None) -> Status:
    """From the memo, corrected for what a workflow cannot publish: that it never ran, or was terminated.

    With a client, Temporal is also asked why it ended the run. That is one more request, so a list does without.
    """
    with temporal_errors():
        memo = await run.memo_value(visibility.MEMO, None, type_hint=RawValue)
    if memo:
        status = contracts.unpack_status(memo)
    else:
        attributes = run.typed_search_attributes
        agent, owner = (visibility.value_of(attributes.get(key)) for key in (visibility.AGENT, visibility.OWNER))
        status = Status(
            id=run.id,
            run=run.raw_info.first_run_id or run.run_id,
            root=run.id,
            agent=agent or "unknown",
            owner=owner,
            started_at=run.start_time,
            state="running",
            detail=f"No worker has taken it up yet; start one on the task queue {run.task_queue}.",
        )
    if run.status == WorkflowExecutionStatus.PAUSED:
        status.detail = "Its workflow has been paused in Temporal, and does nothing until it is unpaused there."
    elif run.status and run.status not in _OPEN and status.state != "closed":
        how, close = run.status.name.lower().replace("_", " "), client and await close_event(client, run)
        why = ""
        if client and close:
            why = close.workflow_execution_terminated_event_attributes.reason
            why = why or await message_of(client, run.id, close.workflow_execution_failed_event_attributes.failure)
        reason = f" ({line(clean(why), 500).removesuffix('.')})" if why else ""
        return cut_short(status, stop_reason_for(run.status.name), f"{CUT_SHORT}: {how}{reason}.")
    return status


async def journal_of(backend: Backend, status: Status) -> Journal:
    """Raises Unreadable if the session began in another store."""
    journal = backend.journal(status.journal)
    if status.entries and await backend.store.get(journal.key(0)) is None:
        raise journal.missing(0)
    return journal


async def find_card(backend: Backend, session: str, run: str | None = None) -> Card:
    """Of the latest session with that id, or the one that began with `run`."""
    latest = await describe(backend.client, session)  # First: a session files its card before it publishes an entry.
    cards = {card.journal.run: card for card in await backend.cards.of(session)}
    if latest:
        current = cards.pop(latest.raw_info.first_run_id, None) or placeholder_card(backend, await status_in(latest))
        cards[current.journal.run] = current
    if not cards:
        raise no_such_session(session)
    if run is not None and run not in cards:
        raise NotFound(f"No session {session} began with the run {run!r:.80}; choose one of {', '.join(cards)}.")
    return cards[run or list(cards)[-1]]


async def require_content(backend: Backend, card: Card, wanted: str) -> None:
    """Raises unless the session has begun and has not been erased."""
    session = card.journal.session
    if card.erased_at:
        raise Unreadable(
            f"Session {session} was erased on {card.erased_at:%Y-%m-%d} by {card.erased_by}; "
            "`sojourn audit` shows what remains."
        )
    if await backend.cards.get(card.journal) is None:
        detail = (await status_of(backend, card)).detail or ""
        raise NotFound(f"Session {session} has not begun, so it has no {wanted}. {detail}".strip())


def placeholder_card(backend: Backend, status: Status) -> Card:
    """For a session that has no card because no worker ever opened it."""
    if status.entries:
        raise backend.journal(status.journal).missing(0)
    return Card(journal=status.journal, agent=status.agent, owner=status.owner, started_at=status.started_at)
