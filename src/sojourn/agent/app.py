"""An app: a module's agents, and those that they delegate or hand off to."""

import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Collection, Iterable
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from pydantic import ValidationError

from sojourn.agent import checks
from sojourn.agent.agent import Agent
from sojourn.agent.exceptions import unwrapped
from sojourn.agent.secrets import SHORTEST_IMPLIED, forms_of, longest_first
from sojourn.agent.tools import ToolSource
from sojourn.agent.triggers import Trigger, Webhook
from sojourn.core.errors import AppError, Refused, SojournError
from sojourn.core.grants import Grant
from sojourn.core.text import line
from sojourn.core.wire import explain

SHORTEST_SECRET = 6
"""Removing anything shorter would garble ordinary text."""
_OWN_SECRETS = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_IDENTITY_TOKEN", "ANTHROPIC_WEBHOOK_SIGNING_KEY"),
    *("ANTHROPIC_AWS_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_ENVIRONMENT_KEY", "ANTHROPIC_WORK_SECRET"),
    *("TEMPORAL_API_KEY", "TEMPORAL_TLS_CLIENT_KEY_DATA"),
    *("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"),
)

Kind = TypeVar("Kind", bound=Trigger)


class App:
    def __init__(self, agents: Iterable[Agent], *, module: ModuleType | None = None) -> None:
        self.module = module
        self.agents: dict[str, Agent] = {}
        for agent in checks.listed(agents, "agents"):
            checks.require(isinstance(agent, Agent), f"{agent!r:.60} is not an Agent")
            self._add(agent)
        for agent in self.agents.values():
            for name in _passes_work_to(agent):
                checks.require(name in self.agents, f"agent {agent.name!r} names {name!r}, which is not in this app")
                if agent.limits.usd is not None and (problem := self.agents[name].cannot_keep("that")):
                    raise AppError(f"agent {name!r} shares the dollar limit of {agent.name!r}, but {problem}")
            for other in self.reached_from(agent) if agent.workspace and agent.workspace.sandbox != "none" else ():
                checks.require(
                    not other.workspace or other.workspace.sandbox != "none",
                    f'agent {other.name!r} has sandbox="none", and works for {agent.name!r}, which has a sandbox; '
                    "give them the same",
                )
        checks.unique((trigger.name for _, trigger in self.triggers(Trigger)), "triggers")

    @classmethod
    def load(cls, name: str | Path | ModuleType) -> "App":
        """From a file, which can import its neighbours, or from a module or its name."""
        module = name if isinstance(name, ModuleType) else _import(str(name))
        agents = [value for value in vars(module).values() if isinstance(value, Agent)]
        checks.require(agents, f"{name} declares no agent; assign an Agent(…) to a name at the top level")
        return cls(agents, module=module)

    def triggers(self, kind: type[Kind]) -> list[tuple[Agent, Kind]]:
        return [(agent, t) for agent in self.agents.values() for t in agent.triggers if isinstance(t, kind)]

    def agent_named(self, name: str) -> Agent:
        if name not in self.agents:
            raise Refused(f"This app has no agent {name!r:.80}; it has {', '.join(self.agents)}.")
        return self.agents[name]

    def leads(self) -> list[Agent]:
        """Those that no other delegates or hands off to."""
        called = {name for agent in self.agents.values() for name in _passes_work_to(agent) if name != agent.name}
        return [agent for agent in self.agents.values() if agent.name not in called]

    def reached_from(self, first: Agent) -> list[Agent]:
        """That agent, and every one that it can delegate or hand off to, at any remove."""
        reached = [first]
        for agent in reached:
            others = (self.agents.get(name) for name in _passes_work_to(agent))
            reached += [other for other in others if other and other not in reached]
        return reached

    def objection_to_grants(self, agent: Agent, grants: Collection[Grant], *, typed: bool = True) -> str | None:
        """If some would have no effect, such as those for a tool that none of the agents that get them can have.

        Those are a slip only if a person has `typed` them: a program may send one list to several agents.
        """
        for grant in grants:
            if grant.arguments and agent.needs_no_grant(grant.tool):
                return f"{grant.tool} needs no grant, so none can limit its arguments; use a before_tool hook."
        offered = [each.tool_names for each in self.reached_from(agent)]
        known = dict.fromkeys(name for names in offered for name in names or ())
        if not typed or None in offered or not (unknown := sorted({grant.tool for grant in grants} - known.keys())):
            return None
        others = ", nor has an agent that it passes work to" * (len(offered) > 1)
        return (
            f"{agent.name} has no tool {line(' or '.join(map(repr, unknown)), 300)}{others}; "
            f"choose from {line(', '.join(known), 600) or 'none'}."
        )

    def secret_values(self) -> list[str]:
        """Every agent's, also as they would look in a URL or in JSON. The longest come first."""
        declared = {name: os.environ.get(name, "").strip() for a in self.agents.values() for name in a.secrets}
        for name, value in declared.items():
            checks.require(
                not value or len(value) >= SHORTEST_SECRET,
                f"the secret in {name} is under {SHORTEST_SECRET} characters, too short to remove from text safely",
            )
        sources = [tool for a in self.agents.values() for tool in a.tools if isinstance(tool, ToolSource)]
        implied = [os.environ.get(name, "").strip() for name in _OWN_SECRETS]
        implied += [os.environ.get(name, "").strip() for _, hook in self.triggers(Webhook) for name in hook.variables]
        implied += [value for source in sources for value in source.secret_values()]
        values = [*filter(None, declared.values()), *(value for value in implied if len(value) >= SHORTEST_IMPLIED)]
        return longest_first({form for value in values for form in forms_of(value)})

    def _add(self, agent: Agent) -> None:
        if self.agents.get(agent.name) is agent:
            return
        checks.unique([*self.agents, agent.name], "agents")
        self.agents[agent.name] = agent
        for other in (*agent.subagents, *agent.handoffs):
            if isinstance(other, Agent):
                self._add(other)


