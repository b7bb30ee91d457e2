"""Reading a run's history from its end, for what has come since a workflow last acted."""

from collections.abc import AsyncIterator

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryReverseRequest
from temporalio.client import Client


async def newest_first(client: Client, workflow: str, run: str) -> AsyncIterator[HistoryEvent]:
    """The first page is small, since most readers stop within it."""
    request = GetWorkflowExecutionHistoryReverseRequest(
        namespace=client.namespace, execution=WorkflowExecution(workflow_id=workflow, run_id=run), maximum_page_size=20
    )
    while True:
        page = await client.workflow_service.get_workflow_execution_history_reverse(request, retry=True)
        for event in page.history.events:
            yield event
        if not page.next_page_token:
            return
        request.next_page_token, request.maximum_page_size = page.next_page_token, 500
