"""Running an activity: `run` needs Temporal only for those that ask it, and `activities_of` binds it to a worker."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Any, cast

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from sojourn.agent import secrets
from sojourn.core import contracts
from sojourn.core.contracts import Activity, Attempt, OpenTask, Out, ToolTask
from sojourn.core.entries import Unreadable
from sojourn.core.text import clip, fingerprint
from sojourn.core.wire import Wire
from sojourn.journal.journal import Journal
from sojourn.store import Store, StoreUnavailable

from . import telemetry
from .batches import plan_batch, run_batch
from .closing import clean_up, close_session
from .compaction import summarise
from .deployment import Deployment
from .heartbeats import Heartbeats
from .hooks import notify_hooks
from .judges import judge
from .outlining import keep_outline
from .overtaking import is_overtaken
from .queueing import queue, sweep
from .records import record
from .reopening import reopen_window
from .retrying_store import RetryingStore
from .session_check import check_cancel, check_session
from .slots import DECLINED, Fatal, NotReady, SlotWriter
from .start import open_session
from .step import call_model
from .tool_call import call_tool

logger = logging.getLogger("sojourn.session")

TAKE_BACK_SECONDS = 1
"""After this it goes on in the background, so that an outage holds up neither a result nor a stop."""

_WITH_A_SLOT: dict[Activity[Any, Any], Callable[[Deployment, SlotWriter, Any], Awaitable[Wire]]] = {
    contracts.OPEN_SESSION: open_session,
    contracts.CALL_MODEL: call_model,
    contracts.CALL_TOOL: call_tool,
    contracts.SUMMARISE: summarise,
    contracts.JUDGE: judge,
    contracts.RECORD: record,
    contracts.REOPEN_WINDOW: reopen_window,
    contracts.NOTIFY_HOOKS: notify_hooks,
    contracts.CLOSE_SESSION: close_session,
}
_WITHOUT_ONE: dict[Activity[Any, Any], Callable[[Deployment, Store, Any], Awaitable[Wire]]] = {
    contracts.CLEAN_UP: clean_up,
    contracts.QUEUE: queue,
    contracts.SWEEP: sweep,
    contracts.PLAN_BATCH: plan_batch,
    contracts.RUN_BATCH: run_batch,
    contracts.CHECK_SESSION: lambda _deployment, _store, session: check_session(activity.client(), session),
    contracts.CHECK_CANCEL: lambda _deployment, _store, _task: check_cancel(),
}


async def run(
    deployment: Deployment, declared: Activity[Any, Out], task_json: bytes, age: Callable[[], float] | None = None
) -> Out:
    """`age` gives the seconds since it was handed out; by default, since this call.

    What fails on purpose raises an ApplicationError of one of the types in `contracts`.
    """
    task, store = declared.takes.model_validate_json(task_json), RetryingStore(deployment.hang_detector)
    try:
        if declared in _WITHOUT_ONE:
            store.patient = declared in (contracts.PLAN_BATCH, contracts.RUN_BATCH)
            return cast(Out, await _WITHOUT_ONE[declared](deployment, store, task))
        digest = input_digest(declared.name, task_json)
        writer, outcome = (
            SlotWriter(store, deployment.windows, task.slot, digest, age or _stopwatch(), deployment.now),
            None,
        )
        try:
            await writer.load_view()
            with secrets.call_scope():
                outcome = await _WITH_A_SLOT[declared](deployment, writer, task)
            if isinstance(task, Attempt) and task.seal and writer.view.workspace:
                await writer.delete_lost_snapshots(task.slot.position)
            await keep_outline(deployment, writer)
            return cast(Out, outcome)
        finally:
            if writer.entry:
                await deployment.usage.post(task.slot.journal, writer.view, writer.entry)
            if writer.may_be_late:
                patient = RetryingStore(deployment.hang_detector, patient=True)
                taking_back = deployment.in_background(writer.take_back(patient, failed=outcome is None))
                await asyncio.wait([taking_back], timeout=TAKE_BACK_SECONDS)
    except Fatal as problem:
        if isinstance(task, OpenTask):  # No entry will tell of it.
            logger.warning("The session could not be opened. %s", problem)
            agent = task.input.agent if task.input.agent in deployment.app.agents else "unknown"
            telemetry.count_unrecorded_close(agent, "stopped" if task.seal else "error", opened=False)
        raise ApplicationError(clip(str(problem), 2_000), type=contracts.FATAL, non_retryable=True) from None
    except (NotReady, Unreadable, StoreUnavailable) as problem:
        logger.error("%s", problem)
        deployment.hindered_at = datetime.now(UTC)
        kind = contracts.STORE_DOWN if isinstance(problem, StoreUnavailable) else contracts.NOT_READY
        # Both promise that nothing was begun. An attempt that has begun is lost, and its sealing meets the problem.
        raise ApplicationError(
            clip(str(problem), 1_000), type=None if store.patient else kind, non_retryable=True
        ) from None


async def decline(deployment: Deployment, attempt: Attempt) -> None:
    """Tell its sealing that nothing was sent or run. A sealing that is itself too late knows no such thing."""
    if not attempt.seal:
        slot = attempt.slot
        await Journal(RetryingStore(deployment.hang_detector), slot.journal).claim(slot.position, DECLINED)


def input_digest(name: str, task_json: bytes) -> str:
    """Of the JSON as sent, so that it does not depend on this release's models. Sealing is the same work."""
    sent = json.loads(task_json)
    sent.pop("seal", None)
    return fingerprint(name, sent)


def _stopwatch() -> Callable[[], float]:
    clock = asyncio.get_running_loop().time
    start = clock()
    return lambda: clock() - start


def activities_of(deployment: Deployment) -> list[Callable[..., Any]]:
    heartbeats = Heartbeats(deployment.hang_detector.store)
    return [_bind(deployment, heartbeats, each) for each in (*_WITH_A_SLOT, *_WITHOUT_ONE)]


def _bind(
    deployment: Deployment, heartbeats: Heartbeats, declared: Activity[Any, Any]
) -> Callable[[RawValue], Awaitable[RawValue]]:
    @activity.defn(name=declared.name)
    async def bound(payload: RawValue) -> RawValue:
        handed_out, running = activity.info().started_time, _stopwatch()

        def age() -> float:
            # The server's clock may be ahead of ours, and the stopwatch misses a freeze that came before it.
            return max(running(), (datetime.now(UTC) - handed_out).total_seconds())

        if declared is contracts.RUN_BATCH:  # It beats for itself.
            return contracts.pack(await run(deployment, declared, payload.payload.data))
        attempt = contracts.unpack(declared.takes, payload) if issubclass(declared.takes, Attempt) else None
        if attempt and attempt.seal:
            heartbeats.hurry(attempt.slot.journal.session)
        elif attempt and activity.info().attempt > 1:  # Temporal repeats one that was paused, whatever its policy.
            raise ApplicationError("An earlier attempt may have begun, so this one is taken as lost.")
        async with heartbeats.beating(attempt.slot if isinstance(attempt, ToolTask) else None, age()) as may_begin:
            if not may_begin:
                if attempt:
                    await decline(deployment, attempt)
                raise TimeoutError("The activity timed out before this worker could begin it.")
            if attempt and await is_overtaken(attempt, age()):
                await decline(deployment, attempt)
                raise ApplicationError("The call was not begun: an operation or the deadline came while it waited.")
            return contracts.pack(await run(deployment, declared, payload.payload.data, age))

    return bound
