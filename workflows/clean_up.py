"""Deleting the scratch and sensitive results of a session that closes without its journal."""

from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, TemporalError

from sojourn.core import contracts
from sojourn.core.contracts import CleanUpTask

KEEPS_TRYING = timedelta(days=30)


async def clean_up(task: CleanUpTask) -> None:
    """Now if the store allows, and otherwise in a workflow that outlives the session."""
    if not await _try(contracts.pack(task)):
        with suppress(TemporalError):  # One is already at it.
            await workflow.start_child_workflow(
                SessionCleanUp.run,
                contracts.pack(task),
                id=f"sojourn-clean-up-{task.journal.run}",
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                execution_timeout=KEEPS_TRYING,
            )


@workflow.defn(name="SojournCleanUp", sandboxed=False)
class SessionCleanUp:
    @workflow.run
    async def run(self, task: RawValue) -> None:
        while not await _try(task):
            so_far = workflow.now() - workflow.info().workflow_start_time
            await workflow.sleep(min(max(timedelta(seconds=2), so_far / 10), timedelta(hours=1)))


async def _try(task: RawValue) -> bool:
    with suppress(ActivityError):
        await workflow.execute_activity(
            contracts.CLEAN_UP.name,
            task,
            summary="clean up",
            retry_policy=RetryPolicy(maximum_attempts=1),
            start_to_close_timeout=timedelta(hours=1),
            heartbeat_timeout=contracts.FAILOVER,
        )
        return True
    return False
