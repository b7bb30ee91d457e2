"""A team's own workflow, which the sandbox imports afresh for each run."""

from typing import Any

from pydantic import BaseModel
from temporalio import workflow

import sojourn
from sojourn import Limits, StoppedShort


class Quote(BaseModel):
    usd: int


@workflow.defn
class Quoting:
    @workflow.run
    async def run(self, options: dict[str, Any]) -> Any:
        assert workflow.unsafe.in_sandbox()
        typed, catch = options.pop("typed", False), options.pop("catch", False)
        try:
            if typed:
                return (await sojourn.run_agent("desk", "Quote it.", output=Quote, limits=Limits(usd=1))).usd * 2
            return await sojourn.run_agent("desk", "Quote it.", **options)
        except StoppedShort as short:
            if catch:
                return short.status.stop_reason
            raise
