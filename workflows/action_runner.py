"""Carrying out each of the state machine's actions with Temporal."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, Literal

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    ChildWorkflowError,
    FailureError,
    TemporalError,
    WorkflowAlreadyStartedError,
)
from temporalio.workflow import ChildWorkflowHandle, ParentClosePolicy

from sojourn.core import contracts, visibility
from sojourn.core.contracts import SessionClosed, SessionLost, SessionOpen, SessionOutcome
from sojourn.core.inputs import WORKFLOW_TYPE
from sojourn.core.session import actions
from sojourn.core.session.actions import Action, Condition, Failed, Lane
from sojourn.core.session.details import details
from sojourn.core.session.state import State
from sojourn.core.session.status import status_of
from sojourn.core.status import Status
from sojourn.core.text import line
from sojourn.core.wire import Wire

from .clean_up import clean_up

NO_TIMEOUT = timedelta(days=3650)
"""Activities time their own work. What is left is waiting for the store, which may take as long as it takes."""
ONCE, THRICE = RetryPolicy(maximum_attempts=1), RetryPolicy(maximum_attempts=3)

_CAUSES: dict[str | None, Literal["not_ready", "store_down", "fatal"]] = {
    contracts.NOT_READY: "not_ready",
    contracts.STORE_DOWN: "store_down",
    contracts.FATAL: "fatal",
}


class ActionRunner:
    """Do not reorder its waits: their order fixes that of the commands, which a replay has to repeat."""

    def __init__(self, observe: Callable[[], State], follow: Callable[[Lane], Coroutine[Any, Any, None]]) -> None:
        self._observe, self._follow = observe, follow
        self._children: dict[str, ChildWorkflowHandle[None, RawValue]] = {}
        self._memo = contracts.pack(Wire())
        self._bug: Exception | None = None

    async def run(self, action: Action) -> object:
        match action:
            case actions.Wait():
                await self._until(action.until, action.latest, action.label)
            case actions.RunActivity():
                return await self._run_activity(action)
            case actions.RunLanes():
                for lane in [self.start(lane) for lane in action.lanes]:
                    await self._until(lane.done)
            case actions.StartChild():
                return await self._start_child(action)
            case actions.AwaitChild():
                return await self._await_child(action)
            case actions.Signal():
                return await _signal(action)
            case actions.Publish():
                self._publish(action)
            case actions.CleanUp():
                await self._until(self._spawn(clean_up(action.task)).done)
            case actions.Log():
                workflow.logger.warning(action.warning)
        return None

    def watch(self) -> None:
        """Refresh the state once in each of the SDK's passes over the wait conditions, so that later ones need not."""
        self._spawn(workflow.wait_condition(lambda: self._holds(actions.nothing)))

    def start(self, lane: Lane) -> asyncio.Task[None]:
        return self._spawn(self._follow(lane))

    def memo(self) -> dict[str, RawValue]:
        """A bug in what only observes must not stop the session, so the last memo then stands."""
        with _observing():
            self._memo = contracts.pack(status_of(self._observe()).abridged())
        return {visibility.MEMO: self._memo}

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        async def watched() -> None:
            try:
                await work
            except Exception as error:
                self._bug = error

        return asyncio.create_task(watched())

    def _holds(self, condition: Condition) -> bool:
        # Raised from here, it fails the workflow task, which Temporal retries until a deploy has mended it.
        if self._bug:
            raise RuntimeError(f"A bug in Sojourn has stalled this session: {self._bug!r}") from self._bug
        self._observe()
        return bool(condition())

    async def _until(self, condition: Condition, latest: datetime | None = None, label: str | None = None) -> None:
        def is_met() -> bool:
            return bool(condition())  # `watch` has observed by the time that this is asked.

        while not self._holds(condition) and (latest is None or workflow.now() < latest):
            # Timers have millisecond resolution, and one that fired early would set another.
            seconds = (latest - workflow.now()).total_seconds() + 0.001 if latest else None
            try:
                if seconds is None or self._observe().run.format_1:
                    await workflow.wait_condition(is_met, timeout=seconds, timeout_summary=label)
                else:
                    await _wait_with_timer(is_met, seconds, label)
            except TimeoutError:
                return
            except asyncio.CancelledError:
                # Temporal's cancel interrupts the wait. The clock turns it into an orderly stop.
                if workflow.cancellation_reason() is None:
                    raise

    async def _run_activity(self, action: actions.RunActivity[Any, Wire]) -> Wire | Failed:
        name, task = action.activity.name, contracts.pack(action.task)
        options: dict[str, Any] = {
            "result_type": RawValue,
            "summary": action.label,
            "retry_policy": ONCE if action.is_attempt or action.otherwise else THRICE,
            "start_to_close_timeout": NO_TIMEOUT,
        }
        if action.local:
            # A local activity runs inside the workflow task. Ending that first commits the choice of its slot.
            await self._until(actions.nothing, workflow.now() + timedelta(milliseconds=1), action.label)
            handle = workflow.start_local_activity(name, task, **options)
        else:
            profile = self._observe().session.profile
            failover = (profile and profile.failover) or contracts.FAILOVER
            handle = workflow.start_activity(name, task, heartbeat_timeout=failover, **options)
        await self._until(lambda: handle.done() or action.cancel_if())
        if not handle.done():
            handle.cancel()
            await self._until(handle.done)
        try:
            return action.activity.outcome(handle.result())
        except asyncio.CancelledError:
            return Failed("lost", "It was cancelled.")
        except FailureError as error:
            cause = error.cause if isinstance(error, ActivityError) else error
            if isinstance(cause, ApplicationError) and cause.type in _CAUSES:
                return Failed(_CAUSES[cause.type], cause.message)
            return Failed("lost", line(f"The activity {name} keeps failing; see the workers' logs. {cause}", 1_000))

    async def _start_child(self, action: actions.StartChild) -> str | Failed:
        policies = ParentClosePolicy
        try:
            child = self._children[action.id] = await workflow.start_child_workflow(
                WORKFLOW_TYPE,
                contracts.pack(action.input),
                id=action.id,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                result_type=RawValue,
                parent_close_policy=policies.ABANDON if action.outlives_parent else policies.REQUEST_CANCEL,
                search_attributes=visibility.first_attributes(action.input),
                static_summary=action.label,
            )
        except TemporalError as error:
            return Failed("started_before" if isinstance(error, WorkflowAlreadyStartedError) else "lost", str(error))
        return child.first_execution_run_id or ""

    async def _await_child(self, action: actions.AwaitChild) -> SessionOutcome:
        child = self._children[action.id]
        await self._until(lambda: child.done() or action.until())
        if not child.done():
            return SessionOpen(run=child.first_execution_run_id or "")
        try:
            return SessionClosed(status=contracts.unpack(Status, self._children.pop(action.id).result()))
        except ChildWorkflowError as error:
            if status := contracts.status_in_failure(error):
                return SessionClosed(status=status)
            return SessionLost()

    def _publish(self, action: actions.Publish) -> None:
        with _observing():
            profile = (state := self._observe()).session.profile
            workflow.set_current_details(details(status_of(state), profile.goal if profile else None))
        workflow.upsert_memo(self.memo())
        if action.attributes:
            workflow.upsert_search_attributes(action.attributes)


async def _signal(action: actions.Signal) -> Failed | None:
    try:
        await workflow.get_external_workflow_handle(action.session).signal(action.name, contracts.pack(action.payload))
    except TemporalError as error:
        return Failed("lost", str(error))
    return None


async def _wait_with_timer(is_met: Callable[[], bool], seconds: float, label: str | None) -> None:
    """The SDK's own time-out gives another order of commands from Python 3.12 on, so only format 1 uses it."""
    timer = asyncio.create_task(workflow.sleep(seconds, summary=label))
    try:
        await workflow.wait_condition(lambda: timer.done() or is_met())
    finally:
        timer.cancel()


@contextmanager
def _observing() -> Iterator[None]:
    try:
        yield
    except Exception:
        workflow.logger.exception("The status could not be published.")
