"""The operations that a session takes, each as a signal and as an update, and when they are refused."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Annotated, ClassVar, Literal, Self, TypeVar, get_args

from pydantic import AfterValidator, Field, model_validator

from sojourn.core import approvers
from sojourn.core.errors import Refused
from sojourn.core.grants import Grants
from sojourn.core.inputs import InlineText, UploadKey
from sojourn.core.limits import Count, Limits
from sojourn.core.requests import Request, RequestKind, Ruling
from sojourn.core.status import Pending
from sojourn.core.text import fingerprint
from sojourn.core.wire import Given, Json, Name, Note, at_most

MAX_QUEUED_MESSAGES = 100
REMEMBERED_MESSAGE_IDS = 1_000
OWN_UPDATE = "sojourn-update-"
"""How the ids of the updates that `Sessions` sends begin. Another client's may be anything, and may come again."""
CLOSING = "the session is closing"
"""How the refusal of an operation that came too late begins."""
NOT_OPEN = "no request"
"""How the refusal of a decision begins, if that is because its request is not open."""


def _zoned(at: datetime) -> datetime:
    return at if at.tzinfo else at.replace(tzinfo=UTC)


class Operation(Given):
    """A subclass's docstring is its description in the Temporal UI."""

    name: ClassVar[str]
    by: Name | None = None
    token: Name | None = Field(default=None, repr=False)
    """Makes a repeat harmless: an operation whose token the session has had succeeds, and does nothing."""

    @property
    def known_as(self) -> str | None:
        """What tells a repeat of it."""
        return self.token

    @property
    def request(self) -> str | None:
        """The id of the request that it is meant to settle."""
        return None


class Decision(Operation):
    kinds: ClassVar[tuple[str, ...]]
    id: Name
    at: Annotated[datetime, AfterValidator(_zoned)] | None = None
    """When it was made. Expiry is judged by this, so a decision still counts if no worker was up to take it."""
    groups: Annotated[list[Name], Field(max_length=500)] | None = None
    """Groups that `by` belongs to, which match `approvers` as a name does."""
    note: Note | None = None

    @property
    def request(self) -> str:
        return self.id


class Approve(Decision):
    """Approve a tool or review request: {"id", "by", "note"?, "arguments"?}"""

    name = "approve"
    kinds = ("tool", "review")
    arguments: Annotated[Json, at_most(500_000, "deny the call with a note instead")] | None = None


class Deny(Decision):
    """Deny any request. The model sees the note: {"id", "by", "note"?}"""

    name = "deny"
    kinds = ("tool", "review", "question", "unknown", "limit", "event")


class Answer(Decision):
    """Answer the model's question, or give a waiting call its result: {"id", "by", "text"}"""

    name = "answer"
    kinds = ("question", "event")
    text: Annotated[str, at_most(500_000, "answer briefly, and send the rest as a message")]

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.text.strip():
            raise ValueError("text: it is empty; give an answer, or deny the request")
        return self


class Resolve(Decision):
    """Settle a call whose outcome is unknown: {"id", "by", "outcome": "happened" or "retry", "note"?}"""

    name = "resolve"
    kinds = ("unknown",)
    outcome: Literal["happened", "retry"]


class SetLimits(Operation):
    """Set new totals, which settles a limit request: {"by", "limits": {"usd"?, "tokens"?, "steps"?, "time"?}}"""

    name = "set_limits"
    limits: Limits
    id: Name | None = None
    """A limit request. With it, the totals are refused unless that is still open."""

    @property
    def request(self) -> str | None:
        return self.id

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.limits.model_fields_set:
            raise ValueError("limits: it is empty; give at least one of usd, tokens, steps, time and on_limit")
        return self


class SendMessage(Operation):
    """Send the agent a message, which joins at the next step. A repeated id is dropped: {"by", "text", "id"?}"""

    name = "message"
    text: InlineText = ""
    id: Name | None = None
    upload: UploadKey | None = Field(default=None, repr=False)

    @property
    def known_as(self) -> str | None:
        return self.id or self.token

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.text.strip() or self.upload):
            raise ValueError("text: it is missing or empty; say something")
        return self


class Pause(Operation):
    """Start nothing new until resumed. The deadline still runs: {"by"}"""

    name = "pause"


class Resume(Operation):
    """Carry on after a pause, or try again after a fault: {"by"}"""

    name = "resume"


class Compact(Operation):
    """Summarise the window at the next step: {"by"}"""

    name = "compact"


class Rewind(Operation):
    """Take the window back to a checkpoint. Spend and side effects stay: {"by", "checkpoint"}"""

    name = "rewind"
    checkpoint: Count


class Stop(Operation):
    """Close the session now: {"by", "note"?}"""

    name = "stop"
    note: Note | None = None

    @property
    def sender(self) -> str:
        """As people are told."""
        return self.by or "a signal"


class Authorize(Operation):
    """Replace the grants. A new purpose voids open requests and approvals: {"by", "grants", "purpose"?}"""

    name = "authorize"
    grants: Grants
    purpose: Note | None = None


