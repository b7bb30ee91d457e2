"""What one worker holds for all of its sessions: the app, its clients and connections, and the store."""

import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from typing import Any

import anthropic

from sojourn.agent.agent import Agent
from sojourn.agent.app import App
from sojourn.agent.tools import Connection, ToolSource
from sojourn.core.errors import AppError
from sojourn.store import Store

from .patience import PatientStore
from .windows import Windows


class Deployment:
    def __init__(self, app: App, store: Store) -> None:
        self.app = app
        self.store = PatientStore(store)
        self.windows = Windows()
        self.secrets = app.secret_values()
        self.connections: dict[ToolSource, Connection] = {}
        self._deps: dict[Callable[[], Any] | None, Any] = {None: None}
        self._clients: dict[str, anthropic.AsyncAnthropic] = {}

    def deps(self, agent: Agent) -> Any:
        return self._deps[agent.lifespan]

    def client(self, agent: Agent) -> anthropic.AsyncAnthropic:
        return self._clients[agent.name]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Agents that share a lifespan, a tool source or a client share one instance of it."""
        async with AsyncExitStack() as stack:
            built: dict[int, anthropic.AsyncAnthropic] = {}
            for agent in self.app.agents.values():
                if agent.lifespan and agent.lifespan not in self._deps:
                    self._deps[agent.lifespan] = await _enter(agent, agent.lifespan, stack)
                for source in agent.tools:
                    if isinstance(source, ToolSource) and source not in self.connections:
                        self.connections[source] = await stack.enter_async_context(source.connect())
                maker = id(agent.client if isinstance(agent.model, str) else agent.model)
                if maker not in built:
                    built[maker] = _client_for(agent, stack)
                self._clients[agent.name] = built[maker]
            try:
                yield
            finally:
                self._deps, self.connections = {None: None}, {}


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


def _client_for(agent: Agent, stack: AsyncExitStack) -> anthropic.AsyncAnthropic:
    """With the SDK's retries off: each attempt has to be reserved against the budget first."""
    given = agent.client if isinstance(agent.model, str) else agent.model.client
    try:
        client: anthropic.AsyncAnthropic = given() if callable(given) else given or anthropic.AsyncAnthropic()
    except Exception as error:
        raise AppError(f"agent {agent.name!r}: its client could not be built: {error}") from error
    if not inspect.iscoroutinefunction(getattr(client, "close", None)):
        raise AppError(f"agent {agent.name!r}: client must be async, such as anthropic.AsyncAnthropicBedrock()")
    if client is not given:
        stack.push_async_callback(client.close)
    return client.with_options(max_retries=0)
