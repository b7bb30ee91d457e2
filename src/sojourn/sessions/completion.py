"""Giving a waiting call its result. It goes through the store, and Temporal is told only that it is there."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from sojourn.agent.later import Complete
from sojourn.agent.results import from_result
from sojourn.core import contracts
from sojourn.core.brief import Content
from sojourn.core.errors import NotFound, Refused
from sojourn.core.events import Replied
from sojourn.core.inputs import JournalId
from sojourn.core.operations import Answer, Deny
from sojourn.core.requests import ARRIVAL, Arrival
from sojourn.core.status import Status
from sojourn.core.text import without_callbacks
from sojourn.core.window import prompts
from sojourn.core.wire import Name, Wire, parse
from sojourn.journal import stored
from sojourn.journal.mailbox import Address, Mailbox, Result
from sojourn.journal.result_keys import Completion, ResultKey
from sojourn.sessions.backend import Backend, describe, handle, temporal_errors
from sojourn.sessions.statuses import journal_of

MAX_RESULT_BYTES = 25 * 1024 * 1024


class _Sender(Wire):
    by: Name | None = None


async def complete(backend: Backend, given: Complete, by: str | None, secrets: Sequence[str]) -> Completion:
    result = await result_of(given.result, by, secrets, error=given.error)
    return await ResultKey(backend.store, given.owner, str(given.key)).complete(result, partial(_wake, backend))


async def deliver(backend: Backend, address: Address, result: Result) -> Completion:
    outcome = await Mailbox(backend.store, address).deliver(result, partial(_wake, backend))
    return Completion(address.journal.session, outcome)


async def decide(backend: Backend, status: Status, decision: Answer | Deny) -> None:
    """An operator's word on an `event` request is one more result, so that the first of them all stands."""
    if isinstance(decision, Answer):
        result = await result_of(decision.text, decision.by, [])
    else:
        note = f" Their note: {decision.note}" if decision.note else ""
        result = await result_of(prompts.no_result(f"{decision.by} ended the wait for it.{note}"), decision.by, [])
        result.error = result.denial = True
    result.id = decision.token or result.id
    await settle(backend, status, decision.id, result)


async def settle(backend: Backend, status: Status, request: str, result: Result) -> None:
    """Raises Refused unless the result is the one that stands."""
    journal = await journal_of(backend, status)
    async for entry in stored.entries(journal, status.window):
        for call in entry.event.calls if isinstance(entry.event, Replied) else ():
            if (address := Address.of(journal.name, entry, call["id"])).request == request:
                if (await deliver(backend, address, result)).outcome == "duplicate":
                    raise Refused(f"{request} already has a result, and the first one stands")
                return
    raise Refused(f"{request} is not a request of kind event, so it waits for no result from outside")


async def result_of(value: object, by: str | None, secrets: Sequence[str], *, error: bool = False) -> Result:
    """The worker removes the app's secrets too, since not every sender knows them."""
    try:
        content = await from_result(value, secrets, MAX_RESULT_BYTES, "send a reference to the data instead")
    except Refused as problem:
        raise Refused(f"The result was refused: {problem}") from None
    content = Content(text=without_callbacks(content.text), files=content.files)
    return Result(content=content, at=datetime.now(UTC), by=parse(_Sender, {"by": by}).by, error=error or None)


async def _wake(backend: Backend, journal: JournalId, arrival: Arrival | None) -> bool:
    """The signal names no run, so that it follows a session that is continuing as new."""
    run = await describe(backend.client, journal.session)
    if run and not run.close_time and journal.run in (run.run_id, run.raw_info.first_run_id):
        with suppress(NotFound), temporal_errors(journal.session):
            if arrival:
                await handle(backend.client, journal.session).signal(ARRIVAL, contracts.pack(arrival))
            return True
    return False
