"""`SojournPlugin`: a team's agents on the team's own Temporal client and worker."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from inspect import signature
from typing import Any, cast

from temporalio.plugin import SimplePlugin
from temporalio.worker import Worker, WorkerConfig, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from sojourn.activities import telemetry
from sojourn.activities.binding import activities_of
from sojourn.activities.deployment import Deployment
from sojourn.agent.agent import Agent
from sojourn.agent.app import App
from sojourn.agent.tools import DEFAULT_TIMEOUT, BaseTool
from sojourn.core.durations import duration
from sojourn.core.session.jobs import LONGEST_WAIT
from sojourn.core.wire import Wire
from sojourn.runtime import settings
from sojourn.runtime.attributes import register_for_a_worker
from sojourn.runtime.upkeep import keep_up
from sojourn.runtime.workflow_runner import GuardedRunner
from sojourn.workflows.batch import BatchWorkflow
from sojourn.workflows.clean_up import SessionCleanUp
from sojourn.workflows.keeper import Keeper
from sojourn.workflows.session import AgentSession


class SojournPlugin(SimplePlugin):
    """Give it to a `Worker`, a `Client` or a `Replayer`. It leaves the data converter and codec as they are."""

    def __init__(
        self, agents: Iterable[Agent] | App, *, store: settings.StoreLike | None = None, public_url: str | None = None
    ) -> None:
        self.app = agents if isinstance(agents, App) else App(agents)
        self._store = settings.store(store)
        self._deployment = Deployment(
            self.app,
            self._store,
            settings.public_url(public_url),
            cache=settings.workspaces(),
            failover=settings.failover(),
        )
        self.started = asyncio.Event()
        """Set once a worker has registered the search attributes and entered the lifespans."""
        _build_schemas(Wire)
        super().__init__(
            "sojourn",
            activities=activities_of(self._deployment),
            workflows=[AgentSession, SessionCleanUp, Keeper, BatchWorkflow],
            workflow_runner=_passing_sojourn_through,
        )

    def is_fit(self) -> bool:
        """Whether it has been able to begin every activity for so long that none can be waiting to try again."""
        at = self._deployment.hindered_at
        return at is None or datetime.now(UTC) - at > 2 * LONGEST_WAIT

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        """Change four of the SDK's defaults. A value that the team chose stays."""
        tools = [tool for agent in self.app.agents.values() for tool in agent.tools if isinstance(tool, BaseTool)]
        commands = [duration(workspace.timeout) for workspace in self._deployment.workspaces.declared.values()]
        wanted = {
            # Running tools may finish.
            "graceful_shutdown_timeout": max([DEFAULT_TIMEOUT, *commands, *(tool.timeout for tool in tools)]),
            # A dead worker's sessions move quickly.
            "sticky_queue_schedule_to_start_timeout": timedelta(seconds=2),
            # Sojourn paces its own heartbeats.
            "max_heartbeat_throttle_interval": timedelta(seconds=1),
            "unsandboxed_workflow_runner": GuardedRunner(),
        }
        options, defaults = cast(dict[str, Any], super().configure_worker(config)), signature(Worker).parameters
        options |= {name: value for name, value in wanted.items() if options[name] == defaults[name].default}
        return cast(WorkerConfig, options)

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        if SojournPlugin.__doc__ is None:
            logging.getLogger("sojourn").warning(
                "Python has dropped all docstrings, so the model is not told what its tools are for. "
                "Run it without -OO or PYTHONOPTIMIZE=2."
            )
        for agent in self.app.agents.values():
            telemetry.start_at_zero(agent)
        async with self._deployment.running():
            self._deployment.indexes_expiry = await register_for_a_worker(worker.client)
            self.started.set()
            upkeep = asyncio.create_task(keep_up(worker.client, self._store))
            try:
                await next(worker)
            finally:
                upkeep.cancel()
                await self._deployment.usage.close()


def _passing_sojourn_through(runner: WorkflowRunner | None) -> WorkflowRunner:
    """For a team's workflows that import it. It keeps no global state, and is slow to import afresh for every run."""
    runner = runner or SandboxedWorkflowRunner()
    if isinstance(runner, SandboxedWorkflowRunner):
        return replace(runner, restrictions=runner.restrictions.with_passthrough_modules("sojourn"))
    return runner


def _build_schemas(model: type[Wire]) -> None:
    """They are built on first use, which must not be inside a workflow task."""
    model.model_rebuild()
    for subclass in model.__subclasses__():
        _build_schemas(subclass)
