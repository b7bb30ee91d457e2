"""The `queue` lane: hold a place while the session is at work, and wait in line for money that a call was refused.

The lane only ever says what the session wants now. Whoever makes room in a pool signals those whose turn has come, so
a session that is queued sets no timer.
"""

from functools import partial

from sojourn.core.contracts import CHECK_SESSION, QUEUE, Queued, QueueOutcome, QueueTask, TurnedAway
from sojourn.core.failures import backoff
from sojourn.core.inputs import JournalId
from sojourn.core.pools import Unit
from sojourn.core.session import calls, pacing
from sojourn.core.session.actions import Action, RunActivity, Signal, Wait
from sojourn.core.session.state import Call, Standing, State

RESTING = "sojourn.resting"
"""A subagent's signal that its parent need not keep a place for it. It carries the subagent's `JournalId`."""
TRIES_TO_LEAVE = 4
"""For a session that is closing. What it still holds after these is freed as soon as anyone waits for it."""


def next_for_queue(state: State) -> Action:
    standing = state.budget.standing
    if not _is_due(state):
        return Wait(partial(_is_due, state))
    if standing is None or _has_to_tell_parent(state):
        parent = state.family.parent or ""
        return Signal(parent, RESTING, state.session.id, lambda: setattr(_standing(state), "told", True))
    if standing.retry_at and not state.closing.ending:
        again = partial(setattr, standing, "retry_at", None)
        return Wait(
            lambda: pacing.run_is_ending(state) or not standing.retry_at, standing.retry_at, "ask for room again", again
        )
    return _ask(state, standing)


def may_work(state: State) -> bool:
    standing = state.budget.standing
    if standing is None:
        return True
    return "queue" not in state.run.jobs and not standing.queued and standing.has == _for_work(standing)


def has_left(state: State) -> bool:
    """Whether a session that is ending has given up all that it can."""
    return not _is_due(state)


def take_quotas(state: State) -> None:
    """From now on, the session works only while it has a place."""
    _standing(state).needs_place = True


def take_call(state: State, refused_usd: float | None) -> None:
    """Any model call, made or not, uses up the money that was held for it."""
    if standing := _standing(state) if refused_usd else state.budget.standing:
        standing.usd, standing.turned_away_usd = refused_usd, standing.turned_away_usd if refused_usd else None
        if standing.has and not refused_usd:
            standing.has.pop("usd", None)
        elif refused_usd:
            standing.has = None


def take_turn(state: State, _: JournalId) -> None:
    if state.budget.standing:
        state.budget.standing.turns_called += 1


def ask_afresh(state: State) -> None:
    """Work out the reservation again: a deploy, a rewind or a new limit may have made it smaller."""
    if standing := state.budget.standing:
        standing.usd, standing.retry_at, standing.turns_called = None, None, standing.turns_called + 1


def take_resting(state: State, subagent: JournalId) -> None:
    for child in state.subagents:
        child.resting = child.resting or child.session == subagent.session or None


def _standing(state: State) -> Standing:
    state.budget.standing = state.budget.standing or Standing(has={})
    return state.budget.standing


def _for_work(standing: Standing) -> dict[Unit, float]:
    place: dict[Unit, float] = {"sessions": 1} if standing.needs_place else {}
    return place | ({"usd": standing.usd} if standing.usd else {})


def _wanted(state: State, standing: Standing) -> dict[Unit, float]:
    wanted = _for_work(standing)
    return {} if not wanted or state.closing.ending or _is_resting(state) else wanted


def _is_due(state: State) -> bool:
    standing = state.budget.standing
    if not (standing or state.family.place) or state.run.broken or pacing.rolling_over(state):
        return False
    if standing is None:
        return _has_to_tell_parent(state)
    called = standing.queued is not None and standing.turns_called > standing.turns_heard
    return called or standing.has != _wanted(state, standing) or _has_to_tell_parent(state)


