"""Seeing an activity through, so that each slot in the journal is filled exactly once.

An attempt at the model or a tool is made once. If it is lost, the same task goes back to be sealed. All other work,
sealing included, is safe to repeat, and is repeated until it is done or the session has to close without it.
"""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from sojourn.core.contracts import (
    Attempt,
    NotifyTask,
    OpenTask,
    Out,
    Receipt,
    RecordReceipts,
    RecordTask,
    Task,
    ToolTask,
)
from sojourn.core.failures import backoff
from sojourn.core.history import ROOM
from sojourn.core.session import pacing
from sojourn.core.session.actions import Action, Failed, Lane, RunActivity, Wait, nothing
from sojourn.core.session.state import Job, State
from sojourn.core.status import NO_CLOSE
from sojourn.core.wire import Wire

TRIES_TO_OPEN = 30
"""About half a day of them. A session that has not opened does not yet know its own time limit."""
TRIES_TO_CLOSE = 10
"""A second or two apart. After that, a stop, a cancel or the deadline closes the session without its journal."""
LONGEST_WAIT, URGENT_WAIT = timedelta(hours=1), timedelta(seconds=2)


def begin(state: State, lane: Lane, action: RunActivity[Any, Any]) -> None:
    run, task = state.run, action.task
    if lane in run.jobs:
        return
    run.new_run_decided = pacing.due_for_new_run(state)
    run.jobs[lane] = Job(action)
    if isinstance(task, Task) and not isinstance(task, NotifyTask):
        state.journal.chain.take(len(task.events) if isinstance(task, RecordTask) else 1)


def next_try(state: State, lane: Lane) -> Action:
    job, urgent = state.run.jobs[lane], state.urgent
    if job.retry_at is None:
        # Each try copies its task into the history, which a long outage would fill.
        crowded = state.run.history.bytes >= ROOM.bytes // 2 and not state.run.format_1
        return replace(job.action, local=True) if crowded and not isinstance(job.action.task, Attempt) else job.action

    def cut_short() -> bool:
        return not state.retry.fault or bool(job.action.cancel_if()) or state.urgent != urgent

    def try_again() -> None:
        job.retry_at = None
        if state.run.format_1:
            state.retry.fault = None
        # An outage uses up none of a hook's tries, unless the session has to close.
        if state.urgent or not (job.store_down and isinstance(job.action.task, NotifyTask)):
            _seal_or_give_up(state, lane, "not_begun")

    return Wait(cut_short, job.retry_at, "try another worker", try_again)


def finish(state: State, lane: Lane, outcome: Wire | Failed) -> None:
    action = state.run.jobs[lane].action
    if not isinstance(outcome, Failed):
        _drop(state, lane)
        if action.is_attempt:
            state.run.not_ready = 0
        _take_receipts(state, action.task, outcome)
        action.then(outcome)
    elif outcome.cause == "lost" and (action.is_attempt or action.otherwise or action.cancel_if()):
        stopped = isinstance(action.task, ToolTask) and state.closing.ending and not state.run.format_1
        _seal_or_give_up(state, lane, "stopped" if stopped else "lost")
    else:
        _back_off(state, lane, outcome)


def _seal_or_give_up(state: State, lane: Lane, seal: str) -> None:
    job = state.run.jobs[lane]
    if (action := job.action).is_attempt:
        sealing = action.task.model_copy(update={"seal": seal})
        job.action = replace(action, task=sealing, label=f"recover {action.label}", cancel_if=nothing)
    elif isinstance(action.task, OpenTask) and action.cancel_if() and not state.run.format_1:
        job.action = only_to_close(action)
    elif action.otherwise or action.cancel_if():
        _give_up(state, lane)


def only_to_close(opening: RunActivity[OpenTask, Out]) -> RunActivity[OpenTask, Out]:
    """A session that ends before it has opened gets one try, since its task and messages have been acknowledged."""
    task = opening.task.model_copy(update={"seal": "stopped"})
    return replace(opening, task=task, label="open, to close", cancel_if=nothing, otherwise=nothing)


def _back_off(state: State, lane: Lane, failed: Failed) -> None:
    """Show the cause, and wait before asking again, unless the journal is past writing."""
    run, job, urgent = state.run, state.run.jobs[lane], state.urgent
    counted = "session" if run.format_1 else lane
    job.failures, job.store_down = job.failures + 1, failed.cause == "store_down" and not run.format_1
    run.not_ready += failed.cause != "store_down"
    run.last_tries[counted] += urgent
    _note_if_journal_is_lost(state, job, failed, run.last_tries[counted])
    if run.broken:
        return _give_up(state, lane)
    failures, longest = run.not_ready, LONGEST_WAIT
    if failed.cause == "store_down":  # It is expected back, so the wait stays near a tenth of the outage so far.
        failures, longest = job.failures, min(longest, timedelta(seconds=5 * 1.1 ** min(job.failures, 100)))
    state.retry.fault = failed.detail
    job.retry_at = run.now + backoff(failures, run.random(), URGENT_WAIT if urgent else longest)
    return None


def _note_if_journal_is_lost(state: State, job: Job, failed: Failed, last_tries: int) -> None:
    run = state.run
    if failed.cause == "fatal" and isinstance(task := job.action.task, OpenTask) and task.seal:
        run.broken = True
    elif failed.cause == "fatal" or (state.session.profile is None and run.not_ready >= TRIES_TO_OPEN):
        run.broken, state.closing.ending = True, None
        state.end("error", failed.detail)
    elif (ending := state.closing.ending) and last_tries >= TRIES_TO_CLOSE and not run.broken:
        run.broken = True
        if run.closed_as != ending.reason or run.format_1:
            ending.detail = f"{ending.detail or ''} {NO_CLOSE} {failed.detail}".strip()


def _give_up(state: State, lane: Lane) -> None:
    (_drop(state, lane).action.otherwise or nothing)()


def _drop(state: State, lane: Lane) -> Job:
    job = state.run.jobs.pop(lane)
    if job.failures and not state.run.format_1:
        state.retry.fault = None
    return job


def _take_receipts(state: State, task: Wire, outcome: Wire) -> None:
    receipts = outcome.receipts if isinstance(outcome, RecordReceipts) else [outcome]
    for offset, receipt in enumerate(receipts):
        if isinstance(task, Task) and isinstance(receipt, Receipt):
            position = task.slot.position + offset
            state.journal.chain.settle(position, receipt.link)
            if receipt.notify:
                state.journal.notifications.append(task.slot.model_copy(update={"position": position}))
