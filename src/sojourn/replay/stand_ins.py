"""What the activities are given in a replay: an app, a store and a deployment that cannot reach the world."""

from collections.abc import Collection
from contextlib import AbstractAsyncContextManager, nullcontext
from copy import copy
from dataclasses import replace
from secrets import token_hex
from typing import Any, NoReturn

from sojourn.activities.deployment import Deployment
from sojourn.activities.redaction import Redactor
from sojourn.activities.usage_writer import UsageWriter
from sojourn.agent.agent import Agent
from sojourn.agent.app import App
from sojourn.agent.rules import GoalCheck
from sojourn.agent.tools import BaseTool, Connection, Tool, ToolSource
from sojourn.core.brief import INHERITED, Opening
from sojourn.core.wire import Json
from sojourn.mcp.server import Server
from sojourn.store import Store
from sojourn.store.in_memory import InMemoryStore

A_SECRET = token_hex(16)
"""In place of any that was removed from what the source stored."""


def _unreachable(*_: Any, **__: Any) -> NoReturn:
    raise AssertionError("nothing runs in a replay")


class ScratchStore(InMemoryStore):
    """Writes stay in this process. Of the real store it reads only journals and what they cite, for `recall`."""

    def __init__(self, real: Store) -> None:
        super().__init__(location=real.location)
        self._read, self.own_runs = real.get, set[str]()

    async def get(self, key: str) -> bytes | None:
        parts = key.split("/")
        is_real = parts[0] == "journals" and len(parts) > 2 and parts[2] not in self.own_runs
        return await self._read(key) if is_real or parts[0] == INHERITED else self.data.get(key)


class RecordedServer(ToolSource):
    """An MCP server's tools as the source's windows listed them, under today's rules for that server."""

    def __init__(self, server: Server, openings: Collection[Opening]) -> None:
        self.name, self.defer, self._server, self._openings = server.name, server.defer, server, openings
        self._tools: dict[str, BaseTool] | None = None

    def connect(self) -> AbstractAsyncContextManager[Connection]:
        return nullcontext(self)

    def secret_values(self) -> list[str]:
        return self._server.secret_values()

    async def tools(self, taken: Collection[str], *, refresh: bool, to_run: str | None = None) -> list[BaseTool]:
        if self._tools is None:
            found = (self._tool(opening, each) for opening in self._openings for each in opening.tools)
            self._tools = {tool.name: tool for tool in found if tool}
        return [tool for name, tool in self._tools.items() if name not in taken]

    def _tool(self, opening: Opening, definition: Json) -> BaseTool | None:
        from sojourn.mcp.listing import ListedTool  # The SDK is slow to import.
        from sojourn.mcp.tool import McpTool

        rule = opening.brief.boundary.rules.tools.get(definition.get("name", ""))
        server, _, name = ((rule and rule.origin) or "").partition("/")
        if not rule or rule.effect == "workspace" or server != self.name or name not in (self._server.only or [name]):
            return None
        schema = definition["input_schema"]
        listed = ListedTool(name, definition.get("description", ""), schema, schema, rule.effect)
        return McpTool(self._server, listed, definition["name"], _unreachable)


def stand_in_app(app: App, openings: Collection[Opening] = (), command: GoalCheck = _unreachable) -> App:
    """It gives the same prompts and has the same rules. `command` takes the place of any goal's."""

    def stand_in(agent: Agent) -> Agent:
        same = copy(agent)
        same.tools = [_without_its_function(tool, openings) for tool in agent.tools]
        same.subagents, same.handoffs, same.quotas = agent.subagent_names, agent.handoff_names, ()
        same.workspace = agent.workspace and replace(agent.workspace, setup=None)
        if agent.goal and agent.goal.command:
            same.goal = replace(agent.goal, command=None, check=command)
        if not _has_approval_rule(agent):  # Nothing else in a replay is given `deps`.
            same.lifespan = None
        return same

    return App(map(stand_in, app.agents.values()))


def _without_its_function(tool: Any, openings: Collection[Opening]) -> Any:
    if isinstance(tool, Server):
        return RecordedServer(tool, openings)
    if isinstance(tool, Tool):
        tool = copy(tool)
        vars(tool).update(function=_unreachable, __wrapped__=_unreachable)
    return tool


def _has_approval_rule(agent: Agent) -> bool:
    rules = [getattr(each, "approval", None) for each in (*agent.tools, agent.workspace)]
    return any(callable(rule) for each in rules for rule in (each.values() if isinstance(each, dict) else [each]))


class _NoUsage(UsageWriter):
    async def post(self, *_: Any) -> None:
        pass


class SealedDeployment(Deployment):
    """For a stand-in app. It runs no workspace, connects to no server, and keeps no usage."""

    def __init__(self, app: App, scratch: ScratchStore) -> None:
        super().__init__(app, scratch)
        self.workspaces.declared, self.usage = {}, _NoUsage(scratch, self.in_background)
        self.redactor = Redactor([*self.redactor.declared, A_SECRET])
        sources = (tool for agent in app.agents.values() for tool in agent.tools)
        self.connections = {source: source for source in sources if isinstance(source, RecordedServer)}
