"""One session's replay: the state machine's actions, carried out with its source in place of Temporal and the world."""

import asyncio
import random
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any, Self

from sojourn.activities.deployed_tools import DeployedTools
from sojourn.agent.workspace_handle import NO_WORKSPACE
from sojourn.core import contracts
from sojourn.core.contracts import CallResult, ModelTask, SessionClosed, SessionLost, SessionOutcome, ToolTask
from sojourn.core.entries import Unreadable
from sojourn.core.errors import Refused
from sojourn.core.events import Ignored, Received, Replied, Returned
from sojourn.core.history import HistorySize
from sojourn.core.inputs import SessionInput
from sojourn.core.session import actions, machine
from sojourn.core.session.actions import Action, Failed, RunActivity
from sojourn.core.session.state import Run, State
from sojourn.core.session.status import status_of
from sojourn.core.status import Status
from sojourn.core.wire import Wire
from sojourn.journal.restore import restore
from sojourn.replay import opening
from sojourn.replay.cues import cues_of
from sojourn.replay.deployment import ReplayDeployment, Setting
from sojourn.replay.lanes import Until
from sojourn.replay.model_calls import ModelCalls
from sojourn.replay.people import People
from sojourn.replay.report import Ending, Finding
from sojourn.replay.source import Source, SourceCall
from sojourn.replay.stand_ins import ScratchStore

A_MOMENT = timedelta(milliseconds=1)
"""A closed source's replay stays open this long after each turn, which is when the next message comes."""


@dataclass(frozen=True)
class Finished:
    finding: Finding | None
    """None if it closed with the source's side effects and stop reason, as did its successors."""
    status: Status
    before: Ending
    after: Ending
    successor: "Finished | None"


