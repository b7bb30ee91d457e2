"""Work that a worker does outside any activity."""

import asyncio
import inspect

from sojourn import Agent
from sojourn.activities.deployment import Deployment
from sojourn.agent.app import App
from sojourn.store.folder import FolderStore


async def test_work_that_is_cancelled_before_it_starts_is_closed_so_that_python_does_not_warn(tmp_path):
    deployment = Deployment(App([Agent("clerk", "claude-sonnet-5-5", "File things.")]), FolderStore(tmp_path))
    task = deployment.in_background(work := asyncio.sleep(0))
    task.cancel()
    await asyncio.wait([task])
    assert inspect.getcoroutinestate(work) == inspect.CORO_CLOSED
