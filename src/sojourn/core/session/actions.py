"""What the machine can ask of whoever runs it, and the outcomes that come back.

An action's `then` is the transition that takes its outcome. Only `machine.finish` calls it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, Literal

from temporalio.common import SearchAttributeUpdate

from sojourn.core.contracts import Activity, Attempt, CleanUpTask, In, Out, SessionOutcome
from sojourn.core.inputs import SessionInput
from sojourn.core.wire import Wire

Lane = Literal["session", "work", "clock", "journal", "hooks", "family", "status", "queue"] | int
"""Something that does one action at a time, beside the others. A number is that call of the current reply."""

Condition = Callable[[], object]
Then = Callable[[], object]


def nothing() -> None:
    """As a condition it never holds, and as a transition it changes nothing."""


@dataclass(frozen=True)
class Failed:
    """An outcome: the activity gave no result, the child did not start, or the signal reached nobody."""

    cause: Literal["lost", "not_ready", "store_down", "fatal", "started_before"]
    detail: str


@dataclass(frozen=True)
class Transition:
    """A change that needs nothing from outside."""

    then: Then


@dataclass(frozen=True)
class Wait:
    """For the condition, or for `latest`."""

    until: Condition
    latest: datetime | None = None
    label: str | None = None
    then: Then = nothing


@dataclass(frozen=True)
class RunActivity(Generic[In, Out]):
    """Call the model or a tool, or write to the journal. `jobs.py` sees it through to an outcome."""

    activity: Activity[In, Out]
    task: In
    label: str
    then: Callable[[Out], None]
    otherwise: Then | None = None
    """If given, a failure leads here and not to another try."""
    cancel_if: Condition = nothing
    local: bool = False
    """Whether to keep the task out of Temporal's history."""

    @property
    def is_attempt(self) -> bool:
        return isinstance(self.task, Attempt) and self.task.seal is None


@dataclass(frozen=True)
class RunLanes:
    """Side by side, until none has a next action."""

    lanes: Sequence[Lane]
    then: Then


@dataclass(frozen=True)
class StartChild:
    """The outcome is the id of its first run."""

    id: str
    input: SessionInput
    label: str
    outlives_parent: bool
    then: Callable[[str | Failed], None]


@dataclass(frozen=True)
class AwaitChild:
    """Until a child that this run started closes, or the condition holds."""

    id: str
    until: Condition
    then: Callable[[SessionOutcome], None]


@dataclass(frozen=True)
class Signal:
    """Another session. It is no error if that one has closed."""

    session: str
    name: str
    payload: Wire
    then: Then
    if_closed: Then = nothing
    """Comes first, if the signal reached nobody."""


@dataclass(frozen=True)
class Publish:
    """The status, and the search attributes that have changed."""

    attributes: Sequence[SearchAttributeUpdate[Any]]
    then: Then


@dataclass(frozen=True)
class CleanUp:
    """Now if it can be done, and otherwise after the session has closed."""

    task: CleanUpTask
    then: Then


@dataclass(frozen=True)
class Log:
    warning: str
    then: Then


Action = (
    Transition | Wait | RunActivity[Any, Any] | RunLanes | StartChild | AwaitChild | Signal | Publish | CleanUp | Log
)
