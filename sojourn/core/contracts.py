"""The activities, as typed declarations. The workflow calls these, and `activities/` implements them.

Every payload is plain JSON, whatever converter a team uses; their codec still applies.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from sojourn.core.boundary import Effect, Role
from sojourn.core.brief import CallStatus
from sojourn.core.entries import Slot
from sojourn.core.events import Event, Interrupted, Purpose
from sojourn.core.inputs import SessionInput
from sojourn.core.limits import Allowance, Limits, Spend
from sojourn.core.requests import Gate
from sojourn.core.setbacks import Cause, Setback
from sojourn.core.status import Status
from sojourn.core.wire import Json, Wire

HINDERED = "Hindered"
"""The error type for a worker that could not begin: it has the wrong store, say, or lacks the agent."""
FATAL = "Fatal"
"""The error type after which the journal cannot be written, so the session closes without it."""

MAX_CALLS = 200
"""In one reply."""
MAX_REPLY_BYTES = 65_536
"""Of the reply in the workflow's status. `Sessions` reads the rest from the store."""
MAX_OUTPUT_BYTES = 750_000


class Task(Wire):
    slot: Slot


class Attempt(Task):
    """Work that must not simply be run again. If its worker is lost, the workflow sends it back to be sealed.

    Sealing returns the entry if it was written, and otherwise writes one that says that it never will be.
    """

    seal: Literal["lost", "not_begun"] | None = None


class Receipt(Wire):
    link: str
    notify: bool | None = None
    """Whether the deployed agent has hooks to tell about this entry."""


class Open(Task):
    input: SessionInput
    started_at: datetime


class Profile(Wire):
    """What the workflow needs to know of its agent and boundary. Text in it is a preview."""

    limits: Limits
    priced: bool
    facts: Json = {}
    goal: str | None = None
    rounds: int = 0
    drift_every: int | None = None


class Opened(Receipt):
    profile: Profile
    owner: str | None = None
    purpose: str | None = None
    refusal: str | None = None
    duplicate: bool | None = None
    """Another session has had the event that this one was started for, so there is nothing to answer."""


class Record(Task):
    events: list[Event]
    """They go in the slot and those after it."""


class Written(Wire):
    receipts: list[Receipt]
    blocked: int = 0
    """How many messages a hook refused."""


class Ask(Attempt):
    purpose: Purpose
    allowance: Allowance
    tries: dict[Cause, int] | None = None
    """The setbacks that this reply has had so far."""
    context_tokens: int | None = None
    reply_entry: int | None = None
    """The reply that a goal check is about."""


class Planned(Wire):
    """One call in a reply."""

    id: str
    tool: str
    label: str
    effect: Effect
    digest: str
    """Of the tool and its arguments."""
    role: Role | None = None
    gate: Gate | None = None


class Final(Wire):
    """A reply that ends the turn."""

    text: str
    output: Any = None
    whole_output: str | None = None
    review: Gate | None = None


class Complaint(Wire):
    """Why a reply may not end the turn."""

    cause: Literal["output", "blocked"]
    detail: str


class Verdict(Wire):
    """A goal check's finding. If the goal is not met, `feedback` opens the next turn."""

    met: bool
    feedback: str = ""

    def __init__(self, met: bool, feedback: str = "") -> None:
        super().__init__(met=met, feedback=feedback)


class Answered(Receipt):
    spend: Spend | None = None
    floor: Allowance | None = None
    """What the next prompt alone will need."""
    setback: Setback | None = None
    calls: list[Planned] | None = None
    """Set, if only to be empty, whenever a reply was kept."""
    unfinished: bool | None = None
    final: Final | None = None
    complaint: Complaint | None = None
    verdict: Verdict | None = None


class Run(Attempt):
    call: str
    effect: Effect
    maybe_ran: bool | None = None
    """Whether an earlier attempt may have taken effect."""


class Ran(Receipt):
    """One of these fields says how it went: `status`, `gate`, `interrupted`, `seconds` or `agent`."""

    status: CallStatus | None = None
    fingerprint: str | None = None
    gate: Gate | None = None
    interrupted: Interrupted | None = None
    seconds: float | None = None
    agent: str | None = None


class Reopening(Wire):
    """With neither field set, the conversation stays as it is."""

    checkpoint: int | None = None
    without: Literal["thinking", "files"] | None = None


class Reopen(Task, Reopening):
    pass


class Notify(Task):
    """Its slot is one that has been filled."""

    status: Status


class Close(Task):
    status: Status


class Farewell(Receipt):
    suspects: list[str] | None = None


In = TypeVar("In", bound=Task)
Out = TypeVar("Out", bound=Wire)


@dataclass(frozen=True)
class Activity(Generic[In, Out]):
    name: str
    takes: type[In]
    gives: type[Out]


OPEN_SESSION = Activity("sojourn.open_session", Open, Opened)
CALL_MODEL = Activity("sojourn.call_model", Ask, Answered)
SUMMARISE = Activity("sojourn.summarise", Ask, Answered)
JUDGE = Activity("sojourn.judge", Ask, Answered)
CALL_TOOL = Activity("sojourn.call_tool", Run, Ran)
RECORD = Activity("sojourn.record", Record, Written)
REOPEN_WINDOW = Activity("sojourn.reopen_window", Reopen, Receipt)
NOTIFY_HOOKS = Activity("sojourn.notify_hooks", Notify, Wire)
CLOSE_SESSION = Activity("sojourn.close_session", Close, Farewell)


def pack(model: Wire) -> RawValue:
    return _json_payload(model.encode())


def pack_in_full(model: Wire) -> RawValue:
    """With its nulls, for readers outside Sojourn."""
    return _json_payload(model.model_dump_json().encode())


def unpack(model: type[Out], value: RawValue) -> Out:
    return model.model_validate_json(value.payload.data)


def _json_payload(data: bytes) -> RawValue:
    return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=data))