def _has_to_tell_parent(state: State) -> bool:
    standing = state.budget.standing
    if not (state.family.place and state.family.subagent) or (standing and standing.told) or state.closing.ending:
        return False
    if standing is None:  # It has yet to open.
        return state.retry.fault is not None
    rests = standing.needs_place and standing.has == {} and _is_resting(state)
    return bool(standing.queued or standing.failures or rests)


def _is_resting(state: State) -> bool:
    """Whether it is paused or waits for something other than room, with nothing under way but checks on others."""
    work, recording = state.work, state.run.jobs.get("journal")
    jobs = {
        lane: job
        for lane, job in state.run.jobs.items()
        if (lane == "work" or isinstance(lane, int)) and job.action.activity is not CHECK_SESSION
    }
    if any(job.retry_at is None for job in jobs.values()) or any(not child.resting for child in state.subagents):
        return False
    if recording and recording.failures and state.run.not_ready:  # All else waits for the journal.
        return True
    if jobs:  # No worker could do them. Each is only sealed when it is tried again, which needs no place.
        others = (call for lane, call in enumerate(work.calls) if not (call.done or lane in jobs))
        return not (pacing.may_start(state) and any(_can_go_on(state, call) for call in others))
    if state.people.paused or state.retry.not_before or any(request.call is None for request in state.people.requests):
        return not (pacing.may_start(state) and (pacing.compacts_next(state) or work.calls))
    if undone := [call for call in work.calls if not call.done]:
        return not any(_can_go_on(state, call) for call in undone)
    return work.idle_since is not None and not (state.people.unseen or pacing.compacts_next(state))


def _can_go_on(state: State, call: Call) -> bool:
    waits = call.child or call.request or call.launched or (call.waiting and call.not_before)
    return not waits and calls.is_next(state, call) and not (call.agent and calls.waits_for_a_share(state, call))


def _ask(state: State, standing: Standing) -> Action:
    """Each try has a ticket of its own, so that one that was lost cannot undo a later one."""
    wanted, heard, not_ready = _wanted(state, standing), standing.turns_called, state.run.not_ready
    given_up: dict[Unit, float] = {"sessions": 0, "usd": 0} if standing.has is None else dict.fromkeys(standing.has, 0)
    task = QueueTask(
        at=state.next_slot(),
        wants=given_up | wanted,
        ticket=standing.ticket + 1,
        after_a_loss=standing.ever_lost,
        group=state.place[0],
        since=state.place[1],
        until=state.deadline if state.family.in_batch else None,
    )

    def take(outcome: QueueOutcome) -> None:
        standing.ticket, standing.has, standing.turns_heard, standing.failures = task.ticket, wanted, heard, 0
        # It closes only on a reservation that is current. Working one out may mean another wait, so that is done
        # again only if it helped the last time.
        usd, last = wanted.get("usd", 0), standing.turned_away_usd
        is_old = standing.usd != wanted.get("usd") or (standing.queued and (last is None or usd < last))
        standing.queued = outcome.queued if isinstance(outcome, Queued) else None
        if isinstance(outcome, TurnedAway) and is_old:
            ask_afresh(state)
            standing.turned_away_usd = usd
        elif isinstance(outcome, TurnedAway):
            state.end("budget", outcome.refusal)

    def lose() -> None:
        standing.ticket, standing.ever_lost, standing.failures = task.ticket, True, standing.failures + 1
        if state.run.not_ready <= not_ready:  # Otherwise it has just paused, with the cause on show.
            standing.retry_at = state.run.now + backoff(standing.failures, state.run.random())
        gives_up = state.closing.ending and not wanted and standing.failures >= TRIES_TO_LEAVE
        standing.has, standing.queued = {} if gives_up else None, None

    label = "ask for room" if wanted else "give up its place"
    return RunActivity(QUEUE, task, label, take, otherwise=lose, cancel_if=lambda: wanted and state.closing.ending)
