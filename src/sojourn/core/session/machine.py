"""The state machine's front: how a state begins, what is due in it, and how it takes an outcome.

Whoever runs it has `follow` take the `session` lane, and beside that each lane in `BACKGROUND`. Operations come in at
any moment, through `operations.py`.
"""

from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any

from sojourn.core.entries import Chain
from sojourn.core.errors import Refused
from sojourn.core.history import HistorySize
from sojourn.core.inputs import JournalId, SessionInput
from sojourn.core.limits import Limits
from sojourn.core.session import clock, closing, family, jobs, journal, operations, queueing, status, work
from sojourn.core.session.actions import Action, AwaitChild, Failed, Lane, RunActivity, Signal, StartChild
from sojourn.core.session.state import Carried, Run, State
from sojourn.core.text import clean, line
from sojourn.core.wire import parse

BACKGROUND: tuple[Lane, ...] = ("clock", "journal", "hooks", "family", "status", "queue")

_LANES: dict[Lane, Callable[[State], Action | None]] = {
    "session": closing.next_for_session,
    "work": work.next_for_work,
    "clock": clock.next_for_clock,
    "journal": journal.next_for_journal,
    "hooks": journal.next_for_hooks,
    "family": family.next_for_family,
    "status": status.next_for_status,
    "queue": queueing.next_for_queue,
}


async def follow(lane: Lane, current: Callable[[], State], carry_out: Callable[[Action], Awaitable[object]]) -> None:
    """The loop. `current` gives the state, once it has taken note of the time and of whatever else has come."""
    while action := next_action(state := current(), lane):
        begin(state, lane, action)
        outcome = await carry_out(action)
        finish(current(), lane, action, outcome)


def next_action(state: State, lane: Lane) -> Action | None:
    """What is due, or None if the lane has come to its end. It changes nothing."""
    if lane in state.run.jobs:
        return jobs.next_try(state, lane)
    return work.next_for_call(state, state.work.calls[lane]) if isinstance(lane, int) else _LANES[lane](state)


def begin(state: State, lane: Lane, action: Action) -> None:
    if isinstance(action, RunActivity):
        jobs.begin(state, lane, action)


def finish(state: State, lane: Lane, action: Action, outcome: Any = None) -> None:
    match action:
        case RunActivity():
            jobs.finish(state, lane, outcome)
        case StartChild() | AwaitChild():
            action.then(outcome)
        case Signal() if isinstance(outcome, Failed):
            action.if_closed()
            action.then()
        case _:
            action.then()


def observe(state: State, now: datetime, history: HistorySize, *, new_run_suggested: bool, cancelled: bool) -> None:
    """Take note of what Temporal says. It comes before every question that is put to the machine."""
    run = state.run
    run.now, run.history, run.new_run_suggested, run.cancel_requested = now, history, new_run_suggested, cancelled


def leave_format_1(state: State) -> None:
    state.run.format_1 = False


def new_session(id: JournalId, given: object, run: Run, started_at: datetime, scheduled_at: datetime | None) -> State:
    """From a person's input. A bad one gives a state that has already ended, with the cause."""
    named = given.get("agent") if isinstance(given, dict) else None
    agent = line(clean(named)) if isinstance(named, str) else "unknown"
    blank = Carried(id=id, agent=agent, started_at=started_at, root=id.session, chain=Chain(head=id.run))
    state = State.resumed(blank, run)
    try:
        _take_input(state, _with_scheduled_time(parse(SessionInput, given), scheduled_at))
    except Refused as problem:
        state.end("error", f"Bad input: {problem}")
    return state


def _take_input(state: State, given: SessionInput) -> None:
    session = state.session
    session.input, session.agent, session.owner, session.purpose = given, given.agent, given.owner, given.purpose
    session.keep_open, state.budget.overrides = given.keep_open or False, given.limits or Limits.model_construct()
    if given.event:
        operations.remember(state, given.event)
        session.purpose = None  # It may be carrying on a thread, whose purpose stands. Opening it will tell.
    if given.batch:
        state.family.root, state.family.in_batch = given.batch.id, True
    if origin := given.origin:
        state.family.root, state.family.subagent = origin.root or state.family.root, origin.kind == "delegate"
        state.family.parent = origin.journal.session if origin.kind != "fork" else None
        state.family.place, state.family.in_batch = origin.place, origin.in_batch


def _with_scheduled_time(given: SessionInput, scheduled_at: datetime | None) -> SessionInput:
    """A firing may start late, so the time now would be the wrong fact."""
    if scheduled_at is None:
        return given
    facts = (given.facts or {}) | {"scheduled_at": scheduled_at.isoformat(timespec="seconds")}
    return parse(SessionInput, dict(given) | {"facts": facts})