def _passes_work_to(agent: Agent) -> list[str]:
    return list(dict.fromkeys([*agent.subagent_names, *agent.handoff_names]))


def _import(name: str) -> ModuleType:
    path = Path(name).expanduser()
    is_file = name.endswith(".py") or os.sep in name or path.is_file()
    if is_file and not path.is_file():
        raise AppError(f"There is no file {name}; give an app's file or module, or write one with `sojourn init`.")
    folder = str(path.resolve().parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.insert(0, folder)
    try:
        return _import_file(path.resolve()) if is_file else importlib.import_module(name)
    except ImportError as error:
        wants_its_package = "relative import" in str(error) or error.name == Path(folder).name
        if is_file and wants_its_package and Path(folder, "__init__.py").is_file():
            remedy = f"For a file in a package, give its importable name, as in package.{path.stem}."
            raise AppError(f"{_located(error)}. {remedy}") from error
        if isinstance(error, ModuleNotFoundError) and not is_file and f"{name}.".startswith(f"{error.name}."):
            raise AppError(f"There is no module {name}; give an app's file, or its importable name.") from None
        raise AppError(_located(error)) from error
    except Exception as error:
        raise AppError(_located(error)) from error


def _import_file(path: Path) -> ModuleType:
    loaded = sys.modules.get(path.stem)
    if loaded and getattr(loaded, "__file__", None) == str(path):
        return loaded
    # Under its own name where that is free, so that a neighbour that imports it gets the same agents.
    name = f"sojourn_app_{path.stem}" if loaded else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise AppError(f"{path.name} is not a Python file; give one that ends in .py")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _located(error: Exception) -> str:
    """The error on one line, with the place in the team's own code that led to it."""
    if isinstance(cause := unwrapped(error), ValidationError):
        problem = f"{cause.title}: {explain(cause)}"
    else:
        problem = str(cause) if isinstance(cause, SojournError) else f"{type(cause).__name__}: {cause}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    place = f"{Path(frames[-1].filename).name}:{frames[-1].lineno}: " if frames else ""
    return place + line(problem, 600)
