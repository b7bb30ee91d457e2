"""A call whose result comes from outside, and that result."""

from dataclasses import KW_ONLY, dataclass, field
from uuid import UUID

from sojourn.agent import checks
from sojourn.core.durations import DurationLike
from sojourn.core.text import clean

MAX_NAME_LENGTH = 255

Key = str | int | UUID
"""It is compared as text, so the job 7 and the job "7" are one."""


@dataclass(frozen=True)
class Later:
    """What a tool returns once it has begun something whose result comes from outside.

    That result is posted to `context.callback_url`, or sent under `key`. `reason` tells people what is awaited.
    """

    key: Key | None = None
    _: KW_ONLY
    expires: DurationLike = "24h"
    reason: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", None if self.key is None else _name(self.key, "key"))
        checks.span(self.expires, "expires")
        checks.require(isinstance(self.reason, str | None), f"reason is {_shown(self.reason)}; give text")


@dataclass(frozen=True)
class Complete:
    """What a webhook's or a queue's function returns, to give the call that has `key` its result.

    `result` is anything that a tool may return. `owner` is that of the call's session.
    """

    key: Key
    result: object = field(repr=False)
    _: KW_ONLY
    owner: str | None = None
    error: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", _name(self.key, "key"))
        object.__setattr__(self, "owner", None if self.owner is None else _name(self.owner, "owner"))
        checks.flag(self.error, "error")


def _name(given: object, what: str) -> str:
    text = clean(str(given)).strip() if isinstance(given, Key) and not isinstance(given, bool) else ""
    checks.require(
        0 < len(text) <= MAX_NAME_LENGTH, f"{what} is {_shown(given)}; give text of 1 to {MAX_NAME_LENGTH} characters"
    )
    return text


def _shown(value: object) -> str:
    """Whole or not at all, since part of a secret would not be recognised."""
    return shown if len(shown := repr(value)) <= 60 else f"a long {type(value).__name__}"
