"""Starting a batch, and watching and stopping it as one thing."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from temporalio.client import WorkflowFailureError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from sojourn.agent.batch import Batch
from sojourn.batches.members import READ_AT_ONCE, Members
from sojourn.batches.plans import Plan, StoredBatch
from sojourn.core import contracts, visibility
from sojourn.core.batches import BATCH_TYPE, BatchInput, BatchStatus, BatchTask, Progress
from sojourn.core.errors import NotFound, Refused
from sojourn.core.operations import Stop
from sojourn.core.slices import sliced
from sojourn.core.status import Status
from sojourn.core.text import label, line
from sojourn.sessions.backend import Backend, Run, close_event, describe, handle, message_of, query, temporal_errors
from sojourn.sessions.starts import AlreadyStarted, unused
from sojourn.sessions.uploads import check_files
from sojourn.store import StoreUnavailable

POLL_SECONDS = 0.5
PICK_UP = timedelta(seconds=5)
"""A batch that shows no progress after this long has no worker."""

_ANY_WORKER_ANSWERS = "__temporal_workflow_metadata"
_LEFT_OPEN = "Sessions that were open then run on: list them by their root, and stop each by its own id."


async def start(backend: Backend, agent: str, batch: Batch, id: str, by: str | None) -> bool:
    """False if the batch was there already. After `Unavailable`, start it again."""
    stored, is_new = StoredBatch(backend.store, id), False
    if await stored.plan() is None:
        await _check(backend, agent, batch, id)
        is_new = await stored.save(agent, batch, by)
    if not is_new and (plan := await _plan_of(backend, id)).agent != agent:
        raise Refused(f"The batch {id} is the agent {plan.agent}'s; choose another id.")
    if is_new or await stored.progress() is None:
        with suppress(WorkflowAlreadyStartedError), temporal_errors(starting=id):
            await backend.client.start_workflow(
                BATCH_TYPE,
                contracts.pack(BatchInput(batch=BatchTask(id=id))),
                id=id,
                task_queue=backend.task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                static_summary=label(f"batch · {agent}"),
            )
    return is_new


async def _check(backend: Backend, agent: str, batch: Batch, id: str) -> None:
    """A rival with the same id may be starting these very sessions, in which case nothing is wrong."""
    try:
        if await describe(backend.client, await unused(backend.cards, id)):
            raise AlreadyStarted(f"The id {id} is a session's; choose another.")
        for some in sliced([start.id for start in batch.all_starts if start.id], READ_AT_ONCE):
            await asyncio.gather(*(unused(backend.cards, each) for each in some))
    except Refused:
        if await StoredBatch(backend.store, id).plan() is None:
            raise
    for number, start in enumerate(batch.all_starts, 1):
        try:
            await check_files(backend, agent, start.files)
        except Refused as problem:
            raise Refused(f"start {number} of the batch: {problem}") from None


async def status(backend: Backend, id: str) -> BatchStatus:
    return await _status(backend, await _plan_of(backend, id))


async def changes(backend: Backend, id: str) -> AsyncIterator[BatchStatus]:
    plan, last = await _plan_of(backend, id), None
    while last is None or last.state != "closed":
        await asyncio.sleep(POLL_SECONDS if last else 0)
        if (now := await _status(backend, plan)) != last:
            yield (last := now)


async def results(backend: Backend, id: str) -> list[Status]:
    plan = await _plan_of(backend, id)
    with suppress(NotFound, WorkflowFailureError), temporal_errors(id):
        await handle(backend.client, id).result()
    with temporal_errors():
        return await Members(backend.client, backend.store, plan).results()


async def stop(backend: Backend, id: str, operation: Stop) -> bool:
    """True if a worker is there to carry it out."""
    has_worker = await query(backend.client, id, _ANY_WORKER_ANSWERS) is not None
    try:
        with temporal_errors(id):
            await handle(backend.client, id).signal(operation.name, contracts.pack(operation))
    except NotFound:
        progress = await StoredBatch(backend.store, id).progress()
        if operation.token and progress and progress.stopped_by == operation.sender:
            return True
        left_open = progress and progress.open
        raise Refused(f"The batch {id} has closed." + f" {_LEFT_OPEN}" * bool(left_open)) from None
    with suppress(StoreUnavailable):  # The signal alone stops it, a moment later.
        await StoredBatch(backend.store, id).stop(operation.sender)
    return has_worker


async def run_of(backend: Backend, id: str) -> Run | None:
    with suppress(NotFound), temporal_errors(id):
        run = await handle(backend.client, id).describe()
        return run if run.workflow_type == BATCH_TYPE else None
    return None


async def _plan_of(backend: Backend, id: str) -> Plan:
    if plan := await StoredBatch(backend.store, id).plan():
        return plan
    if (run := await run_of(backend, id)) and run.typed_search_attributes.get(visibility.SCHEDULED_AT):
        raise NotFound(f"{id} is a schedule's firing. {await _account_of(backend, run)}")
    raise NotFound(f"There is no batch {id!r:.300} in the store at {backend.store.location}.")


async def _account_of(backend: Backend, firing: Run) -> str:
    """Of one that has no batch under its own id."""
    for child in firing.raw_description.pending_children:
        return f"Ask for its batch, {child.workflow_id}."
    if not firing.close_time:
        pending = firing.raw_description.pending_activities
        failure = await message_of(backend.client, firing.id, pending[0].last_failure) if pending else ""
        return f"It will be tried again. {line(failure, 1_000)}" if failure else "Its function has yet to give a batch."
    close = await close_event(backend.client, firing)
    cause = close and close.workflow_execution_failed_event_attributes.failure.cause
    if cause and (failure := await message_of(backend.client, firing.id, cause)):
        return f"It has been given up. {line(failure, 1_000)}"
    return "It has closed: it was stopped, had nothing to run, or ran a batch under another id."


async def _status(backend: Backend, plan: Plan) -> BatchStatus:
    """Temporal is asked first: a batch shows its end in the store before its workflow closes."""
    run = await run_of(backend, plan.id)
    opened_at = run.start_time if run and not run.close_time else None
    progress = await StoredBatch(backend.store, plan.id).progress()
    found = plan.status(progress or Progress())
    if not (opened_at or found.state == "closed"):
        found.state, found.detail = "closed", "Its workflow was ended by Temporal, or never began."
        found.detail += f" The figures are from then. {_LEFT_OPEN}" * bool(found.running)
    elif progress is None and opened_at and datetime.now(UTC) - opened_at > PICK_UP:
        found.detail = f"No worker has taken it up yet; start one on the task queue {backend.task_queue}."
    return found
