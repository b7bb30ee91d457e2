"""What came of a decision, from the journal's later entries or, failing those, from the status."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from sojourn.core.entries import Entry
from sojourn.core.events import Decided, Event, Operated, Received, Replied, Requested, Returned
from sojourn.core.status import Status
from sojourn.core.window.view import View
from sojourn.journal.journal import Journal
from sojourn.sessions.wording import limit_amount

_RESULTS = {
    "ok": "The call ran.",
    "failed": "The call failed.",
    "raised": "The call failed, and may have taken effect in part.",
    "refused": "The call was not carried out.",
    "unknown": "Nobody knows whether the call took effect.",
    "stopped": "The call was made, but did not finish.",
}
_UNRECORDED = "The agent has yet to be told."
_NEW_REQUESTS = {
    "unknown": "The call was made, but nobody knows whether it took effect. That opened a new request.",
    "event": "The call was made, and its result was to come from outside.",
    "limit": "That was not enough to go on, so it opened a new request.",
}


@dataclass(frozen=True)
class Outcome:
    summary: str
    kind: Literal["done", "failed", "waiting"] = "done"
    """While it is `waiting`, it may yet change."""
    text: str | None = None
    """What the model was told, unless that is scratch or sensitive."""
    request: str | None = None
    """The request that it opened, or waits behind."""


async def outcome_of(journal: Journal, status: Status, entries: Sequence[Entry], index: int) -> Outcome | None:
    """`entries[index]` is the decision. If it is about a call, the first entry is the reply that made that."""
    events = [entry.event for entry in entries]
    decided, earlier = events[index], events[:index]
    later = list(takewhile(lambda event: not isinstance(event, Replied), events[index + 1 :]))
    assert isinstance(decided, Decided)
    if decided.call is None:
        is_settled = index + 1 + len(later) < len(events) or status.state in ("idle", "closed")
        return _of_a_raise(earlier, later, is_settled) if decided.ruling == "extended" else _of_a_turn(decided, later)
    for event in later:
        if isinstance(event, Requested) and event.call == decided.call:
            return _asked_again(event)
        if isinstance(event, Returned) and event.call == decided.call:
            return _of_a_result(decided, event)
    if status.state == "closed":
        return Outcome("The session closed before the call had a result.", "failed", status.detail)
    if status.state in ("paused", "queued"):
        return Outcome(f"The call has no result yet, and the session is {status.state}.", "waiting", status.detail)
    if decided.ruling in ("approved", "retry") and (blocker := await _blocker(journal, status, decided, events)):
        return Outcome("The call has not run yet. It waits behind another request.", "waiting", request=blocker)
    if decided.ruling in ("approved", "retry"):
        return Outcome("The call has no result yet.", "waiting", status.detail)
    return Outcome(_UNRECORDED, "waiting")


def _of_a_raise(earlier: list[Event], later: list[Event], is_settled: bool) -> Outcome:
    """Until the model has replied, the new total may yet prove too low."""
    if again := next((event for event in later if isinstance(event, Requested) and event.about == "limit"), None):
        return _asked_again(again)
    limits = next((e.limits for e in reversed(earlier) if isinstance(e, Operated) and e.limits), None)
    totals = [limit_amount(name, total) for name, total in (limits.model_dump() if limits else {}).items()]
    return Outcome(f"The new total is {', '.join(totals)}.", "done" if is_settled else "waiting")


def _of_a_turn(decided: Decided, later: list[Event]) -> Outcome | None:
    """A review, a question about drift, or a limit that was not raised. The request's own words say the rest."""
    if decided.ruling == "answered":
        said = next((event for event in later if isinstance(event, Received)), None)
        return Outcome("The agent was told:", text=said.content.text) if said else Outcome(_UNRECORDED, "waiting")
    if decided.ruling not in ("denied", "expired"):
        return None
    if decided.about == "review":
        return Outcome("The reply was sent back to the agent.", "failed")
    return Outcome("That ended the session.", "failed")


def _asked_again(opened: Requested) -> Outcome:
    summary = _NEW_REQUESTS.get(opened.about, "The call did not run then. It opened a new request.")
    return Outcome(summary, "done" if opened.about == "event" else "failed", opened.request.reason, opened.id)


def _of_a_result(decided: Decided, result: Returned) -> Outcome:
    summary = _RESULTS[result.status]
    if decided.ruling in ("answered", "happened") or decided.about == "question":  # A person's word is the result.
        summary = "The call's result is:" if result.content.text else "The call has its result."
    return Outcome(summary, "done" if result.status == "ok" else "failed", result.content.text or None)


async def _blocker(journal: Journal, status: Status, decided: Decided, events: list[Event]) -> str | None:
    """An open request for the whole session, or for an earlier call, unless both calls only read."""
    tools = View([await journal.read(status.window)]).boundary.rules.tools
    calls = events[0].calls if isinstance(events[0], Replied) else []
    before = {call["id"] for call in takewhile(lambda call: call["id"] != decided.call, calls)}
    open_now = {request.id for request in status.pending if request.kind != "event"}
    for asked in (event.request for event in events if isinstance(event, Requested) and event.id in open_now):
        reads = all(name in tools and tools[name].effect == "read" for name in (asked.tool, decided.tool) if name)
        if asked.call is None or (asked.call in before and (asked.kind == "question" or not reads)):
            return asked.id
    return None
