"""Running activities so that each slot in the journal is filled exactly once."""

import asyncio
from datetime import timedelta
from typing import TypeVar

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from sojourn.core import contracts
from sojourn.core.contracts import Activity, Attempt, In, Notify, Out, Receipt, Record
from sojourn.core.entries import Slot
from sojourn.core.session.state import State
from sojourn.core.setbacks import backoff

from .waiting import Condition, Pace, Unwind, batch, never, until

HEARTBEAT_TIMEOUT = timedelta(seconds=7)
"""A worker beats every second, so this much silence means that it is gone."""
NO_TIMEOUT = timedelta(days=3650)
"""Activities time their own work. What is left is waiting for the store, which may take as long as it takes."""
ONCE = RetryPolicy(maximum_attempts=1)
UNTIL_DONE = RetryPolicy(maximum_interval=timedelta(seconds=30))
FIVE_TIMES = RetryPolicy(maximum_attempts=5)

Tried = TypeVar("Tried", bound=Attempt)
Filled = TypeVar("Filled", bound=Receipt)


class Hindered(Exception):
    """The worker could not begin, and the session has waited before asking again."""


class Dropped(Exception):
    """The activity failed, timed out or was cancelled."""


class Scribe:
    def __init__(self, state: State, pace: Pace) -> None:
        self._state, self._pace = state, pace
        self._hindrances = 0
        self.broken = False
        """Whether the journal can no longer be written."""

    async def attempt(self, activity: Activity[Tried, Filled], task: Tried, label: str) -> Filled:
        """Try once. If that is lost or the session ends first, seal the slot, and return whatever is in it."""
        with self._pace.flight():
            try:
                receipt = await self._run(activity, task, label, ONCE, self._ending)
            except (Hindered, Dropped) as error:
                sealing = task.model_copy(update={"seal": "not_begun" if isinstance(error, Hindered) else "lost"})
                return await self.complete(activity, sealing, f"recover {label}")
        self._hindrances = 0
        self._note(task.slot, receipt)
        return receipt

    async def complete(self, activity: Activity[In, Filled], task: In, label: str, unless: Condition = never) -> Filled:
        """Run work that is safe to repeat until it is done."""
        receipt = await self._insist(activity, task, label, unless)
        self._note(task.slot, receipt)
        return receipt

    def give_up(self, why: str) -> None:
        self.broken, self._state.ending = True, None
        self._state.end("error", why)

    async def keep_records(self) -> None:
        """Write the outbox to the journal. An event stays in the outbox until it is written."""
        state = self._state
        while True:
            await until(lambda: state.outbox and state.profile and not (self.broken or self._pace.moving_on()))
            events = batch(state.outbox) or state.outbox[:1]
            task = Record(slot=state.slot(len(events)), events=events)
            try:
                label = "record " + ", ".join(dict.fromkeys(event.kind for event in events))
                written = await self._insist(contracts.RECORD, task, label)
            except Unwind:
                return
            for position, receipt in enumerate(written.receipts, task.slot.position):
                self._note(task.slot.model_copy(update={"position": position}), receipt)
            state.unseen -= written.blocked
            del state.outbox[: len(events)]

    async def keep_hooks_informed(self) -> None:
        """Tell the agent's hooks of each entry, in order. One that keeps failing is passed over."""
        state = self._state
        while True:
            await until(lambda: state.notifications and not self._pace.moving_on())
            task = Notify(slot=state.notifications[0], status=state.status().abridged())
            try:
                with self._pace.flight():
                    await self._run(contracts.NOTIFY_HOOKS, task, "tell hooks", FIVE_TIMES)
            except (Dropped, Unwind):
                workflow.logger.warning("Hooks were not told of journal entry %d", task.slot.position)
            except Hindered:
                if not self._ending():
                    continue
            del state.notifications[0]

    async def _insist(self, activity: Activity[In, Out], task: In, label: str, unless: Condition = never) -> Out:
        with self._pace.flight():
            while not unless():
                try:
                    return await self._run(activity, task, label, UNTIL_DONE, unless)
                except (Hindered, Dropped):
                    continue
        raise Unwind

    async def _run(
        self,
        activity: Activity[In, Out],
        task: In,
        label: str,
        retries: RetryPolicy,
        unless: Condition = never,
    ) -> Out:
        handle = workflow.start_activity(
            activity.name,
            contracts.pack(task),
            result_type=RawValue,
            summary=label,
            retry_policy=retries,
            start_to_close_timeout=NO_TIMEOUT,
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
        )
        await until(lambda: handle.done() or unless())
        if not handle.done():
            handle.cancel()
            await until(handle.done)
        try:
            return contracts.unpack(activity.gives, handle.result())
        except asyncio.CancelledError:
            raise Dropped from None
        except ActivityError as error:
            await self._heed(error.cause, unless)
            raise Dropped from None

    async def _heed(self, cause: BaseException | None, unless: Condition) -> None:
        """Act on the two failures that an activity raises on purpose."""
        state = self._state
        if isinstance(cause, ApplicationError) and cause.type == contracts.FATAL:
            self.give_up(cause.message)
            raise Unwind
        if isinstance(cause, ApplicationError) and cause.type == contracts.HINDERED:
            self._hindrances += 1
            state.fault = cause.message
            delay = backoff(self._hindrances, workflow.random().random(), longest=timedelta(hours=1))
            await until(lambda: not state.fault or unless(), latest=workflow.now() + delay, label="try another worker")
            state.fault = None
            raise Hindered

    def _ending(self) -> bool:
        return self._state.ending is not None

    def _note(self, slot: Slot, receipt: Receipt) -> None:
        self._state.chain.settle(slot.position, receipt.link)
        if receipt.notify:
            self._state.notifications.append(slot)
