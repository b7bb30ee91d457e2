"""What every activity starts from: its session's live window, and a slot to fill exactly once."""

import logging
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from sojourn.agent.agent import Agent
from sojourn.agent.hooks import Hook
from sojourn.core.boundary import Boundary
from sojourn.core.entries import Entry, Slot
from sojourn.core.events import Event
from sojourn.core.text import clean, clip
from sojourn.core.window.view import View
from sojourn.journal.journal import Journal

from . import metrics
from .deployment import Deployment
from .failures import fatal, hindered

logger = logging.getLogger("sojourn.session")


@dataclass(frozen=True)
class Scene:
    deployment: Deployment
    journal: Journal
    slot: Slot
    view: View
    input_digest: str

    @property
    def agent(self) -> Agent:
        return self.agent_named(self.view.opening.brief.boundary.agent)

    @property
    def boundary(self) -> Boundary:
        """A copy, to be given to a team's code."""
        return self.view.boundary.model_copy(update={"audit_head": self.slot.head}, deep=True)

    def agent_named(self, name: str) -> Agent:
        if agent := self.deployment.app.agents.get(name):
            return agent
        raise hindered(f"This worker does not serve the agent {name!r}; deploy it again, or stop the session.")

    def hooks(self, boundary: Boundary | None = None) -> list[Hook]:
        """The agent's own, and those of every agent that it works for."""
        boundary = boundary or self.view.opening.brief.boundary
        agents = map(self.agent_named, (*boundary.ancestors, boundary.agent))
        return list({id(hook): hook for agent in agents for hook in agent.hooks}.values())

    @property
    def notifies(self) -> bool | None:
        """Unlike `hooks`, this does not need the agents, so a session whose agent is gone can still close."""
        boundary, served = self.view.opening.brief.boundary, self.deployment.app.agents
        return any(served[name].hooks for name in (*boundary.ancestors, boundary.agent) if name in served) or None

    async def fill(self, produce: Callable[[], Awaitable[Event]]) -> Entry:
        """The slot's entry. `produce` runs only if there is none yet, and even then may lose to another writer."""
        entry = await self.journal.find(self.slot.position)
        if entry is None:
            entry = await self.journal.append(self.slot, self.input_digest, event := await produce())
            if entry.event == event:
                metrics.count_entry(event, self.view)
        if entry.input != self.input_digest:
            raise fatal(
                f"Journal entry {entry.position} was written for different work, as happens after a Temporal "
                "reset. Use `sojourn fork` to carry on from a checkpoint."
            )
        await self.deployment.windows.remember(self.journal, entry)
        return entry

    def after(self, entry: Entry) -> "Scene":
        """The scene with that entry in its window, at the next slot."""
        view = replace(self.view, entries=[*self.view.entries, entry])
        return replace(self, view=view, slot=self.slot.model_copy(update={"position": entry.position + 1}))

    def clean(self, text: str) -> str:
        return clean(text, self.deployment.secrets)

    def describe(self, error: BaseException) -> str:
        """An exception in words that are safe to store and to show to the model."""
        return clip(self.clean("".join(traceback.format_exception_only(error)).strip()), 4_000)

    def log_failure(self, what: str, error: BaseException) -> None:
        logger.warning("%s\n%s", what, self.clean("".join(traceback.format_exception(error)).rstrip()))
