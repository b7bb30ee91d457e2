"""Running a worker, and hearing when it is told to stop."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from temporalio.client import Client
from temporalio.worker import Worker

from sojourn.agent.app import App
from sojourn.agent.calling import task_group
from sojourn.runtime import intake, settings
from sojourn.runtime.plugin import SojournPlugin

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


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


@contextmanager
def stop_signals() -> Iterator[asyncio.Event]:
    """The first signal sets the event. A second ends the process there and then, which loses nothing."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def on_signal(number: int) -> None:
        if stop.is_set():
            os._exit(128 + number)
        stop.set()

    for number in STOP_SIGNALS:
        loop.add_signal_handler(number, on_signal, number)
    try:
        yield stop
    finally:
        for number in STOP_SIGNALS:
            loop.remove_signal_handler(number)
