"""`Start`: all that a session can be started with."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Literal

from sojourn.agent import checks
from sojourn.agent.files import File
from sojourn.core.durations import DurationLike
from sojourn.core.errors import Refused
from sojourn.core.grants import Grant
from sojourn.core.inputs import SessionInput
from sojourn.core.limits import Limits
from sojourn.core.text import clean
from sojourn.core.wire import Json, as_json, parse

IfRunning = Literal["ignore", "send"]
IfClosed = Literal["ignore", "continue"]

MAX_ID_LENGTH = 255


@dataclass(frozen=True)
class Start:
    """The workflow's input, less the agent, and what to do if a session with that `id` exists.

    It is checked when it is made, and raises Refused if no session could take it.
    """

    message: str
    _: KW_ONLY
    id: str | None = None
    owner: str | None = None
    purpose: str | None = None
    facts: Mapping[str, Any] | None = None
    goal: str | None = None
    limits: Limits | Mapping[str, Any] | None = None
    grants: Sequence[Grant | Mapping[str, Any]] | None = None
    keep_open: bool | DurationLike = False
    files: Sequence[File] = ()
    if_running: IfRunning = "ignore"
    if_closed: IfClosed = "ignore"

    def __post_init__(self) -> None:
        checks.one_of(self.if_running, IfRunning, "Start(if_running=…)")
        checks.one_of(self.if_closed, IfClosed, "Start(if_closed=…)")
        object.__setattr__(self, "files", checks.listed(self.files, "Start(files=…)"))
        checks.require(all(isinstance(file, File) for file in self.files), "Start(files=…) takes File objects")
        if not isinstance(self.message, str) or not (self.message.strip() or self.files):
            raise Refused("message: it is missing or empty; say what the agent should do")
        if self.id is not None:
            object.__setattr__(self, "id", session_id(self.id))
        for name in ("facts", "limits", "grants"):
            with suppress(RecursionError):  # The check refuses what nests so deep.
                object.__setattr__(self, name, _copied(getattr(self, name)))
        self.as_input("agent", {"message": "to come"})

    def as_input(self, agent: str, more: Json) -> SessionInput:
        """`more` holds the message, or the upload that it travels in."""
        names = {field.name for field in fields(self)} & (set(SessionInput.model_fields) - {"message"})
        given = {name: value for name in names if (value := getattr(self, name)) is not None}
        try:
            given["facts"] = self.facts and as_json(self.facts)
        except ValueError as error:
            raise Refused(f"facts: {error}; give values that JSON can carry") from None
        return parse(SessionInput, {"agent": agent} | given | more)


def _copied(value: Any) -> Any:
    """A loop that builds a batch may change its dict for the next start, and an iterator can be read only once."""
    if isinstance(value, dict):
        return {name: _copied(each) for name, each in value.items()}
    if isinstance(value, Iterator):
        return list(map(_copied, value))
    return type(value)(map(_copied, value)) if type(value) in (list, tuple, set) else value


def session_id(given: object) -> str:
    """Events often number their tickets, so a whole number will do."""
    text = str(given) if isinstance(given, int) and not isinstance(given, bool) else given
    if not isinstance(text, str) or not text.strip() or clean(text) != text:
        raise Refused(f"{given!r:.80} is not a session id; give some text")
    if len(text.encode()) > MAX_ID_LENGTH:
        raise Refused(f"a session id is at most {MAX_ID_LENGTH} bytes; shorten it, or use a digest of it")
    return text
