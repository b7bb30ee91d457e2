"""Where sessions are kept, and asking Temporal about one, with its errors in Sojourn's words."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Protocol

from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import (
    Client,
    WorkflowExecution,
    WorkflowExecutionDescription,
    WorkflowHandle,
    WorkflowHistoryEventFilterType,
    WorkflowQueryFailedError,
    WorkflowQueryRejectedError,
)
from temporalio.common import RawValue
from temporalio.converter import DataConverter, WorkflowSerializationContext
from temporalio.service import RPCError, RPCStatusCode

from sojourn.agent.start import session_id
from sojourn.core import contracts
from sojourn.core.batches import BATCH_TYPE
from sojourn.core.errors import NotFound, Refused, SojournError, Unavailable
from sojourn.core.inputs import WORKFLOW_TYPE, JournalId
from sojourn.core.status import Status
from sojourn.core.text import line
from sojourn.journal.cards import Cards
from sojourn.journal.journal import Journal
from sojourn.store import Store

Run = WorkflowExecutionDescription

QUERY_TIMEOUT = timedelta(seconds=2)
"""How long to wait for a worker's answer before using what the session last published."""


class Backend(Protocol):
    """All of `Sessions` that this package's functions may use."""

    client: Client
    store: Store
    task_queue: str
    cards: Cards

    def journal(self, name: JournalId) -> Journal: ...


class IsBatch(Refused):
    """The id is a batch's, and not a session's."""


def no_such_session(session: str) -> NotFound:
    return NotFound(f"There is no session {session!r:.300}; `sojourn ls` lists them.")


@contextmanager
def temporal_errors(session: str | None = None, *, starting: str | None = None) -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        said = line(error.message, 400)
        if error.status == RPCStatusCode.NOT_FOUND and session is not None and "amespace" not in said:
            raise no_such_session(session) from None
        if error.status == RPCStatusCode.INVALID_ARGUMENT:
            raise Refused(f"Temporal refused the request: {said}") from None
        how = f" with the id {starting}, since it may have started" if starting else ""
        raise Unavailable(f"A request to Temporal failed: {said}. Check Temporal, and try again{how}.") from None
    except Exception as error:  # A codec's own, such as InvalidTag, names neither the setting nor the remedy.
        if isinstance(error, SojournError) or not _is_from_converter(error):
            raise
        cause = f"The codec cannot encode or decode a session's data ({type(error).__name__})."
        raise SojournError(f"{cause} Check SOJOURN_CODEC and its key.") from error


def _is_from_converter(error: Exception) -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(module.startswith("temporalio.converter") for module in modules)


def handle(client: Client, session: str) -> WorkflowHandle[None, RawValue]:
    return client.get_workflow_handle(session_id(session), result_type=RawValue)


async def describe(client: Client, session: str) -> Run | None:
    """The run that has the id now."""
    with suppress(NotFound), temporal_errors(session):
        run = await handle(client, session).describe()
        if run.workflow_type == BATCH_TYPE:
            raise IsBatch(
                f"{session!r} is a batch, which can be shown, watched or stopped; its sessions have it as root."
            )
        if run.workflow_type != WORKFLOW_TYPE:
            raise Refused(f"{session!r} is a {run.workflow_type} workflow, not a session.")
        return run
    return None


async def query(client: Client, workflow: str, name: str) -> RawValue | None:
    """None if no worker answers."""
    with temporal_errors(), suppress(RPCError, WorkflowQueryFailedError, WorkflowQueryRejectedError):
        answer: RawValue = await handle(client, workflow).query(name, result_type=RawValue, rpc_timeout=QUERY_TIMEOUT)
        return answer
    return None


async def query_status(client: Client, session: str) -> Status | None:
    """None if no worker answers."""
    answer = await query(client, session, "status")
    return None if answer is None else contracts.unpack(Status, answer)


async def is_polled(backend: Backend) -> bool:
    """Whether a worker has asked the task queue for work in the last few minutes.

    Ask before sending, or a failure here would be reported for something that Temporal has taken.
    """
    request = DescribeTaskQueueRequest(
        namespace=backend.client.namespace, task_queue=TaskQueue(name=backend.task_queue)
    )
    with temporal_errors():
        return bool((await backend.client.workflow_service.describe_task_queue(request, retry=True)).pollers)


async def close_event(client: Client, run: WorkflowExecution) -> HistoryEvent | None:
    history = client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history_events
    with suppress(NotFound), temporal_errors(run.id):
        return await anext(history(event_filter_type=WorkflowHistoryEventFilterType.CLOSE_EVENT), None)
    return None


def converter_for(client: Client, workflow: str) -> DataConverter:
    """For what is read straight from its history. A codec may choose its key by the namespace or the id."""
    return client.data_converter.with_context(WorkflowSerializationContext(client.namespace, workflow))


async def message_of(client: Client, workflow: str, failure: Failure) -> str:
    """With a codec, `failure.message` is only "Encoded failure"."""
    if failure.HasField("encoded_attributes"):
        with suppress(Exception):  # This client lacks the codec or its key.
            [attributes] = await converter_for(client, workflow).decode([failure.encoded_attributes])
            return str(attributes["message"])
    return failure.message
