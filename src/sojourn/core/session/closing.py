"""The `session` lane: do the work, let all that is under way finish, and then close or leave it to the next run."""

from functools import partial

from sojourn.core.contracts import CLOSE_SESSION, CleanUpTask, CloseReceipt, CloseTask, Reopening
from sojourn.core.session import calls, clock, family, journal, pacing, queueing, requests, status
from sojourn.core.session.actions import Action, CleanUp, RunActivity, RunLanes, Signal, Transition, Wait
from sojourn.core.session.state import Ending, State
from sojourn.core.status import FINISHED


def next_for_session(state: State) -> Action | None:
    """At its end the session has either closed, or is ready to continue as new."""
    run, ending, parent = state.run, state.closing.ending, state.family.parent_link
    if state.closing.closed:
        return status.publish(state) if status.is_stale(state) else None
    if run.stage == "working":
        return RunLanes(["work"], partial(setattr, run, "stage", "draining"))
    if _late_message_is_recorded(state):
        return Transition(partial(_cancel_close, state))
    if not _settled(state):
        return Wait(lambda: _settled(state) or _late_message_is_recorded(state))
    if family.needs_attention(state):
        return Transition(partial(setattr, run, "stage", "working"))
    if ending is None:  # The next run would know nothing of a cancel.
        return Transition(partial(clock.tick, state)) if clock.cancelled(state) and not run.format_1 else None
    if run.stage == "draining":
        return Transition(partial(_wind_up, state))
    if _has_late_message(state):
        return Transition(partial(_cancel_close, state))
    if ending.reason in FINISHED and state.people.unseen and not (run.broken or run.format_1):
        return Transition(partial(_stop_instead, state))
    if state.session.profile and not (run.broken or _is_recorded(state, ending)):
        task = CloseTask(status=status.status_of(state, closed=True), slot=state.next_slot())
        return RunActivity(CLOSE_SESSION, task, "close", partial(_take_close, state, task))
    if state.session.profile and run.broken and not (run.cleaned_up or run.format_1):
        clean_up = CleanUpTask(journal=state.session.id, stop_reason=ending.reason)
        return CleanUp(clean_up, partial(setattr, run, "cleaned_up", True))
    if parent and not run.told_parent:
        return Signal(
            parent.session, family.CHILD_CLOSING, state.session.id, partial(setattr, run, "told_parent", True)
        )
    return Transition(partial(setattr, state.closing, "closed", True))


def _settled(state: State) -> bool:
    """Whether nothing is in flight, and the journal has all that it can take."""
    unwritten = (state.journal.outbox or state.journal.notifications) and journal.writable(state)
    successor = state.run.successor
    relaying = successor and (successor.relays or successor.sending)
    return not (state.run.jobs or unwritten or relaying or family.doubts_cancel(state)) and queueing.has_left(state)


def _wind_up(state: State) -> None:
    """Leave no request open and no call without a result."""
    ending = state.closing.ending
    assert ending is not None
    requests.withdraw(state, f"The session closed first. {ending.detail or ''}".strip())
    for call in state.work.calls:
        if not call.done:
            calls.abandon(state, call, "The session closed first.")
    state.work.calls, state.retry.fault, state.run.stage = [], None, "wound_up"


def _take_close(state: State, task: CloseTask, receipt: CloseReceipt) -> None:
    state.closing.close_entry, state.closing.suspects = task.slot.position, receipt.suspects
    state.run.closed_as = task.status.stop_reason


def _is_recorded(state: State, ending: Ending) -> bool:
    """A stop can change the reason after the close has been written, which then takes another."""
    closed_as = state.run.closed_as
    return closed_as is not None and (closed_as == ending.reason or state.run.format_1)


def _stop_instead(state: State) -> None:
    """It had finished when it was stopped, but a message has come since that it will not answer."""
    state.closing.ending = Ending(reason="stopped", detail="Stopped before it could answer its last message.")


def _has_late_message(state: State) -> bool:
    """Whether a message came just in time for a finished session to go on."""
    return bool(state.people.unseen) and state.closing.may_reopen and not state.run.broken


def _late_message_is_recorded(state: State) -> bool:
    """Under a stream of messages, the journal would never have them all."""
    return _has_late_message(state) and pacing.messages_recorded(state) > 0 and not state.run.format_1


def _cancel_close(state: State) -> None:
    run = state.run
    if run.closed_as:  # Closing deleted the scratch results, so the window cannot go on as it is.
        state.window.reopen = state.window.reopen or Reopening()
    state.closing.ending, run.stage, run.closed_as = None, "working", None
    run.hurried, run.told_parent, run.late_operations = False, False, 0
