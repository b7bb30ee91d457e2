"""Whether something that would have held a call back came while the call waited for a worker.

An activity reads the journal only up to its own slot, so it asks Temporal.
"""

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from sojourn import histories
from sojourn.core.boundary import acts
from sojourn.core.contracts import NOT_READY, Attempt, ToolTask
from sojourn.core.operations import Authorize, Pause, Rewind, SetLimits, Stop
from sojourn.core.text import line

TOOL_SECONDS, MODEL_SECONDS = 0.25, 2
"""A call that has waited less than this counts as under way since it was scheduled, and costs no request.

Every step has a model call, so looking sooner for those would add to the load of a worker that is merely busy.
"""

_HOLD_A_MODEL = {kind.name for kind in (Pause, Rewind, SetLimits, Stop)}
_HOLD_A_TOOL = {*_HOLD_A_MODEL, Authorize.name}


async def is_overtaken(task: Attempt, age: float) -> bool:
    """`age` is the seconds since it was handed out."""
    if task.seal or (isinstance(task, ToolTask) and not acts(task.effect)):
        return False
    seconds, operations = (TOOL_SECONDS, _HOLD_A_TOOL) if isinstance(task, ToolTask) else (MODEL_SECONDS, _HOLD_A_MODEL)
    info = activity.info()
    if task.deadline and task.deadline <= info.started_time:
        return True
    waited = (info.started_time - info.scheduled_time).total_seconds() + age
    return waited >= seconds and await _came_since(info, operations)


async def _came_since(info: activity.Info, operations: set[str]) -> bool:
    """Whether one of them, or a cancel, came after the activity was scheduled."""
    events = histories.newest_first(activity.client(), info.workflow_id or "", info.workflow_run_id or "")
    try:
        async for event in events:
            if event.activity_task_scheduled_event_attributes.activity_id == info.activity_id:
                break
            signal = event.workflow_execution_signaled_event_attributes.signal_name
            update = event.workflow_execution_update_accepted_event_attributes.accepted_request.input.name
            if {signal, update} & operations or event.HasField("workflow_execution_cancel_requested_event_attributes"):
                return True
    except RPCError as error:
        cause = f"A call waits, since this worker cannot read the session's history: {line(error.message, 500)}"
        raise ApplicationError(cause, type=NOT_READY, non_retryable=True) from None
    return False
