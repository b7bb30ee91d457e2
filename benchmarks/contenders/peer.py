"""Pydantic AI on Temporal, on its own defaults but for its limit of 50 requests."""

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, PydanticAIWorkflow, TemporalDurability
from pydantic_ai.models.anthropic import AnthropicModel
from temporalio import workflow

from benchmarks import workload
from benchmarks.contenders import plain

reader = Agent(
    AnthropicModel(workload.MODEL),  # A name would be resolved, and a client built, inside the workflow.
    name="reader",
    instructions=workload.INSTRUCTIONS,
    tools=[workload.read],
    capabilities=[TemporalDurability()],
)


@workflow.defn(name="peer")
class Peer(PydanticAIWorkflow):
    __pydantic_ai_agents__ = [reader]

    @workflow.run
    async def run(self, steps: int) -> str:
        return (await reader.run(workload.task(steps), usage_limits=UsageLimits(request_limit=None))).output


async def serve() -> None:
    await plain.serve("peer", plugins=[PydanticAIPlugin()], workflows=[Peer])
