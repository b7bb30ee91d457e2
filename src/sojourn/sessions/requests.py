"""One request, open or not: who decided it, and what came of that."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from sojourn.core.entries import Entry, Unreadable
from sojourn.core.events import Decided, Replied, Requested
from sojourn.core.status import Pending, Status
from sojourn.journal import stored
from sojourn.journal.journal import Journal
from sojourn.journal.restore import as_pending, restore_requests
from sojourn.sessions.backend import Backend
from sojourn.sessions.outcomes import Outcome, outcome_of
from sojourn.sessions.statuses import behind, status_of
from sojourn.sessions.thread import Thread

RECORDING_SECONDS = 10
"""How long to wait for a decision that the session has taken to reach its journal."""


@dataclass(frozen=True)
class RequestRecord:
    request: Pending
    is_pending: bool = False
    decision: Decided | None = None
    """The one that closed the request, once the journal has it."""
    outcome: Outcome | None = None

    @property
    def is_open(self) -> bool:
        return self.is_pending and self.request.decision is None

    @property
    def may_change(self) -> bool:
        return self.decision is None or (self.outcome is not None and self.outcome.kind == "waiting")


async def find_in_thread(backend: Backend, status: Status, id: str) -> RequestRecord | None:
    """A link to a request outlasts its session, whose id may since have passed to the next."""
    if record := await find(backend.journal(status.journal), status, id):
        return record
    with suppress(Unreadable):
        for part in reversed((await Thread.of(backend, status)).earlier):
            if step := await _step_of(part.journal, len(part.positions), id):
                return await _record(part.journal, await status_of(backend, part.card), step, id)
    return None


async def find(journal: Journal, status: Status, id: str) -> RequestRecord | None:
    """None if it is neither pending nor in the journal."""
    if request := next((request for request in status.pending if request.id == id), None):
        return RequestRecord(await _whole(journal, request), is_pending=True)
    clock = asyncio.get_running_loop().time
    deadline = clock() + RECORDING_SECONDS
    while True:
        is_behind = await _is_behind(journal, status)  # It may have been decided before even the asking was written.
        record = await _recorded(journal, status, id)
        if status.state == "closed" or (record.decision if record else not is_behind):
            return record
        if clock() >= deadline:
            if record:
                return record
            raise behind(status)
        await asyncio.sleep(0.1)


async def _is_behind(journal: Journal, status: Status) -> bool:
    if status.state == "closed" or not (status.entries and status.unrecorded):
        return False
    return len(await stored.positions(journal, status.entries)) < status.unrecorded


async def _recorded(journal: Journal, status: Status, id: str) -> RequestRecord | None:
    step = await _step_of(journal, status.entries, id)
    return await _record(journal, status, step, id) if step else None


async def _step_of(journal: Journal, settled: int, id: str) -> list[Entry]:
    """From the request, or the reply that made its call, to the reply after its decision. It reads from the end."""
    found: list[Entry] = []
    asked, is_decided = None, False
    async for entry in stored.latest(journal, settled, None):
        if isinstance(event := entry.event, Replied) and not (asked or is_decided):
            found.clear()
        found.append(entry)
        is_decided |= isinstance(event, Decided) and event.request == id
        if isinstance(event, Requested) and event.id == id:
            asked = event.request
        if asked and (asked.call is None or isinstance(event, Replied)):
            break
    return found[::-1] if asked else []


async def _record(journal: Journal, status: Status, step: list[Entry], id: str) -> RequestRecord:
    asked = next(each.event.request for each in step if isinstance(each.event, Requested) and each.event.id == id)
    request = await _whole(journal, as_pending(asked, status, {}))
    for index, entry in enumerate(step):
        if isinstance(decided := entry.event, Decided) and decided.request == id and not decided.leaves_open:
            return RequestRecord(request, decision=decided, outcome=await outcome_of(journal, status, step, index))
    return RequestRecord(request)


async def _whole(journal: Journal, request: Pending) -> Pending:
    with suppress(Unreadable):
        [request] = await restore_requests(journal, [request])
    return request
