"""The small declarations that an agent or a tool takes."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import Literal

from pydantic import InstanceOf

from sojourn.agent import checks
from sojourn.agent.models import ModelSource, check_model
from sojourn.core.approvers import person
from sojourn.core.boundary import Boundary
from sojourn.core.contracts import Verdict
from sojourn.core.durations import DurationLike

GoalCheck = Callable[[Boundary, str], Verdict | Awaitable[Verdict]]
MemoryScope = Literal["owner", "agent"]

DEFAULT_ROUNDS = 3


@dataclass(init=False)
class Approval:
    """Someone must agree first: any of `approvers`, by name or group, or anyone if there are none.

    `count` different people must. With `exclude_starter`, whoever started the session cannot be one of them.
    """

    approvers: tuple[str, ...] | None
    expires: timedelta
    reason: str | None
    count: int
    exclude_starter: bool

    def __init__(
        self,
        *,
        approvers: Sequence[str] | None = None,
        expires: DurationLike = "24h",
        reason: str | None = None,
        count: int = 1,
        exclude_starter: bool = False,
    ) -> None:
        names = None if approvers is None else checks.listed(approvers, "Approval(approvers=…)")
        checks.require(
            names is None or (names and all(isinstance(name, str) and name.strip() for name in names)),
            "Approval(approvers=…) needs one or more names; leave it out to let anyone approve",
        )
        checks.optional(reason, str, "Approval(reason=…)")
        self.approvers = names and tuple(name.strip() for name in names)
        self.expires, self.reason = checks.span(expires, "Approval(expires=…)"), reason
        checks.at_least(count, 1, "Approval(count=…)")
        # Any other name may be a group's, of any size.
        if names and all("@" in name for name in names):
            people = len(set(map(person, names)))
            checks.require(
                count <= people,
                f"Approval(count={count}) can never be met, as each address in approvers is one person and they come "
                f"to {people}; name more people, or a group",
            )
        checks.flag(exclude_starter, "Approval(exclude_starter=…)")
        self.count, self.exclude_starter = count, exclude_starter


@dataclass
class Goal:
    """What must be true for the session to be done. With neither `check` nor `command`, a model judges.

    `rounds` counts attempts, the first included. `drift_every` has recent work judged every so many steps.
    """

    description: str
    _: KW_ONLY
    check: GoalCheck | None = None
    command: str | None = None
    """It runs in the workspace, and the goal is met if it exits with 0."""
    rounds: int = DEFAULT_ROUNDS
    drift_every: int | None = None
    model: str | InstanceOf[ModelSource] | None = None
    """The judge, if it is not the agent's own model."""

    def __post_init__(self) -> None:
        checks.require(isinstance(self.description, str) and self.description.strip(), "a Goal needs a description")
        if self.check is not None:
            checks.require(callable(self.check), "Goal(check=…) takes a function of (boundary, reply)")
            checks.takes(self.check, ("boundary", "reply"), "Goal(check=…)")
        if self.command is not None:
            is_text = isinstance(self.command, str) and self.command.strip()
            checks.require(is_text, 'Goal(command=…) takes one line of shell, such as "python3 -m unittest"')
            checks.require(self.check is None, "a Goal takes a check or a command, not both; remove one")
        checks.at_least(self.rounds, 1, "Goal(rounds=…)")
        if self.drift_every is not None:
            checks.at_least(self.drift_every, 1, "Goal(drift_every=…)")
        if self.model is not None:
            check_model(self.model, "Goal(model=…)")


@dataclass(frozen=True, kw_only=True)
class Window:
    """When the conversation is summarised, in tokens, and how much of one result's text the model is shown."""

    compact_at: int = 150_000
    max_result_bytes: int = 50_000

    def __post_init__(self) -> None:
        checks.at_least(self.compact_at, 1_000, "Window(compact_at=…)")
        checks.at_least(self.max_result_bytes, 100, "Window(max_result_bytes=…)")


@dataclass(init=False)
class Memory:
    """Anthropic's memory tool, shared by the sessions of one owner or of one agent."""

    scope: MemoryScope
    read_only: bool
    expires: timedelta | None

    def __init__(
        self, *, scope: MemoryScope = "owner", read_only: bool = False, expires: DurationLike | None = None
    ) -> None:
        checks.one_of(scope, MemoryScope, "Memory(scope=…)")
        checks.require(
            read_only in (True, False, None), f"Memory(read_only=…) is {read_only!r:.60}; give True or False"
        )
        self.scope, self.read_only = scope, read_only
        self.expires = None if expires is None else checks.span(expires, "Memory(expires=…)")
