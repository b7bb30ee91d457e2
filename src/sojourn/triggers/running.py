"""Running the triggers that need no HTTP request: schedules and queues."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sojourn.agent.app import App
from sojourn.agent.calling import task_group
from sojourn.agent.triggers import Sqs
from sojourn.sessions.client import Sessions
from sojourn.triggers.queues import Poller
from sojourn.triggers.schedules import Schedules


@asynccontextmanager
async def triggering(app: App, sessions: Sessions) -> AsyncIterator[None]:
    """Make the schedules match the app, and poll its queues for the length of the block. Schedules go on firing."""
    pollers = [Poller(sessions, agent.name, queue, app.secret_values()) for agent, queue in app.triggers(Sqs)]
    await Schedules(sessions).reconcile(app)
    async with task_group() as group:
        tasks = [group.create_task(poller.run()) for poller in pollers]
        yield
        for task in tasks:
            task.cancel()
