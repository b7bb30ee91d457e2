"""Keeping the Temporal UI, the search attributes and the memo up to date."""

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue, SearchAttributeUpdate

from sojourn.core import contracts, visibility
from sojourn.core.session.details import details
from sojourn.core.session.state import State

from .waiting import until

PROGRESS_STEPS, PROGRESS_INTERVAL = 10, timedelta(seconds=10)
"""Publishing costs history, so mere progress waits for one of these. Any other change goes out at once."""


class Monitor:
    def __init__(self, state: State) -> None:
        self._state = state
        self._attributes: dict[str, object] = {}
        self._situation: object = None
        self._steps, self._spent, self._at = state.steps, state.spent, workflow.now()

    async def keep_current(self) -> None:
        while True:
            await until(self._due)
            self.publish()

    def publish(self) -> None:
        state, status = self._state, self._state.status()
        self._situation, self._steps, self._spent, self._at = (
            self._now(),
            state.steps,
            state.spent,
            workflow.now(),
        )
        workflow.set_current_details(details(status, state.profile.goal if state.profile else None))
        workflow.upsert_memo(self.memo())
        keywords = {
            visibility.AGENT: status.agent,
            visibility.STATE: status.state,
            visibility.OWNER: status.owner,
            visibility.STOP_REASON: status.stop_reason,
            visibility.ROOT: status.root,
        }
        updates: list[SearchAttributeUpdate[Any]] = [visibility.USD.value_set(status.spent.usd)]
        updates += [key.value_set(visibility.keyword(value)) for key, value in keywords.items() if value]
        if changed := [update for update in updates if self._attributes.get(update.key.name) != update.value]:
            self._attributes |= {update.key.name: update.value for update in changed}
            workflow.upsert_search_attributes(changed)

    def memo(self) -> dict[str, RawValue]:
        return {visibility.MEMO: contracts.pack(self._state.status().abridged())}

    def _due(self) -> bool:
        state = self._state
        overdue = state.steps >= self._steps + PROGRESS_STEPS or workflow.now() >= self._at + PROGRESS_INTERVAL
        return (overdue and state.spent is not self._spent) or self._now() != self._situation

    def _now(self) -> object:
        state = self._state
        requests = state.requests_opened, len(state.requests)
        return state.summary, requests, state.fault, state.purpose, state.overrides, state.profile is None
