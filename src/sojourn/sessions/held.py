"""Reading the signals that no worker has handled from the end of a run's history, which has them in their order."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

from temporalio.api.enums.v1 import PendingWorkflowTaskState
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client
from temporalio.common import RawValue

from sojourn import histories
from sojourn.core.errors import NotFound, Refused
from sojourn.core.held import Forecast, HeldSignal
from sojourn.core.operations import OPERATIONS, Operation
from sojourn.core.requests import ARRIVAL, Arrival
from sojourn.core.status import Status
from sojourn.core.wire import parse
from sojourn.sessions.backend import Run, converter_for, describe, temporal_errors

_PAYLOADS: dict[str, type[Operation | Arrival]] = {kind.name: kind for kind in OPERATIONS} | {ARRIVAL: Arrival}
_STARTED = PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_STARTED

TASK_SECONDS = 12
"""A little more than Temporal gives a worker for one workflow task."""


async def forecast(client: Client, run: Run | None, status: Status) -> Forecast:
    """`status` is the one that `run` has published. A run with no task waiting for a worker has no signal to read."""
    is_behind = run and status.state != "closed" and run.raw_description.HasField("pending_workflow_task")
    return Forecast(status, await signals_since(client, run) if run and is_behind else (), datetime.now(UTC))


async def until_shown(client: Client, session: str) -> None:
    """Temporal keeps new signals out of the history while a task runs. A dead worker's runs until it times out."""

    async def running_since() -> datetime | None:
        run = await describe(client, session)
        task = run.raw_description.pending_workflow_task if run else None
        return task.started_time.ToDatetime(UTC) if task and task.state == _STARTED else None

    began = await running_since()
    for _ in range(4 * TASK_SECONDS if began else 0):
        await asyncio.sleep(0.25)
        if await running_since() != began:
            return


async def signals_since(client: Client, run: Run) -> list[HeldSignal]:
    """Those that had not been handled when the run was described, and any that have come since."""
    signals, converter = [], converter_for(client, run.id)
    for event in reversed(await _unhandled_events(client, run)):
        signalled = event.workflow_execution_signaled_event_attributes
        if (kind := _PAYLOADS.get(signalled.signal_name)) and len(payloads := signalled.input.payloads) <= 1:
            with temporal_errors():
                decoded = [raw.payload for raw in await converter.decode(payloads, [RawValue] * len(payloads))]
            with suppress(Refused, RuntimeError, KeyError):  # The session ignores one that cannot be read.
                given = next(iter(converter.payload_converter.from_payloads(decoded)), None)
                payload = parse(kind, {} if given is None else given)
                signals.append(HeldSignal(payload, event.event_time.ToDatetime(UTC)))
    return signals


async def _unhandled_events(client: Client, run: Run) -> list[HistoryEvent]:
    """Newest first."""
    events: list[HistoryEvent] = []
    with suppress(NotFound), temporal_errors(run.id):
        async for event in histories.newest_first(client, run.id, run.run_id):
            if event.HasField("workflow_task_completed_event_attributes") and event.event_id <= run.history_length:
                break
            events.append(event)
    return events
