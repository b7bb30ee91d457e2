"""A Temporal worker on the SDK's defaults, for the floor and the peer."""

import asyncio
import os
from collections.abc import Sequence
from typing import Any

from temporalio.client import Client, Plugin
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions


async def serve(task_queue: str, *, plugins: Sequence[Plugin] = (), **options: Any) -> None:
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=plugins)
    # As Sojourn does for its own, so that nobody pays to import a module again for every workflow.
    restrictions = SandboxRestrictions.default.with_passthrough_modules("benchmarks")
    runner = SandboxedWorkflowRunner(restrictions=restrictions)
    async with Worker(client, task_queue=task_queue, workflow_runner=runner, **options):
        print("ready", flush=True)
        await asyncio.Event().wait()
