"""What the passing of time does: requests expire, and the deadline or Temporal's cancel ends the session."""

from datetime import datetime
from functools import partial

from sojourn.core.session import requests
from sojourn.core.session.actions import Action, Transition, Wait
from sojourn.core.session.state import State


def next_for_clock(state: State) -> Action:
    """One timer serves them all."""
    if overdue(state):
        return Transition(partial(tick, state))
    due = _next_due(state)
    latest, label = due or (None, None)
    return Wait(lambda: cancelled(state) or _next_due(state) != due, latest, label)


def overdue(state: State) -> bool:
    now, deadline = state.run.now, _deadline(state)
    expired = any(request.expires_at <= now for request in state.people.requests)
    return expired or cancelled(state) or (deadline is not None and deadline <= now)


def tick(state: State) -> None:
    if cancelled(state):
        state.run.hurried |= state.closing.ending is not None
        state.end("stopped", "Cancelled through Temporal.")
    expire(state)


def expire(state: State) -> None:
    now = state.run.now
    for request in [request for request in state.people.requests if request.expires_at <= now]:
        requests.settle(state, request, "expired")
    if (deadline := _deadline(state)) and deadline <= now:
        state.run.hurried |= state.closing.ending is not None
        requests.reach_limit(state, "time")


def cancelled(state: State) -> bool:
    is_meant = state.family.parent_link is None or state.run.cancel_by_parent is False
    return state.run.cancel_requested and is_meant and _can_be_hurried(state)


def _deadline(state: State) -> datetime | None:
    """None if reaching it would change nothing."""
    asking = requests.asking_for_more(state) and not state.closing.ending
    return state.deadline if _can_be_hurried(state) and not asking else None


def _can_be_hurried(state: State) -> bool:
    return state.closing.ending is None or not (state.urgent or state.run.format_1)


def _next_due(state: State) -> tuple[datetime, str] | None:
    waiting = () if state.closing.ending else state.people.requests
    due = [(request.expires_at, f"{request.id} expires") for request in waiting]
    if deadline := _deadline(state):
        due.append((deadline, "deadline"))
    return min(due, default=None)
