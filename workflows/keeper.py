"""The one workflow of a task queue that has timers for all of its queued sessions. It lives while any is queued."""

from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError

from sojourn.core import contracts
from sojourn.core.contracts import KEEPER, SWEEP, SWEEP_SECONDS, SweepTask
from sojourn.core.pools import PoolId


@workflow.defn(name=KEEPER, sandboxed=False)
class Keeper:
    def __init__(self) -> None:
        self._named: dict[PoolId, None] = {}

    @workflow.signal(description="Sent by Sojourn itself, not by people.")
    def keep(self, pool: RawValue) -> None:
        with suppress(ValueError):
            self._named[contracts.unpack(PoolId, pool)] = None

    @workflow.run
    async def run(self, task: RawValue) -> None:
        """A pool is let go only by a sweep that began a whole interval after it was last named."""
        pools = contracts.unpack(SweepTask, task).pools
        while pools := [*(dict.fromkeys(pools) | self._named)]:
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(contracts.pack(SweepTask(pools=pools)))
            self._named = {}
            await workflow.sleep(SWEEP_SECONDS)
            with suppress(ActivityError):
                busy = await workflow.execute_activity(
                    SWEEP.name,
                    contracts.pack(SweepTask(pools=[*(dict.fromkeys(pools) | self._named)])),
                    result_type=RawValue,
                    summary="sweep",
                    retry_policy=RetryPolicy(maximum_attempts=2),
                    start_to_close_timeout=timedelta(minutes=10),
                    heartbeat_timeout=contracts.FAILOVER,
                )
                pools = SWEEP.outcome(busy).pools
