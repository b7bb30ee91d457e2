"""Subagents and successors: sessions that this one starts, with no more authority than it has itself."""

from contextlib import suppress
from typing import Literal

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ChildWorkflowError, TemporalError
from temporalio.workflow import ChildWorkflowHandle, ParentClosePolicy

from sojourn.core import contracts
from sojourn.core.inputs import WORKFLOW_TYPE, Origin, SessionInput
from sojourn.core.limits import Allowance, Limits
from sojourn.core.operations import Authorize, Operation, Pause, Resume, SendMessage, SetLimits, Stop
from sojourn.core.reports import report_of
from sojourn.core.session import calls, control
from sojourn.core.session.state import Call, State
from sojourn.core.status import Status
from sojourn.core.text import head, label

from .waiting import Pace, until

Child = ChildWorkflowHandle[None, RawValue]


class Family:
    def __init__(self, state: State, pace: Pace) -> None:
        self._state, self._pace = state, pace
        self._relays: dict[str, list[Operation]] = {}
        """For each child, the operations that have yet to reach it."""
        self._successor: Child | None = None

    @property
    def relaying(self) -> bool:
        return any(self._relays.values())

    def relay(self, operation: Operation) -> None:
        """Pass on what a subagent must obey too, and any message that came as the session was handed off."""
        if isinstance(operation, Authorize):
            issued = [grant.issued(workflow.now(), operation.by) for grant in operation.grants]
            operation = operation.model_copy(update={"grants": issued})
        for child, queue in self._relays.items():
            if child == self._state.successor or isinstance(operation, Pause | Resume | Authorize):
                queue.append(operation)

    async def delegate(self, call: Call, agent: str) -> None:
        """Run a subagent on its share of the budget, and take its report as the call's result."""
        state, share = self._state, call.share or Allowance()
        child_id, status = self._child_id(call, agent), None
        bounds = self._bounds(share, steps=None, on_limit="stop")
        with self._pace.flight():
            child = await self._start("delegate", call, agent, bounds, ParentClosePolicy.REQUEST_CANCEL)
            if child is None:
                return
            await self._attend(child, call, share)
            try:
                status = contracts.unpack(Status, child.result())
            except ChildWorkflowError as error:
                if isinstance(error.cause, ApplicationError) and error.cause.details:
                    status = Status.model_validate(error.cause.details[0])
        # A child that was terminated never reports, so all of its share may be gone.
        spend = status.spent if status else share.as_unconfirmed()
        state.spent += spend
        outcome, report = report_of(status)
        calls.conclude(state, call, outcome, report, child=child_id, spend=spend, suspects=status and status.suspects)

    async def hand_off(self, call: Call, agent: str) -> None:
        """Start the successor with all that is left of the limits, and close."""
        state, limits = self._state, self._state.limits
        if state.unseen:
            return calls.abandon(state, call, "A new message has arrived; read it first.")
        steps = None if limits.steps is None else max(0, limits.steps - state.steps)
        bounds = self._bounds(state.allowance, steps=steps, on_limit=limits.on_limit)
        state.successor = self._child_id(call, agent)
        queue = self._relays[state.successor] = []
        with self._pace.flight():
            self._successor = await self._start("handoff", call, agent, bounds, ParentClosePolicy.ABANDON)
        if self._successor is None:
            state.successor = None
            for message in (operation for operation in queue if isinstance(operation, SendMessage)):
                control.apply(state, message, workflow.now())
            return None
        calls.conclude(state, call, "ok", f"Handed off to {agent}.", child=state.successor)
        return state.end("handed_off", f"Handed off to {agent}, in session {state.successor}.")

    async def keep_successor_informed(self) -> None:
        """Whatever arrives between the handoff and the close is the successor's to act on."""
        await until(lambda: self._successor)
        assert self._successor is not None
        queue = self._relays[self._successor.id]
        while True:
            await until(lambda: queue)
            await _signal(self._successor, queue[0])
            del queue[0]

    async def _start(
        self,
        kind: Literal["delegate", "handoff"],
        call: Call,
        agent: str,
        bounds: Limits,
        policy: ParentClosePolicy,
    ) -> Child | None:
        state, child_id = self._state, self._child_id(call, agent)
        origin = Origin(
            kind=kind,
            journal=state.journal,
            window=state.window,
            entries=state.chain.taken,
            root=state.root,
            call=call.id,
            bounds=bounds,
            deadline=state.deadline,
        )
        keep_open = state.keep_open if kind == "handoff" else None
        self._relays.setdefault(child_id, [])
        try:
            return await workflow.start_child_workflow(
                WORKFLOW_TYPE,
                contracts.pack(SessionInput(agent=agent, origin=origin, keep_open=keep_open)),
                id=child_id,
                result_type=RawValue,
                parent_close_policy=policy,
                static_summary=label(f"{kind} · {agent}"),
            )
        except TemporalError as error:
            del self._relays[child_id]
            calls.conclude(state, call, "failed", f"The session for {agent} could not start: {error}")
            return None

    async def _attend(self, child: Child, call: Call, share: Allowance) -> None:
        """Relay operations until the child closes. It hears of a smaller share, and ends if this session does."""
        state, queue, by = self._state, self._relays[child.id], head(self._state.journal.session, 255)
        stopping = False

        def news() -> bool:
            return bool(queue or call.share != share or (state.ending and not stopping))

        while True:
            await until(lambda: child.done() or news())
            if child.done():
                break
            if queue:
                await _signal(child, queue.pop(0))
            elif call.share and call.share != share:
                share = call.share
                await _signal(child, SetLimits(by=by, limits=Limits(usd=share.usd, tokens=share.tokens)))
            else:
                stopping = True
                await _signal(child, Stop(by=by, note="its parent closed"))
        del self._relays[child.id]

    def _bounds(self, allowance: Allowance, *, steps: int | None, on_limit: Literal["stop", "ask"]) -> Limits:
        return Limits(usd=allowance.usd, tokens=allowance.tokens, steps=steps, time=None, on_limit=on_limit)

    def _child_id(self, call: Call, agent: str) -> str:
        state = self._state
        return f"{head(state.root, 150)}.{head(agent, 64)}-{state.name(state.steps, call.id)}"


async def _signal(child: Child, operation: Operation) -> None:
    with suppress(TemporalError):  # It has just closed.
        await child.signal(operation.name, contracts.pack(operation))
