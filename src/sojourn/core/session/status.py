"""The status, and the lane that publishes it. It only observes: nothing else reads what it keeps."""

from datetime import datetime, timedelta
from typing import Any

from temporalio.common import SearchAttributeUpdate

from sojourn.core import visibility
from sojourn.core.events import Authorized
from sojourn.core.session.actions import Action, Publish, Wait
from sojourn.core.session.state import Published, State
from sojourn.core.status import Pending, SessionState, Status, latest_expiry
from sojourn.core.text import clip

PROGRESS_STEPS, PROGRESS_INTERVAL = 10, timedelta(seconds=10)
"""Publishing costs history, so a running session's progress waits for one of these. Any other session's does not."""


def status_of(state: State, *, closed: bool = False) -> Status:
    """With `closed`, as it will be once the session has closed."""
    session, work, family, chain = state.session, state.work, state.family, state.journal.chain
    profile, ending = session.profile, state.closing.ending if closed or state.closing.closed else None
    final, outbox = None if work.final_undone else work.final, state.journal.outbox
    about = {"session": session.id.session, "agent": session.agent, "owner": session.owner, "root": family.root}
    context = about | {
        "purpose": session.purpose and clip(session.purpose, 500),
        "facts": profile.facts if profile else {},
    }
    return Status(
        id=session.id.session,
        run=session.id.run,
        agent=session.agent,
        state="closed" if ending else _summary(state),
        stop_reason=ending and ending.reason,
        detail=ending.detail if ending else _detail(state),
        waiting_until=_waiting_until(state),
        closing=(not ending and _is_closing(state)) or None,
        reply=final and final.text,
        output=final and final.output,
        reply_entry=None if work.final_undone else work.reply_entry,
        whole_output=final and final.whole_output,
        window=state.window.start,
        peaks=state.budget.peaks,
        turns=work.turns,
        steps=work.steps,
        compactions=state.window.compactions,
        spent=state.budget.spent,
        pending=[Pending.model_validate(dict(request) | context) for request in state.people.requests],
        limits=profile and state.limits,
        started_at=session.started_at,
        deadline=state.deadline,
        owner=session.owner,
        purpose=session.purpose,
        root=family.root,
        parent=family.parent,
        successor=family.successor,
        suspects=state.closing.suspects,
        entries=chain.settled,
        unrecorded=sum(profile is not None or (isinstance(each, Authorized) and not ending) for each in outbox),
        audit_head=chain.head,
    ).within_deadline()


def _summary(state: State) -> SessionState:
    people = state.people
    if state.closing.closed:
        return "closed"
    if people.paused or state.retry.fault:
        return "paused"
    if people.requests:
        return "waiting"
    if state.queued:
        return "queued"
    return "idle" if state.work.idle_since and not (people.unseen or state.closing.ending) else "running"


def _is_closing(state: State) -> bool:
    return state.closing.ending is not None and not state.closing.may_reopen


def _detail(state: State) -> str | None:
    ending, fault = state.closing.ending, state.retry.fault
    if ending and (fault or state.urgent):
        return " ".join(filter(None, [f"It is closing as {ending.reason}.", ending.detail, fault]))
    if not fault and (until := _waiting_until(state)):
        return f"The agent is waiting until {until:%Y-%m-%d %H:%M:%S} UTC, or for a message."
    if not (fault or state.queued or ending or state.people.paused) and state.retry.outage:
        return f"The last model call failed, and will be tried again. {state.retry.outage}"
    return fault or state.queued


def _waiting_until(state: State) -> datetime | None:
    waits = (call.not_before for call in state.work.calls if call.waiting and not call.done)
    return None if state.closing.ending else next(waits, None)


def next_for_status(state: State) -> Action:
    return publish(state) if is_stale(state) else Wait(lambda: is_stale(state))


def is_stale(state: State) -> bool:
    if (last := state.run.published) is None or (last.awaits_journal and not state.journal.outbox):
        return True
    overdue = state.work.steps >= last.steps + PROGRESS_STEPS or state.run.now >= last.at + PROGRESS_INTERVAL
    return (overdue and state.budget.spent is not last.spent) or _situation(state) != last.situation


def publish(state: State) -> Action:
    run, ending = state.run, state.closing.ending if state.closing.closed else None
    keywords = {
        visibility.AGENT: state.session.agent,
        visibility.STATE: _summary(state),
        visibility.OWNER: state.session.owner,
        visibility.STOP_REASON: ending and ending.reason,
        visibility.ROOT: state.family.root,
        visibility.EXPIRES: _expiry(state),
    }
    updates: list[SearchAttributeUpdate[Any]] = [visibility.USD.value_set(state.budget.spent.usd)]
    updates += [key.value_set(visibility.keyword(value)) for key, value in keywords.items() if value]
    known = run.published.attributes if run.published else {}
    published = Published(
        at=run.now,
        situation=_situation(state),
        steps=state.work.steps,
        spent=state.budget.spent,
        attributes=known | {update.key.name: update.value for update in updates},
        # Requests that the memo has no room for are read from the journal, as far as the status says that it goes.
        awaits_journal=len(state.people.requests) > 1 and bool(state.journal.outbox) and not run.format_1,
    )
    changed = [update for update in updates if known.get(update.key.name) != update.value]
    return Publish(changed, lambda: setattr(run, "published", published))


def _expiry(state: State) -> str | None:
    profile = state.session.profile
    if state.run.format_1 or not (state.people.requests and profile and profile.indexes_expiry):
        return None
    latest = latest_expiry(state.deadline, state.limits)
    expiries = [request.expires_at for request in state.people.requests if request.kind != "event"]
    return visibility.expiry(min(moment, latest or moment) for moment in expiries)


def _situation(state: State) -> object:
    people, session, fault = state.people, state.session, state.retry.fault
    approvals = sum(len(request.approved_by or ()) for request in people.requests)
    requests = people.requests_opened, len(people.requests), approvals
    # A close that is held up is published, so that senders stop adding to what it has to record first.
    held_up = bool(fault or state.run.late_operations) and _is_closing(state) and not state.run.format_1
    until = None if state.run.format_1 else _waiting_until(state)
    overrides, summary = state.budget.overrides, _summary(state)
    # One that is not running, or that waits for a subagent, may make no further progress for days.
    shows_progress = (summary != "running" or any(call.child for call in state.work.calls)) and not state.run.format_1
    progress = (state.budget.spent, state.window.start, state.work.turns) if shows_progress else None
    return (
        summary,
        progress,
        requests,
        fault or state.queued,
        bool(state.retry.outage),
        held_up,
        until,
        session.purpose,
        overrides,
        not session.profile,
    )
