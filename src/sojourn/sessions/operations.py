"""Sending an operation: as an update if a worker answers, and otherwise as a signal that is checked here first."""

import asyncio
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from itertools import takewhile

from temporalio.client import Client, WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError
from temporalio.common import RawValue
from temporalio.exceptions import FailureError
from temporalio.service import RPCError, RPCStatusCode

from sojourn.core import contracts
from sojourn.core.entries import Unreadable
from sojourn.core.errors import NotFound, Refused, SessionBusy, SojournError
from sojourn.core.held import Forecast
from sojourn.core.history import FULL, HistorySize, has_room
from sojourn.core.operations import (
    CLOSING,
    NOT_OPEN,
    OWN_UPDATE,
    Answer,
    Decision,
    Deny,
    Operation,
    Rewind,
    SendMessage,
    request_for,
    sent_as,
)
from sojourn.core.rulings import account
from sojourn.core.status import Status
from sojourn.journal.checkpoints import end_of
from sojourn.sessions import completion, held, repeats, requests
from sojourn.sessions.backend import (
    Backend,
    IsBatch,
    Run,
    describe,
    handle,
    no_such_session,
    query_status,
    temporal_errors,
)
from sojourn.sessions.statuses import behind, forecast, journal_of, published, status_in, with_all_requests

UPDATE_SECONDS = 10


class Closed(Refused):
    """The session has closed, so it takes no more operations."""


class HistoryFull(SessionBusy):
    """Unlike after other kinds of Unavailable, the session certainly did not get the operation."""


async def submit(backend: Backend, session: str, operation: Operation) -> bool:
    """True if a worker has carried it out, now or when it was first sent."""
    try:
        return await _send(backend, session, operation)
    except IsBatch:
        raise
    except Refused as problem:
        with suppress(Unreadable):
            return await _after_refusal(backend, session, operation, problem)
        raise


async def _send(backend: Backend, session: str, operation: Operation) -> bool:
    client = backend.client
    status = await published(backend, session, run := await describe(client, session))
    if run is None or status.state == "closed":
        raise await _closed(backend, status)
    await require_room(client, run, type(operation))
    if isinstance(operation, Answer | Deny) and await _is_about_an_event(backend, operation, run, status):
        await completion.decide(backend, status, operation)
        return await query_status(client, session) is not None
    try:
        with temporal_errors(session):
            if await query_status(client, session):
                if await _update(client, session, operation, update := OWN_UPDATE + uuid.uuid4().hex):
                    return True
                operation.token = sent_as(operation, update).token
            await _signal(backend, session, operation)
    except NotFound:
        raise await _closed(backend, await published(backend, session, await describe(client, session))) from None
    return False


async def _after_refusal(backend: Backend, session: str, operation: Operation, problem: Refused) -> bool:
    """It may be a repeat of one that was carried out. Otherwise, say who came first, if anyone did."""
    is_late = isinstance(problem, Closed) or str(problem).startswith(NOT_OPEN)
    if not (operation.token or (is_late and (operation.known_as or operation.request))):
        raise problem
    status = (await forecast(backend, session)).status
    journal = backend.journal(status.journal)
    # First, since it waits for a decision that has been taken to reach the journal.
    record = await requests.find_in_thread(backend, status, operation.request) if operation.request else None
    if operation.known_as and await repeats.is_recorded(journal, status, operation.known_as):
        if isinstance(operation, SendMessage) and operation.upload:
            await backend.store.delete(operation.upload)
        return True
    if record and (decided := record.decision):
        expired = f"expired at {record.request.expires_at:%Y-%m-%d %H:%M:%S} UTC"
        how = expired if decided.ruling == "expired" else f"was already {account(decided)}"
        said = [f"Request {decided.request} {how}.", decided.reason, str(problem) * isinstance(problem, Closed)]
        raise type(problem)(" ".join(filter(None, said)))
    if operation.token and record and not record.is_pending and status.state != "closed":
        raise behind(status)  # The decision that it has yet to record may be this one.
    raise problem


