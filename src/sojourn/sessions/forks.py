"""Choosing where a fork starts, once the journal has all that its source has acknowledged."""

import asyncio
from contextlib import suppress

from sojourn.core.contracts import CLOSE_SESSION, RECORD
from sojourn.core.errors import NotFound, Refused
from sojourn.core.inputs import Origin
from sojourn.core.status import Status
from sojourn.journal.checkpoints import end_of
from sojourn.sessions.backend import Backend, describe, query_status
from sojourn.sessions.statuses import behind, forecast, published

CATCH_UP_SECONDS = 30


class Unrecorded(Refused):
    """A change that a fork would miss waits for a worker."""


async def origin(backend: Backend, source: Status, at: int | None, before: int | None, clean: bool) -> Origin:
    """With no checkpoint, one that will do no more work is taken from its very end, unanswered messages included."""
    if at is not None and before is not None:
        raise Refused("A fork starts at a checkpoint or before a step; give one of `at` and `before`.")
    journal, from_end = backend.journal(source.journal), at is None and before is None
    if not (source.entries or await journal.find(0)):
        raise NotFound(f"Session {source.id} has not begun, so it has no checkpoint to fork from.")
    source = await _caught_up(backend, source, from_end=from_end)
    await catch_up_successors(backend, source.successor)
    end = await end_of(journal, source.entries)
    if not end.origin.entries:
        raise journal.missing(0)
    if from_end and end.origin.entries < source.entries:
        raise Refused(
            f"The store has {end.origin.entries} of session {source.id}'s {source.entries} entries, as after a "
            "restore, so a fork may repeat what it did since. Check that, and then fork it at checkpoint "
            f"{end.last_checkpoint}."
        )
    if at is not None and not 0 <= at <= end.last_checkpoint:
        raise NotFound(f"Session {source.id} has no checkpoint {at}; they run from 0 to {end.last_checkpoint}.")
    if before is not None:
        if not 1 <= before <= end.steps:
            raise NotFound(f"Session {source.id} has no step {before}; it has taken {end.steps}.")
        at = before - 1
    if from_end and (source.state == "closed" or source.closing):
        return end.left_off.model_copy(update={"clean": clean})
    at = end.current_checkpoint if from_end else at
    return end.origin.model_copy(update={"checkpoint": at, "before": before, "clean": clean})


async def catch_up_successors(backend: Backend, successor: str | None) -> None:
    """Whatever carries on from a session takes the grants of its last successor."""
    with suppress(NotFound):
        while successor:
            status = await published(backend, successor, await describe(backend.client, successor))
            successor = (await _caught_up(backend, status, from_end=False)).successor


async def _caught_up(backend: Backend, status: Status, *, from_end: bool) -> Status:
    clock = asyncio.get_running_loop().time
    deadline = clock() + CATCH_UP_SECONDS
    while status.state != "closed":
        if (live := await query_status(backend.client, status.id)) is None:
            return await _without_a_worker(backend, status.id, from_end=from_end)
        if live.run != status.run:  # It has closed, and its id has passed to the next session of its thread.
            return status.model_copy(update={"closing": True})
        if not live.unrecorded or live.state == "closed":
            return live
        if clock() >= deadline:
            raise behind(status)
        await asyncio.sleep(0.05)
    return status


async def _without_a_worker(backend: Backend, session: str, *, from_end: bool) -> Status:
    """The session may have taken a change, and been about to write it when its worker left."""
    ahead, run = await forecast(backend, session), await describe(backend.client, session)
    due = {each.activity_type.name for each in run.raw_description.pending_activities} if run else set()
    closing = bool(ahead.status.closing or ahead.stop or CLOSE_SESSION.name in due)
    moves_the_end = ahead.rewinds or (closing and ahead.messages)
    if ahead.changes_grants or RECORD.name in due or (from_end and moves_the_end):
        what = "new grants" if ahead.changes_grants else "changes"
        raise Unrecorded(f"Session {session} has {what} that no worker has recorded; start one, and then fork it.")
    return ahead.status.model_copy(update={"closing": closing})
