"""Running a worker."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from temporalio.client import Client
from temporalio.worker import Worker

from sojourn.agent.app import App
from sojourn.agent.calling import task_group
from sojourn.runtime import intake, settings
from sojourn.runtime.plugin import SojournPlugin

THREADS = 512
"""For `asyncio.to_thread` and DNS. A few slow calls by tools would fill the default, and hold up every session."""


@asynccontextmanager
async def working(
    app: App,
    client: Client,
    *,
    store: settings.StoreLike | None = None,
    task_queue: str | None = None,
    public_url: str | None = None,
    **options: Any,
) -> AsyncIterator[Worker]:
    """A worker that is up by the time that this yields. If it fails, its error is raised from the block."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
    plugin = SojournPlugin(app, store=store, public_url=public_url)
    options.setdefault("tuner", intake.tuner(plugin.is_fit))
    if grace := settings.shutdown_grace():
        options.setdefault("graceful_shutdown_timeout", grace)
    worker = Worker(client, task_queue=settings.task_queue(task_queue), plugins=[plugin], **options)
    async with task_group() as tasks:
        running = tasks.create_task(worker.run())
        await plugin.started.wait()
        try:
            yield worker
        finally:
            if not running.done():
                await worker.shutdown()
                await asyncio.wait([running])  # Lifespans close after the worker has.