class Replay:
    def __init__(self, deployment: ReplayDeployment, state: State, people: People, *, is_child: bool) -> None:
        self._deployment, self._state, self._people, self._is_child = deployment, state, people, is_child
        self._source, self._lanes, self._matcher = deployment.source, deployment.lanes, deployment.matcher
        self._model = ModelCalls(deployment, people)
        self._children: dict[str, tuple[SourceCall, asyncio.Future[Finished]]] = {}

    @classmethod
    async def of(
        cls, setting: Setting, source: Source, scratch: ScratchStore, handed_down: SessionInput | None = None
    ) -> Self:
        """`handed_down` is what its parent's replay started it with."""
        deployment = ReplayDeployment(setting, source, scratch)
        given = dict(handed_down or await opening.input_of(deployment))
        given |= {"limits": opening.limits_of(deployment), "keep_open": A_MOMENT if source.status else True}
        now = deployment.now()
        state = machine.new_session(deployment.own_journal.name, given, Run(now, random.random), now, None)
        cues = await cues_of(source, scratch, recorded=setting.recorded)
        people = People(deployment, state, cues, opening.inputs_saved(source))
        return cls(deployment, state, people, is_child=handed_down is not None)

    async def run(self) -> Finished:
        for lane in ("session", *(lane for lane in machine.BACKGROUND if lane != "status")):
            self._start(lane)
        try:
            await self._lanes.run("session", self._current, self._when_idle)
        except Finding as finding:
            return await self._finished(finding)
        except (Unreadable, Refused) as problem:
            return await self._finished(Finding("unknown", str(problem)))
        return await self._finished(None)

    def _start(self, lane: actions.Lane) -> None:
        self._lanes.start(lane, machine.follow(lane, self._current, self._carry_out))

    def _current(self) -> State:
        self._people.give_operations()
        machine.observe(self._state, self._lanes.time, HistorySize(0, 0), new_run_suggested=False, cancelled=False)
        return self._state

    async def _carry_out(self, action: Action) -> object:
        """A signal is dropped, since the other session's own journal has what it said."""
        lanes = self._lanes
        match action:
            case actions.Wait():
                await Until(action.until, action.latest)
            case actions.RunLanes():
                for lane in action.lanes:
                    self._start(lane)
                await Until(lambda: not any(lane in lanes for lane in action.lanes))
            case RunActivity(activity=contracts.NOTIFY_HOOKS):
                return Wire()
            case RunActivity():
                return await lanes.result(partial(self._run_activity, action))
            case actions.StartChild():
                return await lanes.result(partial(self._start_child, action))
            case actions.AwaitChild():
                call, child = self._children[action.id]
                return _report_of(call, await lanes.result(lambda: child))
        return None

    async def _when_idle(self) -> None:
        """The world moves on, by a decision or else by time."""
        state, lanes, source = self._state, self._lanes, self._source
        if state.retry.not_before and not self._deployment.setting.recorded:
            await asyncio.sleep((state.retry.not_before - lanes.time).total_seconds())
            lanes.advance(state.retry.not_before)
        elif not await self._people.decide(by=(timer := lanes.next_timer)):
            if not timer or (not source.status and (state.work.idle_since or timer > source.entries[-1].header.at)):
                raise source.lacks("a decision")
            lanes.advance(timer)

    async def _run_activity(self, action: RunActivity[Any, Wire]) -> Wire:
        deployment = self._deployment
        match task := action.task:
            case contracts.OpenTask():
                inherits = self._source.started.origin and not self._is_child
                opened = await deployment.run(
                    action, await opening.inherited_start(deployment, task) if inherits else None
                )
                return opened.model_copy(update={"duplicate": self._source.began_on_a_duplicate})
            case ModelTask():
                return await self._call_model(action, task)
            case ToolTask():
                return await self._call_tool(action, task)
        outcome = await deployment.run(action)
        for offset, event in enumerate(task.events if isinstance(task, contracts.RecordTask) else ()):
            kept = (await deployment.own_journal.read(task.slot.position + offset)).event
            if isinstance(event, Received) and isinstance(kept, Ignored):
                raise Finding("diverged", f"A message is now refused. {kept.reason}")
        return outcome

    async def _call_model(self, action: RunActivity[Any, Wire], task: ModelTask) -> Wire:
        outcome, deployment = await self._model.call(action, task), self._deployment
        if isinstance(reply := (await deployment.own_journal.read(task.slot.position)).event, Replied):
            tools = DeployedTools(deployment, (await deployment.view(task.slot)).boundary)
            self._matcher.pair([(call, await tools.find(call["name"])) for call in reply.calls])
            self._people.take_step()
        return outcome

    async def _call_tool(self, action: RunActivity[Any, Wire], task: ToolTask) -> Wire:
        call = self._matcher.pair_of(task.call)
        if call and call.turned_back:  # A grant or an approval may have expired by then.
            await self._people.wait_until(call.turned_back.pop(0))
        outcome = await self._deployment.run(action)
        if not (call and isinstance(outcome, CallResult)):
            return outcome
        if (call.dispatched or outcome.status == "refused") and (call.result or call.asked) and not call.was_refused:
            result = (await self._deployment.own_journal.read(task.slot.position)).event
            assert isinstance(result, Returned)
            if NO_WORKSPACE in result.content.text:
                raise Finding("unknown", f"The approval rule of {call.tool} uses the workspace, and a replay has none.")
            raise Finding("diverged", f"The call to {call.tool} is now refused. {result.content.text}")
        if call.result and call.result.awaited:  # Results from outside never count as repeats.
            return outcome.model_copy(update={"fingerprint": outcome.link})
        return outcome

    async def _start_child(self, action: actions.StartChild) -> str | Failed:
        assert action.input.origin and action.input.origin.call
        call = self._matcher.paired(action.input.origin.call)
        is_overtaken = self._people.has_cue_at(call.step) or self._state.window.rewinding or self._state.closing.ending
        if call.dispatched and call.result and call.was_refused and is_overtaken:  # Between its packet and its start.
            return Failed("lost", call.result.content.text)
        self._matcher.make(action.input.origin.call)
        if call.child is None:
            if call.result is None:
                raise self._source.lacks(f"a session of {action.input.agent}")
            if call.result.status == "ok":
                raise Finding("unknown", f"The store has no journal for {call.result.child}, which it started.")
            return Failed("lost", call.result.content.text.rpartition("could not start: ")[2])
        source = await Source.read(self._source.journal.store, call.child)
        given = opening.handed_down(action.input, self._source, source)
        child = await Replay.of(self._deployment.setting, source, self._deployment.scratch, given)
        self._children[action.id] = call, self._lanes.spawn(child.run())
        return child._state.session.id.run

    async def _finished(self, finding: Finding | None) -> Finished:
        status = await restore(self._deployment.own_journal, status_of(self._state))
        children = [(call, child.result()) for call, child in self._children.values()]
        successor = next((child for call, child in children if call.tool == "handoff"), None)
        if finding is None or finding.outcome == "same":
            finding = self._difference(status, caught_up=finding is not None) or finding
        if successor:
            finding = finding or _inside(successor)
        after = Ending.of(status, self._model.usd + sum(child.after.usd for _, child in children))
        return Finished(finding, status, self._source.ending, after, successor)

    def _difference(self, status: Status, *, caught_up: bool) -> Finding | None:
        then = self._source.ending.stop_reason
        if not caught_up and status.stop_reason != then:
            was = f"closed as {then}" if then else "went on"
            return Finding(
                "diverged", f"It closes as {status.stop_reason}, and the source {was}. {status.detail or ''}"
            )
        under_way = caught_up and bool(self._state.work.calls)
        return self._matcher.missing_effect(through=len(self._source.steps) - 1 - under_way)


def _report_of(call: SourceCall, child: Finished) -> SessionOutcome:
    """A subagent that never closed, and yet has reported, was terminated."""
    if (finding := _inside(child)) and (finding.outcome != "same" or call.result is None):
        raise finding
    return SessionLost(id=child.status.id) if finding else SessionClosed(status=child.status)


def _inside(child: Finished) -> Finding | None:
    where = f"In {child.status.id}, at step {max(child.status.steps, 1)}"
    return child.finding and replace(child.finding, detail=f"{where}: {child.finding.detail}")
