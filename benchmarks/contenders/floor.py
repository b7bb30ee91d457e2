"""The least that a step can cost on Temporal: two activities that do nothing."""

from datetime import timedelta

from temporalio import activity, workflow

from benchmarks import workload
from benchmarks.contenders import plain


@activity.defn
async def nothing() -> None:
    pass


@workflow.defn(name="floor")
class Floor:
    @workflow.run
    async def run(self, steps: int) -> str:
        for _ in range(2 * steps):
            await workflow.execute_activity(nothing, start_to_close_timeout=timedelta(minutes=1))
        return workload.LAST_WORDS


async def serve() -> None:
    await plain.serve("floor", workflows=[Floor], activities=[nothing])
