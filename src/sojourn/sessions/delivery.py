"""The one rule for every trigger: an event reaches a session once, however often it is delivered.

The event becomes a message with an id, and goes to whichever session has the session id. Three things keep it
from counting twice, and none is a lock, so a sender may die at any point:

- An open session drops a message whose id it has had, its first message included.
- A worker writes the event's receipt as it journals the message, so a closed session has left all of its own.
  The sender writes it too, once Temporal has the event, for a session that never gets to journal anything.
- The worker that opens a session chooses what it carries on from, and drops an event that another has taken.
  Only it can: Temporal cannot make a start depend on which session had the id last.
"""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from temporalio.client import WorkflowFailureError
from temporalio.common import RawValue

from sojourn.agent.start import Start
from sojourn.core import contracts
from sojourn.core.errors import NotFound, Refused, SessionBusy
from sojourn.core.inputs import JournalId, SessionInput
from sojourn.core.operations import SendMessage
from sojourn.core.text import clean, fingerprint
from sojourn.journal.threads import Threads, message_id
from sojourn.sessions.backend import Backend, Run, describe, temporal_errors
from sojourn.sessions.forks import Unrecorded, catch_up_successors
from sojourn.sessions.operations import require_room
from sojourn.sessions.starts import AlreadyStarted, launch
from sojourn.sessions.statuses import status_in
from sojourn.sessions.uploads import uploaded_if_large

Outcome = Literal["started", "sent", "continued", "ignored", "duplicate"]

CLOSE_SECONDS = 5
MAX_RACES = 20
"""Each race that is lost means that the session opened, closed or began a new run in the meantime."""


@dataclass(frozen=True)
class Delivery:
    session: str
    outcome: Outcome


@dataclass(frozen=True)
class _LatestSession:
    """The last session to have had an id."""

    journal: JournalId
    agent: str
    owner: str | None
    open_run: Run | None = None
    successor: str | None = None


async def deliver(backend: Backend, agent: str, start: Start, event_id: str, by: str | None) -> Delivery:
    if not isinstance(event_id, str) or not event_id.strip():
        raise Refused("event_id: it is missing or empty; give text that is the same on every delivery")
    session, threads = start.id or _session_id_for(event_id), Threads(backend.store)
    given = start.as_input(agent, {"message": "to come", "by": by})
    given.event = event = message_id(given.agent, event_id)
    for _ in range(MAX_RACES):
        # In this order: a session that closed before the latest was seen has written its receipts.
        latest = await _latest_session(backend, session)
        successor = await _open_successor(backend, latest) if start.if_running == "send" else None
        if recipient := await threads.taker(event):
            return Delivery(recipient.session, "duplicate")
        with suppress(AlreadyStarted, NotFound):
            recipient, outcome = await _send_or_start(backend, session, latest, successor, start, given)
            await threads.take(event, recipient)
            return Delivery(recipient.session, outcome)
    raise SessionBusy(f"Session {session} kept changing while the event was delivered; deliver it again.")


async def _latest_session(backend: Backend, session: str) -> _LatestSession | None:
    if run := await describe(backend.client, session):
        status = await status_in(run)
        if status.closing and not run.close_time:
            await _until_closed(backend, run)
            return await _latest_session(backend, session)
        open_run = None if run.close_time else run
        return _LatestSession(status.journal, status.agent, status.owner, open_run, status.successor)
    if (card := await backend.cards.latest(session)) is None:
        return None
    successor = await backend.cards.successor_of(card.journal) if card.stop_reason == "handed_off" else None
    return _LatestSession(card.journal, card.agent, card.owner, None, successor.journal.session if successor else None)


async def _open_successor(backend: Backend, latest: _LatestSession | None) -> _LatestSession | None:
    """The session that has the conversation now, if this one has closed by handing it off."""
    while latest and not latest.open_run and latest.successor:
        before, latest = latest, await _latest_session(backend, latest.successor)
        # Under format 1 it has no owner until it has opened. If it was erased, its id may be another owner's.
        is_child = latest and latest.open_run and latest.open_run.parent_id == before.journal.session
        if not latest or not (is_child or latest.owner == before.owner):
            return None
        if latest.open_run:
            return latest
    return None


async def _until_closed(backend: Backend, run: Run) -> None:
    """A session that is closing would never answer the event, and a stream of them would keep it from closing."""
    try:
        async with asyncio.timeout(CLOSE_SECONDS):
            with suppress(WorkflowFailureError, NotFound), temporal_errors(run.id):
                await backend.client.get_workflow_handle(run.id, run_id=run.run_id, result_type=RawValue).result()
    except TimeoutError:
        raise SessionBusy(f"Session {run.id} is closing; deliver the event again once it has.") from None


async def _send_or_start(
    backend: Backend,
    session: str,
    latest: _LatestSession | None,
    successor: _LatestSession | None,
    start: Start,
    given: SessionInput,
) -> tuple[JournalId, Outcome]:
    """Raises AlreadyStarted or NotFound if the latest session, or its open successor, is no longer as it was seen."""
    taker = successor or latest
    if latest and taker:
        wanted = start.if_running if taker.open_run else start.if_closed
        if wanted == "ignore" and latest.agent == given.agent:
            return latest.journal, "ignored"
        await _require_same_thread(backend, latest, given)
        if taker.open_run:
            await require_room(backend.client, taker.open_run, SendMessage)
        else:
            try:
                await catch_up_successors(backend, latest.successor)
            except Unrecorded:
                raise SessionBusy(f"A successor of {session} waits for a worker; deliver the event again.") from None
    agent = successor.agent if successor else given.agent
    async with uploaded_if_large(backend, agent, start.message, start.files) as (text, upload):
        if taker and taker.open_run:
            message = SendMessage(text=clean(text), upload=upload, id=given.event, by=given.by)
            run = backend.client.get_workflow_handle(taker.open_run.id, run_id=taker.open_run.run_id)
            with temporal_errors(run.id):
                await run.signal(message.name, contracts.pack(message))
            return taker.journal, "sent"
        given = given.model_copy(update={"message": clean(text), "upload": upload})
        journal = await launch(backend, session, given, reuse_id=latest is not None)
        return journal, "continued" if latest else "started"


async def _require_same_thread(backend: Backend, latest: _LatestSession, given: SessionInput) -> None:
    """An erased session has no owner, and nothing to carry on from."""
    if (latest.agent, latest.owner) != (given.agent, given.owner):
        card = await backend.cards.get(latest.journal)
        if not (card and card.erased_at):
            differs = "agent" if latest.agent != given.agent else "owner"
            raise Refused(f"Session {latest.journal.session} has another {differs}; give this event another id.")


def _session_id_for(event_id: str) -> str:
    """The event's id itself, if it is fit to be typed."""
    if re.fullmatch(r"\w[\w.:-]{0,199}", event_id, re.ASCII):
        return event_id
    return f"{'-'.join(re.findall('[A-Za-z0-9]+', event_id[:100]))}-{fingerprint(event_id, length=24)}".lstrip("-")
