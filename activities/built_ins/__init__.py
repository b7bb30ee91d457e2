"""The tools that Sojourn gives every agent. Unlike a team's, they need no grant, see the session, and can act on it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sojourn.agent.tools import BaseTool, Tool, ToolContext
from sojourn.core.boundary import Classification, Effect, Role
from sojourn.core.brief import Content
from sojourn.core.events import Dispatched, Waiting
from sojourn.core.window.view import View
from sojourn.core.wire import Json
from sojourn.journal.journal import Journal

from ..hooks import Hooks


@dataclass(frozen=True, kw_only=True)
class BuiltInContext(ToolContext):
    journal: Journal
    view: View
    hooks: Hooks
    max_result_bytes: int


@dataclass(frozen=True)
class Outcome:
    """A result with more `fields` or, if `event` is set, something for the workflow to carry out."""

    content: Content = field(default_factory=Content)
    classification: Classification = "evidence"
    event: type[Waiting] | type[Dispatched] | None = None
    fields: Json = field(default_factory=dict)


def built_in(role: Role | None = None, effect: Effect = "read") -> Callable[[Callable[..., Any]], BaseTool]:
    def decorate(function: Callable[..., Any]) -> BaseTool:
        tool = Tool(function, effect=effect)
        tool.built_in, tool.role = True, role
        return tool

    return decorate
