"""What a window opens with, and the brief in it that carries a session from each window to the next."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from sojourn.core.boundary import Boundary
from sojourn.core.inputs import Attachment, JournalId
from sojourn.core.wire import Json, Wire
from sojourn.core.workspace import Input, WorkspaceState

CallStatus = Literal["ok", "failed", "raised", "refused", "unknown", "stopped"]
"""`failed` ran and did nothing; `raised` ran and may have done something; `refused` never ran; `stopped` is
a subagent, a command or a read that did not finish, or a wait for a result from outside that ended without one. Such a
result, if it is an error, is `failed`."""

NoSuccess = Literal["error", "missing"]

CARRIED_NOTICES = 10
INHERITED = "inherited"


class Content(Wire):
    """Text and files for the model. Text too long to show at once is kept whole in a blob."""

    text: str = ""
    files: list[Attachment] | None = None
    whole: str | None = None
    length: int | None = None
    """Of the whole text, in characters."""
    inputs: list[Input] | None = None
    """A message's files, for an agent with a workspace."""


class Message(Wire):
    """Something said to the model that it is expected to answer."""

    id: str
    """The name that `read_result` knows it by."""
    by: str | None = None
    content: Content
    had_files: bool | None = None
    is_feedback: bool | None = None
    """Whether it is from a goal's check or an approver, and so only for the agent whose work it is about."""
    had_reply: bool | None = None
    """Whether it is unanswered only because its reply was turned down."""
    is_restored: bool | None = None
    """Whether it is unread only because the session went back to before the model read it."""


class Given(Wire):
    """Text that a session opens with, from another."""

    id: str
    text: str
    files_of: str | None = None
    """Its id in the sender's journal, if it has files there."""


class SideEffect(Wire):
    """A call that changed the world, or may have."""

    tool: str
    arguments: str
    status: CallStatus
    outside: NoSuccess | None = None
    """For a call that was made, and whose result from outside is not a success."""


class Evidence(Wire):
    call: str
    tool: str
    stale_at: datetime


class Source(Wire):
    """The first `entries` of another session's journal, which a fork has seen."""

    journal: JournalId
    entries: int


class Inherited(Wire):
    """Where the store keeps the `messages` and `sources` that a fork opened with. See `journal/inheritance.py`."""

    name: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    lengths: tuple[int, int]
    digest: str

    @property
    def key(self) -> str:
        return f"{INHERITED}/{self.name}"


class Brief(Wire):
    """All that outlives a window. Each window opens with a copy, so nothing before it has to be read."""

    boundary: Boundary
    task: Message
    salt: str
    """Keeps the fingerprints of results, which reach Temporal's history, from being guessed."""
    judged: bool = False
    """Whether the input set the goal, which a model then judges even if the agent has a check."""
    reports: bool = False
    """Whether the final reply is a subagent's report."""
    pins: dict[str, str] = {}
    notes: str = ""
    effects: list[SideEffect] = Field(default=[], alias="deeds")
    """The latest ones. `effect_count` counts them all."""
    effect_count: int = Field(default=0, alias="deed_count")
    suspects: list[str] = []
    """The tools that may have acted without saying so. Each needs approval until an approved call succeeds."""
    fresh: list[Evidence] = []
    """Evidence that will go stale."""
    stale: list[Evidence] = []
    unanswered: list[Message] = []
    unseen: int = 0
    """How many of the last of those the model has yet to read."""
    notices: list[str] | None = None
    """The latest that the model has yet to read, for a compaction to carry."""
    wrapping_up: bool | None = None
    """Whether it has been told to, and not told otherwise since."""
    standing_notice: str | None = None
    """The one that told it to, which each compaction repeats until the limits change."""
    sources: list[Source] = []
    """The journals that it was forked from, newest first. The start of the last one names any more."""
    found: list[str] | None = None
    """The deferred tools that were last found or called. A fresh window opens with them loaded."""
    workspace: WorkspaceState | None = None

    @property
    def read(self) -> list[Message]:
        return self.unanswered[: len(self.unanswered) - self.unseen]

    @property
    def unread(self) -> list[Message]:
        return self.unanswered[len(self.unanswered) - self.unseen :]

    def add_notice(self, text: str) -> None:
        self.notices = [*(self.notices or ()), text][-CARRIED_NOTICES:]

    def await_inputs(self, inputs: Iterable[Input]) -> None:
        if inputs := list(inputs):
            self.workspace = (self.workspace or WorkspaceState()).awaiting(inputs)


class Opening(Wire):
    """The start of a window, frozen so that the prompt cache and thinking signatures hold."""

    system: str
    tools: list[Json]
    messages: list[Json] = []
    tokens: int
    """An upper bound."""
    measured_tokens: int | None = None
    """In a copy of another window, those of them that count towards a compaction before its first reply."""
    measured_by: str | None = None
    """The model that it is a bound for. None is the agent's first."""
    brief: Brief
    carry: Json | None = None
