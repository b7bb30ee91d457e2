"""A replay's model calls: made afresh within its budget, or answered from the source."""

from contextlib import suppress
from itertools import takewhile
from typing import Any

from sojourn.activities.model_request import failed
from sojourn.core.contracts import ModelTask, NoReply
from sojourn.core.events import Event, Judged, ModelFailed, Notice, Received, Replied, Summarised
from sojourn.core.session.actions import RunActivity
from sojourn.core.wire import Wire
from sojourn.replay.deployment import ReplayDeployment, WouldPay
from sojourn.replay.people import People
from sojourn.replay.report import Finding

MOST_OUTAGES = 6
"""Attempts in a row that the API may fail."""


class ModelCalls:
    def __init__(self, deployment: ReplayDeployment, people: People) -> None:
        self._deployment, self._source, self._people = deployment, deployment.source, people
        self.usd = 0.0
        events = (entry.event for entry in reversed(self._source.steps[-1]))
        since = takewhile(lambda event: not isinstance(event, Replied | Summarised | Judged), events)
        self._last_failures = (
            [event for event in since if isinstance(event, ModelFailed)] if self._source.status else []
        )
        """Newest first: those that the source never got past. It makes no difference that there were others."""

    async def call(self, action: RunActivity[Any, Wire], task: ModelTask) -> Wire:
        source, people = self._source, self._people
        if task.purpose == "step" and people.has_caught_up:
            raise source.lacks("a reply")
        for ended_at in filter(None, (call.ended_at for call in source.calls_at(people.step))):
            self._deployment.lanes.advance(ended_at)
        if task.purpose == "step" and people.notices:
            return await self._deployment.run(action, people.notices.pop(0))
        if not self._deployment.setting.recorded:
            return await self._afresh(action, task)
        if task.purpose == "goal" and (goal := self._deployment.agent(source.card.agent).goal) and goal.check:
            with suppress(WouldPay):  # The check has passed, and a model is to judge too.
                return await self._deployment.run(action)
        return await self._deployment.run(action, await self._recorded(task))

    def _end_where_a_quota_did(self) -> None:
        if self._last_failures and self._last_failures[0].cause == "quota":
            raise Finding("unknown", "A quota or a batch's budget ended the source here, and a replay has neither.")

    async def _afresh(self, action: RunActivity[Any, Wire], task: ModelTask) -> Wire:
        deployment, people = self._deployment, self._people
        if people.is_at_last_step and not deployment.matcher.missing_effect(through=people.step):
            self._end_where_a_quota_did()
        try:
            outcome = await deployment.run(action)
        finally:
            if deployment.held:
                entry, held = await deployment.own_journal.find(task.slot.position), deployment.held.pop()
                spend = entry and getattr(entry.event, "spend", None)
                self.usd += spend.usd if spend else 0
                cost = spend.usd + spend.unconfirmed_usd if spend else 0
                await deployment.setting.shared_budget.settle(held, cost if entry else held)
        if isinstance(outcome, NoReply) and not (failure := outcome.failure).next_model:
            outages = (task.tries or {}).get("transient", 0) + (failure.cause == "transient")
            if failure.cause == "fault" or outages >= MOST_OUTAGES:
                raise Finding("unknown", f"The model could not be called. {failure.detail}")
        return outcome

    async def _recorded(self, task: ModelTask) -> Event:
        source, people, view = self._source, self._people, await self._deployment.view(task.slot)
        found: list[Replied] | list[Summarised] | list[Judged]
        if task.purpose == "step":
            found = source.events(people.step + 1, Replied) if people.has_next_step else []
        elif task.purpose == "summary":
            found = source.events(people.step, Summarised)
        else:
            found = [each for each in source.events(people.step, Judged) if each.purpose == task.purpose and each.spend]
        if found:
            return _within_allowance(found[-1], task)
        if self._last_failures and people.is_at_last_step:
            self._end_where_a_quota_did()
            return self._last_failures.pop()
        sent_back = [*(n.text for n in view.in_step(Notice)), *(m.content.text for m in view.in_step(Received))]
        if task.purpose == "step" and view.reply and view.reply.ends_turn and sent_back:
            raise Finding("diverged", f"The reply is now sent back. {sent_back[0]}")
        needed = {"step": "a reply", "summary": "a summary"}.get(task.purpose, f"a model's verdict on {task.purpose}")
        raise source.lacks(needed, may_yet_come=people.is_at_last_step)


def _within_allowance(event: Replied | Summarised | Judged, task: ModelTask) -> Event:
    spend, left = event.spend, task.allowance
    if spend and left.usd is not None and spend.usd > left.usd:
        return failed(task, "usd", "The call did not fit what is left of the budget.")
    if spend and left.tokens is not None and spend.tokens > left.tokens:
        return failed(task, "tokens", "The call did not fit what is left of the budget.")
    return event
