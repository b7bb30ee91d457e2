"""Whether an operation that would have held a call back came while the call waited for a worker.

An activity reads the journal only up to its own slot, so it asks Temporal.
"""

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from sojourn import histories
from sojourn.core.boundary import acts
from sojourn.core.contracts import NOT_READY, ToolTask
from sojourn.core.operations import Authorize, Pause, Rewind, Stop
from sojourn.core.text import line

PROMPT_SECONDS = 0.25
"""A call that has waited less than this counts as under way since it was scheduled, and costs no request."""

_OVERTAKING = {kind.name for kind in (Authorize, Pause, Rewind, Stop)}


async def is_overtaken(task: ToolTask, age: float) -> bool:
    """`age` is the seconds since it was handed out."""
    info = activity.info()
    waited = (info.started_time - info.scheduled_time).total_seconds() + age
    if task.seal or not acts(task.effect) or waited < PROMPT_SECONDS:
        return False
    events = histories.newest_first(activity.client(), info.workflow_id or "", info.workflow_run_id or "")
    try:
        async for event in events:
            if event.activity_task_scheduled_event_attributes.activity_id == info.activity_id:
                break
            signal = event.workflow_execution_signaled_event_attributes.signal_name
            update = event.workflow_execution_update_accepted_event_attributes.accepted_request.input.name
            if {signal, update} & _OVERTAKING or event.HasField("workflow_execution_cancel_requested_event_attributes"):
                return True
    except RPCError as error:
        cause = f"A call waits, since this worker cannot read the session's history: {line(error.message, 500)}"
        raise ApplicationError(cause, type=NOT_READY, non_retryable=True) from None
    return False
