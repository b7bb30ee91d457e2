"""What one worker holds for all of its sessions: the app, its clients and connections, and the store."""

import asyncio
import inspect
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import anthropic
from cachetools import LRUCache

from sojourn.agent.agent import Agent
from sojourn.agent.app import App
from sojourn.agent.hooks import Hook
from sojourn.agent.models import Model
from sojourn.agent.tools import BaseTool, Connection, ToolSource
from sojourn.core.boundary import Boundary, MemoryRule, Rules, WorkspaceRule
from sojourn.core.brief import CallStatus, Content
from sojourn.core.errors import AppError
from sojourn.core.window import prompts
from sojourn.core.window.openings import Part
from sojourn.core.wire import Json
from sojourn.journal import workspace_agents
from sojourn.memory import Memories, Scope
from sojourn.store import Store

from .drafts import Drafts
from .pool_writer import PoolWriter
from .redaction import Redactor
from .retrying_store import HangDetector, RetryingStore
from .slots import NotReady
from .usage_writer import UsageWriter
from .window_cache import WindowCache
from .workspaces.service import Workspaces

logger = logging.getLogger("sojourn.session")

QUEUED_BOUNDARIES = 2_000
BACKGROUND_SECONDS = 3_600
ANNOUNCE_SECONDS = 3
"""After this the worker starts anyway, as it does whenever the store is down."""


@dataclass(frozen=True)
class RecordedResult:
    """What a replay gives a call in place of running it."""

    status: CallStatus
    content: Content
    at: datetime