async def _is_about_an_event(backend: Backend, decision: Decision, run: Run, status: Status) -> bool:
    """Raises Refused if it is, and cannot settle it."""
    status = await with_all_requests(backend, status)
    if not any(request.id == decision.id and request.kind == "event" for request in status.pending):
        return False
    request_for(decision, status.pending, datetime.now(UTC))
    ahead = await held.forecast(backend.client, run, status)
    if ahead.withdraws(decision.id):  # Of results, the store says which came first.
        ahead.check(decision)
    return True


async def require_room(client: Client, run: Run, kind: type[Operation]) -> None:
    """Temporal acknowledges signals until it terminates the run, and what the run had yet to record is then lost."""
    if has_room(HistorySize(run.history_length, run.raw_info.history_size_bytes), kind):
        return
    if await query_status(client, run.id):
        raise _full(run.id, FULL)
    raise _full(
        run.id,
        f"its history is full, and task queue {run.task_queue} has no worker, or a busy one",
    )


async def _update(client: Client, session: str, operation: Operation, id: str) -> bool:
    """False if the worker went away. It may have arrived, or may yet."""
    try:
        async with asyncio.timeout(UPDATE_SECONDS):
            payload = contracts.pack(operation)
            await handle(client, session).execute_update(operation.name, payload, id=id, result_type=RawValue)
    except (TimeoutError, WorkflowUpdateRPCTimeoutOrCancelledError):
        return False
    except RPCError as error:
        if error.status == RPCStatusCode.FAILED_PRECONDITION:  # As when the run has had all the updates that it may.
            return False
        raise
    except WorkflowUpdateFailedError as error:
        reason = error.cause.message if isinstance(error.cause, FailureError) else str(error.cause)
        if reason.startswith(FULL):
            raise _full(session, FULL) from None
        raise (Closed if reason.startswith(CLOSING) else Refused)(reason) from None
    return True


async def _signal(backend: Backend, session: str, operation: Operation) -> None:
    """Two senders may both pass the check. The history then says whose signal came first, and so counts."""
    client = backend.client
    if (run := await describe(client, session)) is None or run.close_time:
        raise no_such_session(session)
    status = await with_all_requests(backend, await status_in(run))
    before = await held.forecast(client, run, status)
    if not before.has(operation):
        before.check(operation)
    elif not (isinstance(operation, SendMessage) and operation.upload):  # The session deletes a repeat's upload.
        return
    if isinstance(operation, Rewind):
        end = await end_of(await journal_of(backend, status), status.entries)
        if not end.origin.entries or operation.checkpoint > end.last_checkpoint:
            raise Refused(f"there is no checkpoint {operation.checkpoint}; `sojourn checkpoints` lists them")
    await handle(client, session).signal(operation.name, contracts.pack(operation))
    with suppress(SojournError):  # Temporal has it. This only waits until the next check or status would see it.
        await held.until_shown(client, session)
    if operation.request:
        signals = await held.signals_since(client, run)
        earlier = list(takewhile(lambda signal: signal.payload != operation, signals))
        if len(earlier) < len(signals) and not (ahead := Forecast(status, earlier, datetime.now(UTC))).has(operation):
            ahead.check(operation)


async def _closed(backend: Backend, status: Status) -> Closed:
    if status.successor:
        return Closed(f"Session {status.id} has closed (handed_off); send this to its successor, {status.successor}.")
    reason = f" ({status.stop_reason})" if status.stop_reason else ""
    card = await backend.cards.get(status.journal)
    if card.erased_at if card else not status.entries:
        why = "has been erased" if card else "never began"
        return Closed(f"Session {status.id} has closed{reason}, and {why}; start a new one.")
    return Closed(f"Session {status.id} has closed{reason}; use `sojourn fork` to carry on.")


def _full(session: str, why: str) -> HistoryFull:
    return HistoryFull(f"Session {session} did not take this: {why}. Send it again later.")
