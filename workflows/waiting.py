"""How the workflow waits. Every wait is here, so every wait can be ended or carried into the next run."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from temporalio import workflow

from sojourn.core.events import Event
from sojourn.core.session import control
from sojourn.core.session.state import State

Condition = Callable[[], object]

BATCH_EVENTS, BATCH_BYTES = 50, 500_000
MAX_NOTIFICATIONS = 50
"""With this many waiting, a session slows to the pace of its hooks."""


class Unwind(Exception):
    """The session is ending or moving to a new run. `State` already holds all that matters."""


def batch(events: list[Event]) -> list[Event]:
    """The first of the events, as many as can safely share a payload."""
    room = BATCH_BYTES
    for count, event in enumerate(events[:BATCH_EVENTS]):
        room -= len(event.encode())
        if room < 0:
            return events[:count]
    return events[:BATCH_EVENTS]


def never() -> bool:
    return False


async def until(condition: Condition, *, latest: datetime | None = None, label: str | None = None) -> None:
    """Wait for the condition, or for `latest`, whatever else happens."""
    while not condition() and (latest is None or workflow.now() < latest):
        try:
            # Timers have millisecond resolution, and one that fired early would set another.
            timeout = (latest - workflow.now()).total_seconds() + 0.001 if latest else None
            await workflow.wait_condition(lambda: bool(condition()), timeout=timeout, timeout_summary=label)
        except TimeoutError:
            return
        except asyncio.CancelledError:
            # Temporal's cancel interrupts every wait. The clock turns it into an orderly stop.
            if workflow.cancellation_reason() is None:
                raise


class Pace:
    """Decides when work may start, and when this run is over."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.in_flight = 0
        self.telling = False
        """Whether hooks are being told of something. A new run waits for that, but does not wait to be decided on."""
        self._moving_on = False

    @contextmanager
    def flight(self) -> Iterator[None]:
        """Around an activity or a child, neither of which a new run could wait for."""
        self.in_flight += 1
        try:
            yield
        finally:
            self.in_flight -= 1

    def interrupted(self) -> bool:
        return self._state.ending is not None or self.moving_on()

    def moving_on(self) -> bool:
        """Whether this run is giving way to a new one. Once it is, it starts nothing more."""
        state = self._state
        if not (self._moving_on or self.in_flight or state.input):
            self._moving_on = workflow.info().is_continue_as_new_suggested()
        return self._moving_on and state.ending is None

    def carrying(self) -> bool:
        """Whether the outbox will go to the next run as it is."""
        return self.moving_on() and len(batch(self._state.outbox)) == len(self._state.outbox)

    async def wait(self, condition: Condition, *, latest: datetime | None = None, label: str | None = None) -> None:
        await until(lambda: self.interrupted() or condition(), latest=latest, label=label)
        self.tick()  # After an outage, the deadline may have passed along with what was awaited.
        if self.interrupted():
            raise Unwind

    def clear(self) -> bool:
        """Whether work may start: nobody has said to hold, and the journal has all that has happened."""
        state = self._state
        return not (state.outbox or state.held or len(state.notifications) >= MAX_NOTIFICATIONS)

    async def keep_time(self) -> None:
        """Expire requests, and enforce the deadline and Temporal's cancel. One timer serves them all."""
        while True:
            self.tick()
            await self._until_due(control.next_tick(self._state))

    def tick(self) -> None:
        if self._cancelled():
            self._state.end("stopped", "Cancelled through Temporal.")
        control.tick(self._state, workflow.now())

    async def _until_due(self, due: tuple[datetime, str] | None) -> None:
        latest, label = due or (None, None)
        await until(lambda: self._cancelled() or control.next_tick(self._state) != due, latest=latest, label=label)

    def _cancelled(self) -> bool:
        return workflow.cancellation_reason() is not None and self._state.ending is None