class Deployment:
    def __init__(
        self,
        app: App,
        store: Store,
        public_url: str | None = None,
        *,
        cache: Path = Path(),
        failover: timedelta | None = None,
    ) -> None:
        """`cache` is the folder for copies of sessions' files, which an app with no workspace never uses."""
        self.app, self.public_url, self.failover = app, public_url, failover
        self.indexes_expiry = False
        self.hindered_at: datetime | None = None
        """When it last could not begin an activity."""
        self.workspaces = Workspaces(app, store, cache)
        self.hang_detector = HangDetector(store)
        self.pools = PoolWriter(self.hang_detector, self.in_background)
        self.windows = WindowCache()
        self.drafts = Drafts()
        self.queued_boundaries: LRUCache[tuple[str, int, int], Boundary] = LRUCache(QUEUED_BOUNDARIES)
        """By run and window, for the keeper, which would otherwise read each window again at every sweep."""
        self.usage = UsageWriter(store, partial(self.in_background, seconds=None))
        self.redactor = Redactor(app.secret_values())
        self.connections: dict[ToolSource, Connection] = {}
        self._deps: dict[Callable[[], Any] | None, Any] = {None: None}
        self._clients: dict[int, anthropic.AsyncAnthropic] = {}
        """By the id of what makes each."""
        self._background: set[asyncio.Task[None]] = set()

    def agent(self, name: str) -> Agent:
        if agent := self.app.agents.get(name):
            return agent
        raise NotReady(f"This worker does not serve the agent {name!r}; deploy it again, or stop the session.")

    def hooks(self, boundary: Boundary) -> list[Hook]:
        """The agent's own, and those of every agent that it works for."""
        hooks = (hook for name in boundary.lineage for hook in self.agent(name).hooks)
        # A method is bound anew each time that it is named.
        return list({hook if inspect.isroutine(hook) else id(hook): hook for hook in hooks}.values())

    def has_hooks(self, boundary: Boundary) -> bool | None:
        """An agent that this worker does not serve may have some, on a worker that does."""
        return any(agent is None or agent.hooks for agent in map(self.app.agents.get, boundary.lineage)) or None

    def has_quotas(self, boundary: Boundary) -> bool | None:
        """It runs none of the team's code."""
        return any(agent.quotas for agent in self._served(boundary)) or None

    def has_pools(self, boundary: Boundary) -> bool:
        return bool(boundary.budget or self.has_quotas(boundary))

    def _served(self, boundary: Boundary) -> list[Agent]:
        return [self.app.agents[name] for name in boundary.lineage if name in self.app.agents]

    def workspace_rule(self, boundary: Boundary) -> WorkspaceRule:
        """For a session whose agent has a workspace."""
        agents = map(self.agent, (boundary.agent, *boundary.ancestors))
        declared = {agent.name: agent.workspace for agent in agents if agent.workspace}
        own = declared[boundary.agent]
        return WorkspaceRule(
            sandbox=own.sandbox,
            hosts={name: list(workspace.hosts) for name, workspace in declared.items()},
            mounts=list(map(str, own.mounts)),
            env=list(own.env),
        )

    def deps(self, agent: Agent) -> Any:
        return self._deps[agent.lifespan]

    def client(self, agent: Agent, model: Model) -> anthropic.AsyncAnthropic:
        return self._clients[id(model.source or agent.client)]

    def runs_workspace(self, agent: Agent) -> bool:
        return agent.name in self.workspaces.declared

    # A replay overrides these four, and so runs the same activities on a journal in place of the world.

    def now(self) -> datetime:
        return datetime.now(UTC)

    async def memory_parts(self, store: Store, rules: Rules) -> list[Part]:
        """What a fresh window is shown of the memory."""
        index = rules.memory and await self.memory_index(store, rules.memory)
        return [(prompts.section("memory_index", self.redactor.text(index)), None)] if index else []

    async def memory_index(self, store: Store, rule: MemoryRule) -> str | None:
        return await Memories(store, Scope(rule.scope, rule.name)).index(self.now())

    async def recorded_result(self, call: str, tool: BaseTool, arguments: Json) -> RecordedResult | None:
        """For a call that may run."""
        return None

    async def before_paying(self, usd: float) -> None:
        """For a model call that may cost that much."""

    def in_background(
        self, work: Coroutine[Any, Any, None], *, seconds: float | None = BACKGROUND_SECONDS
    ) -> asyncio.Task[None]:
        """The task is done in the same turn of the loop as the work, so one that is not done is still at it."""

        async def logged() -> None:
            try:
                async with asyncio.timeout(seconds):
                    await work
            except Exception:
                logger.exception("Work in the background failed.")

        task = asyncio.create_task(logged())
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        task.add_done_callback(lambda _: work.close())  # A task that is cancelled at once never awaits it.
        return task

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Agents that share a lifespan, a tool source or a client share one instance of it."""
        async with AsyncExitStack() as stack:
            if self.workspaces.declared:
                await stack.enter_async_context(self.workspaces.running())
                patient = RetryingStore(self.hang_detector, patient=True)
                announcing = self.in_background(workspace_agents.announce(patient, self.workspaces.declared))
                await asyncio.wait([announcing], timeout=ANNOUNCE_SECONDS)
            self._clients = {}
            for agent in self.app.agents.values():
                if agent.lifespan and agent.lifespan not in self._deps:
                    self._deps[agent.lifespan] = await _enter(agent, agent.lifespan, stack)
                for source in agent.tools:
                    if isinstance(source, ToolSource) and source not in self.connections:
                        self.connections[source] = await stack.enter_async_context(source.connect())
                for model in (*agent.models, *agent.judges):
                    if (maker := id(model.source or agent.client)) not in self._clients:
                        self._clients[maker] = _client_for(agent, model, stack)
            try:
                yield
            finally:
                self._deps, self.connections = {None: None}, {}
                for task in self._background:
                    task.cancel()


async def _enter(agent: Agent, lifespan: Callable[[], Any], stack: AsyncExitStack) -> Any:
    if inspect.isasyncgenfunction(lifespan):
        lifespan = asynccontextmanager(lifespan)
    elif inspect.isgeneratorfunction(lifespan):
        lifespan = contextmanager(lifespan)
    try:
        context = lifespan()
        if isinstance(context, AbstractAsyncContextManager):
            return await stack.enter_async_context(context)
        return stack.enter_context(context)
    except Exception as error:
        raise AppError(f"agent {agent.name!r}: its lifespan, which must yield once, failed: {error!r}") from error


def _client_for(agent: Agent, model: Model, stack: AsyncExitStack) -> anthropic.AsyncAnthropic:
    """With the SDK's retries off: each attempt has to be reserved against the budget first."""
    given = model.source.client if model.source else agent.client
    try:
        client: anthropic.AsyncAnthropic = given() if callable(given) else given or anthropic.AsyncAnthropic()
    except Exception as error:
        raise AppError(f"agent {agent.name!r}: its client could not be built: {error}") from error
    if not inspect.iscoroutinefunction(getattr(client, "close", None)):
        raise AppError(f"agent {agent.name!r}: client must be async, such as anthropic.AsyncAnthropicBedrock()")
    if client is not given:
        stack.push_async_callback(client.close)
    return client.with_options(max_retries=0)
