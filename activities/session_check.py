"""Asking Temporal how another session stands, and who cancelled this one."""

from temporalio import activity
from temporalio.client import Client, WorkflowContinuedAsNewError, WorkflowFailureError
from temporalio.common import RawValue
from temporalio.service import RPCError, RPCStatusCode

from sojourn.core import contracts
from sojourn.core.contracts import ANY_RUN, CancelOrigin, SessionClosed, SessionLost, SessionOpen, SessionOutcome
from sojourn.core.inputs import JournalId
from sojourn.core.status import Status


async def check_session(client: Client, session: JournalId) -> SessionOutcome:
    try:
        run = await client.get_workflow_handle(session.session).describe()
        if session.run not in (run.run_id, run.raw_info.first_run_id, ANY_RUN):  # A later session has taken its id.
            run = await client.get_workflow_handle(session.session, run_id=session.run).describe()
        while run.close_time:
            handle = client.get_workflow_handle(session.session, run_id=run.run_id, result_type=RawValue)
            try:
                return SessionClosed(status=contracts.unpack(Status, await handle.result(follow_runs=False)))
            except WorkflowContinuedAsNewError as continued:
                run = await client.get_workflow_handle(run.id, run_id=continued.new_execution_run_id).describe()
        return SessionOpen(run=run.run_id)
    except WorkflowFailureError as failure:
        if status := contracts.status_in_failure(failure):
            return SessionClosed(status=status)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
    return SessionLost()


async def check_cancel() -> CancelOrigin:
    """A workflow is told only that it was cancelled. Its history says by whom."""
    info = activity.info()
    run = activity.client().get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)
    async for event in run.fetch_history_events():
        if sender := event.workflow_execution_cancel_requested_event_attributes.external_workflow_execution.workflow_id:
            return CancelOrigin(workflow=sender)
    return CancelOrigin()
