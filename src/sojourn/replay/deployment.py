"""The deployment that a replay's activities run in. Its time, its results and its memory index are the source's."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import anthropic
from temporalio.exceptions import ApplicationError

from sojourn.activities import binding, telemetry
from sojourn.activities.deployment import Deployment, RecordedResult
from sojourn.agent.agent import Agent
from sojourn.agent.app import App
from sojourn.agent.models import Model
from sojourn.agent.tools import BaseTool
from sojourn.core.boundary import Boundary, MemoryRule
from sojourn.core.contracts import Out, Verdict
from sojourn.core.entries import Slot
from sojourn.core.events import Event
from sojourn.core.inputs import JournalId
from sojourn.core.session.actions import RunActivity
from sojourn.core.window.view import View
from sojourn.core.wire import Json
from sojourn.journal.cards import Cards
from sojourn.journal.journal import Journal
from sojourn.replay.budget import Budget
from sojourn.replay.lanes import Lanes
from sojourn.replay.matching import CallMatcher
from sojourn.replay.report import Finding
from sojourn.replay.source import Source
from sojourn.replay.stand_ins import ScratchStore, SealedDeployment, stand_in_app
from sojourn.store import Store


@dataclass(frozen=True)
class Setting:
    """What replays that run side by side share."""

    app: App
    running: Deployment
    """Of the app's stand-in. It holds the model clients, and the `deps` of approval rules."""
    shared_budget: Budget
    recorded: bool


class WouldPay(Exception):
    """An activity of a recorded replay has come as far as calling a model."""


class ReplayDeployment(SealedDeployment):
    def __init__(self, setting: Setting, source: Source, scratch: ScratchStore) -> None:
        super().__init__(stand_in_app(setting.app, source.openings, self._command_verdict), scratch)
        self.setting, self.source, self.scratch = setting, source, scratch
        self.lanes, self.matcher = Lanes(source.card.started_at), CallMatcher(source.calls)
        self.own_journal = Journal(scratch, JournalId(session=source.id, run=f"replay-{source.card.journal.run}"))
        scratch.own_runs.add(self.own_journal.name.run)
        self.held: list[float] = []
        """Of the budget, for the model call that is under way."""
        self._swallowed: Finding | None = None
        self._commands = source.command_verdicts()
        self._command_step = 0
        """The source's step whose run of the goal's command was the last to be given."""

    async def run(self, action: RunActivity[Any, Out], event: Event | None = None) -> Out:
        """With an `event` already in its slot, an activity does what it does on a retry: it only applies the rules."""
        task = action.task.encode()
        if event:
            await self.own_journal.append(
                action.task.slot, binding.input_digest(action.activity.name, task), event, self.now()
            )
        try:
            with telemetry.muted():
                outcome = await binding.run(self, action.activity, task, lambda: 0)
        except ApplicationError as error:
            raise Finding("unknown", error.message) from None
        if self._swallowed:
            raise self._swallowed
        return outcome

    async def view(self, slot: Slot) -> View:
        return await self.windows.before(self.own_journal, slot)

    def now(self) -> datetime:
        return self.lanes.time

    def client(self, agent: Agent, model: Model) -> anthropic.AsyncAnthropic:
        running = self.setting.running
        return running.client(running.agent(agent.name), model)

    def deps(self, agent: Agent) -> Any:
        return self.setting.running.deps(agent)

    async def memory_index(self, store: Store, rule: MemoryRule) -> str | None:
        return next(self.source.sections("memory_index"), None)

    async def recorded_result(self, call: str, tool: BaseTool, arguments: Json) -> RecordedResult | None:
        if tool.built_in and not await self._reaches_outside(tool):
            return None
        made = self.matcher.make(call, arguments)
        if made.result is None or made.ended_at is None:
            raise self.source.lacks(f"a result for {tool.name}")
        return RecordedResult(made.result.status, await self.source.content_of(made.result), made.ended_at)

    async def before_paying(self, usd: float) -> None:
        if self.setting.recorded:
            raise WouldPay
        await self.setting.shared_budget.hold(usd)
        self.held.append(usd)

    async def _reaches_outside(self, built_in: BaseTool) -> bool:
        """The others act only on the replay itself, and on the journals that it was forked or given files from."""
        started = self.source.started
        sender = started.origin if any(each.files_of for each in started.given or ()) else None
        earlier = next(iter(started.opening.brief.sources), sender)
        if built_in.name in ("recall", "read_result") and earlier:
            card = await Cards(self.source.journal.store).get(earlier.journal)
            return card is None or card.erased_at is not None
        return built_in.name == "memory"

    async def _command_verdict(self, boundary: Boundary, reply: str) -> Verdict:
        """Those that the source got on the same files, in turn, and then the last of them again."""
        steps = [
            step for step in self.matcher.steps_with_the_same_files(len(self.source.steps)) if step in self._commands
        ]
        if not steps:
            self._swallowed = self.source.lacks("a run of the goal's command on these files", may_yet_come=False)
            return Verdict(False)
        self._command_step = next((step for step in steps if step > self._command_step), steps[-1])
        return self._commands[self._command_step]
