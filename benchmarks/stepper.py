"""A long session without Temporal: the real activities, each given its slot as the workflow would."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from benchmarks.processes import BenchError
from sojourn.activities.binding import run
from sojourn.activities.deployment import Deployment
from sojourn.core import contracts
from sojourn.core.entries import Chain, Slot
from sojourn.core.inputs import JournalId, SessionInput
from sojourn.core.limits import Allowance
from sojourn.core.status import Status


@dataclass
class Stepper:
    journal: JournalId
    chain: Chain = field(init=False)
    window: int = 0
    steps: int = 0

    def __post_init__(self) -> None:
        self.chain = Chain(head=self.journal.run)

    def slot(self) -> Slot:
        chain = self.chain
        place = {"position": chain.take(), "settled": chain.settled, "head": chain.head, "window": self.window}
        return Slot(journal=self.journal, turn=1, step=self.steps, **place)

    async def do(self, on: Deployment, activity: contracts.Activity[Any, Any], **fields: Any) -> Any:
        slot = self.slot()
        outcome = await run(on, activity, activity.takes(slot=slot, **fields).encode(), lambda: 0)
        self.chain.settle(slot.position, outcome.link)
        return outcome

    async def open(self, on: Deployment, given: SessionInput) -> None:
        await self.do(on, contracts.OPEN_SESSION, input=given, started_at=datetime.now(UTC))

    async def step(self, on: Deployment) -> None:
        """With a compaction first, if the window is full."""
        reply = await self.do(on, contracts.CALL_MODEL, purpose="step", allowance=Allowance())
        if isinstance(reply, contracts.NoReply):
            summary = await self.do(on, contracts.SUMMARISE, purpose="summary", allowance=Allowance())
            if not isinstance(summary, contracts.Summary):
                raise BenchError(f"There was no reply at step {self.steps}: {reply.failure.detail}")
            self.window = self.chain.taken - 1
            reply = await self.do(on, contracts.CALL_MODEL, purpose="step", allowance=Allowance())
        self.steps += 1
        for call in reply.calls:
            await self.do(on, contracts.CALL_TOOL, call=call.id, effect=call.effect)

    async def close(self, on: Deployment, agent: str) -> None:
        session, run = self.journal.session, self.journal.run
        counts = {"entries": self.chain.taken, "steps": self.steps, "started_at": datetime.now(UTC)}
        status = Status(id=session, root=session, run=run, agent=agent, state="closed", stop_reason="stopped", **counts)
        await self.do(on, contracts.CLOSE_SESSION, status=status)