OPERATIONS: tuple[type[Operation], ...] = (
    *(Approve, Deny, Answer, Resolve),
    *(SetLimits, SendMessage, Pause, Resume, Compact, Rewind, Stop, Authorize),
)

SETTLED_BY = {
    "tool": "approve",
    "review": "approve",
    "question": "answer",
    "unknown": "resolve",
    "limit": "set_limits",
    "event": "answer",
}


Open = TypeVar("Open", bound=Request | Pending)


def may_decide(named: Iterable[str] | None, by: str | None, groups: Iterable[str] = ()) -> bool:
    return named is None or not {by, *groups}.isdisjoint(named)


def approves(decision: Decision) -> bool:
    """To have a call run again is to approve it again."""
    return isinstance(decision, Approve) or (isinstance(decision, Resolve) and decision.outcome == "retry")


def ruling_of(decision: Decision) -> Ruling:
    if isinstance(decision, Resolve):
        return decision.outcome
    rulings: dict[type[Decision], Ruling] = {Approve: "approved", Deny: "denied", Answer: "answered"}
    return rulings[type(decision)]


def raises(limits: Limits, request: Request | Pending) -> bool:
    """Whether these totals give more of the limit that a limit request has reached."""
    name, reached = (request.arguments or {})["limit"], (request.arguments or {})["value"]
    total = limits.model_dump().get(name, reached)
    return total is None or reached is None or total > reached


def check_totals(operation: SetLimits, requests: Sequence[Request | Pending]) -> None:
    """Raises Refused if it is meant to settle a limit request, and would not."""
    asking = [request for request in requests if request.kind == "limit"]
    for request in asking if operation.id is None else [_find(operation.id, asking)]:
        name = (request.arguments or {})["limit"]
        if (operation.id or name in operation.limits.model_fields_set) and not raises(operation.limits, request):
            raise Refused(f"limits.{name}: that is no higher than it was. {request.reason} Give a higher total.")


def withdrawn_by(operation: Operation, purpose: str | None) -> set[str]:
    """The kinds of request that it voids, in a session that has that purpose."""
    kinds = set(get_args(RequestKind))
    match operation:
        case Stop():
            return kinds
        case Rewind():  # Going back does not undo what may have happened, or what has been spent.
            return kinds - {"unknown", "limit"}
        case Authorize() if operation.purpose not in (None, purpose):  # A call that has been made needs no authority.
            return kinds - {"event"}
    return set()


def edit_in(decision: Decision, request: Request | Pending) -> Json | None:
    edit = decision.arguments if isinstance(decision, Approve) else None
    return None if changes_nothing(edit, request) else edit


def changes_nothing(edit: Json | None, request: Request | Pending) -> bool:
    """Sending the same arguments back is no edit where it would undo others' approvals."""
    return bool(request.count and not request.whole and fingerprint(edit) == fingerprint(request.arguments))


def approved_by_after(operation: Operation | None, request: Request | Pending) -> list[str] | None:
    """None unless it approves a request that needs several people. An edit starts the count again."""
    if not (isinstance(operation, Decision) and request.count and operation.by and approves(operation)):
        return None
    earlier = request.approved_by if edit_in(operation, request) is None else None
    return [*(earlier or ()), operation.by]


def request_for(decision: Decision, requests: Sequence[Open], now: datetime) -> Open:
    """The request that the decision settles. Raises Refused if it settles none."""
    request = _find(decision.id, requests)
    if request.kind not in decision.kinds:
        raise Refused(f"{request.id} is of kind {request.kind}; use {SETTLED_BY.get(request.kind)} or deny")
    if isinstance(decision, Approve) and decision.arguments is not None and request.kind != "tool":
        raise Refused("only a tool request takes arguments; to change a reply, deny it with a note")
    if decision.by is None:
        raise Refused("by: it is missing; a decision names who made it")
    editing = edit_in(decision, request) is not None
    if approves(decision) and (objection := approvers.objection(request, decision.by, editing=editing)):
        raise Refused(objection)
    if not may_decide(request.approvers, decision.by, decision.groups or ()):
        raise Refused(f"{decision.by} may not decide {request.id}; ask {' or '.join(request.approvers or ())}")
    if (decision.at or now) >= request.expires_at:
        raise Refused(f"{request.id} expired at {request.expires_at:%Y-%m-%d %H:%M:%S %Z}")
    return request


def _find(id: str, requests: Sequence[Open]) -> Open:
    request = next((request for request in requests if request.id == id), None)
    if request is None:
        others = ", ".join(request.id for request in requests[:10]) or "none"
        raise Refused(f"{NOT_OPEN} {id} is open: it was decided, expired or is another's (open: {others})")
    return request


def sent_as(operation: Operation, update: str) -> Operation:
    """With that update's id for a token, if it needs one: an update that gets no answer is sent again as a signal."""
    if operation.token or isinstance(operation, SendMessage | Stop) or not update.startswith(OWN_UPDATE):
        return operation
    return operation.model_copy(update={"token": update})
