"""An entry in short: all that the boundary and the list of checkpoints need of it.

Marks are stored in a journal's outline, and verification makes them again, so an entry must always give the same one.
"""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from sojourn.core import events
from sojourn.core.boundary import Classification
from sojourn.core.entries import Header
from sojourn.core.text import line
from sojourn.core.wire import Wire


class _Mark(Wire):
    position: int
    at: datetime
    turn: int
    window: int
    usd: float | None = None


class Window(_Mark):
    """One opens: at the start, after a summary, or as a copy."""

    kind: Literal["window"] = "window"
    replaces: tuple[int, int] | None = None
    checkpoint: int | None = None
    without: str | None = None


class Reply(_Mark):
    kind: Literal["reply"] = "reply"
    step: int
    calls: list[str]
    ends_turn: bool
    what: str
    """The tools that it calls, or else the start of its text."""


class Result(_Mark):
    kind: Literal["result"] = "result"
    call: str
    tool: str
    refused: bool
    classification: Classification | None = None
    private: str | None = None
    stale_at: datetime | None = None


class Begun(_Mark):
    """A call has run, or may have, and has no result yet."""

    kind: Literal["begun"] = "begun"
    call: str


class Asked(_Mark):
    """For an approval of a call or of a reply."""

    kind: Literal["asked"] = "asked"
    request: str
    tool: str | None = None
    call: str | None = None
    approved_by: list[str] | None = None
    expires_at: datetime


class Decision(_Mark):
    kind: Literal["decision"] = "decision"
    request: str
    ruling: str
    by: str | None = None
    call: str | None = None
    approved_by: list[str] | None = None
    leaves_open: bool


class Authority(_Mark):
    kind: Literal["authority"] = "authority"
    repurposed: bool


class Close(_Mark):
    kind: Literal["close"] = "close"


class Other(_Mark):
    kind: Literal["other"] = "other"


Mark = Annotated[
    Window | Reply | Result | Begun | Asked | Decision | Authority | Close | Other, Field(discriminator="kind")
]


def mark_of(header: Header, event: events.Event) -> Mark:
    spend = getattr(event, "spend", None)
    place = _taken(header, "position", "at", "turn", "window") | {"usd": spend.usd if spend else None}
    match event:
        case events.Replied(calls=calls):
            what = line(", ".join(call["name"] for call in calls) or event.text, 120)
            ids = [call["id"] for call in calls]
            return Reply(**place, step=header.step + 1, calls=ids, ends_turn=event.ends_turn, what=what)
        case events.Returned():
            about = _taken(event, "call", "tool", "classification", "private", "stale_at")
            return Result(**place, **about, refused=event.status == "refused")
        case events.Started():
            return Window(**place)
        case events.Summarised():
            return Window(**place, replaces=event.replaces)
        case events.Reopened():
            return Window(**place, checkpoint=event.checkpoint, without=event.without)
        case events.Interrupted(cause="lost" | "stopped" | "timeout" | "retry") | events.Launched():
            return Begun(**place, call=event.call)
        case events.Requested(request=request) if request.kind in ("tool", "review"):
            return Asked(**place, **_taken(request, "tool", "call", "approved_by", "expires_at"), request=request.id)
        case events.Decided():
            return Decision(**place, **_taken(event, "request", "ruling", "by", "call", "approved_by", "leaves_open"))
        case events.Authorized():
            return Authority(**place, repurposed=event.repurposed)
        case events.Closed():
            return Close(**place)
    return Other(**place)


def _taken(source: Wire, *names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}
