"""What a measure runs on: a fresh Temporal server, store and mock API, and the contenders' workers."""

import asyncio
import json
import os
import re
import shutil
import signal
import socket
import tempfile
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import httpx2
from temporalio.client import Client

from benchmarks import workload
from benchmarks.processes import BenchError, Process, profiling, running
from sojourn import Sessions, Status
from sojourn.core import contracts
from sojourn.runtime.dev_server import HOST
from sojourn.runtime.embedded import temporary_server

Contender = Literal["floor", "bare", "sojourn", "peer", "plain_agent"]

CONTENDERS: tuple[Contender, ...] = ("floor", "bare", "sojourn", "peer")
WARM_UP_STEPS = 5
_PRAGMAS = ("--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=NORMAL")
_HEARTBEATS = re.compile(
    r'^service_requests\{.*operation="RecordActivityTaskHeartbeat".*service_name="frontend".*\} (\S+)', re.M
)
_SETTINGS = ("TEMPORAL_", "SOJOURN_", "ANTHROPIC_", "OTEL_", "BENCH_")


@dataclass(frozen=True)
class Rig:
    folder: Path
    sessions: Sessions
    mock: Process
    environment: dict[str, str]
    contenders: tuple[Contender, ...]
    _workers: AsyncExitStack
    _profile: Path | None
    _metrics_port: int

    async def worker(self, contender: Contender, *, warm: bool = True, **settings: str) -> Process:
        """Start one, with those environment variables. It lasts as long as the rig."""
        started = running("benchmarks.contenders", contender, environment=self.environment | settings)
        worker = await self._workers.enter_async_context(started)
        await worker.line()
        if warm:
            await self.run(contender, WARM_UP_STEPS)
        if self._profile and contender == "sojourn":
            output = self._profile.with_name(f"{self._profile.name}-{worker.child.pid}.txt")
            await self._workers.enter_async_context(profiling(worker, output))
        return worker

    async def run(self, contender: Contender, steps: int, *, agent: str = "reader", manner: str = "") -> str:
        """One whole session. `manner` is a word to the mock, in Sojourn's task. Returns the workflow's id."""
        client, name = self.sessions.client, f"{contender}-{uuid.uuid4().hex[:10]}"
        if contender == "sojourn":
            await self.sessions.start(agent, f"{manner} {workload.task(steps)}".strip(), id=name)
            status = contracts.unpack(Status, await self.sessions.handle(name).result())
            ending = status.reply if status.finished else status.detail
        else:
            ending = await client.execute_workflow(contender, steps, id=name, task_queue=contender)
        if ending != workload.LAST_WORDS:
            raise BenchError(f"{name} did not read to the end: {ending}")
        return name

    async def timed(
        self, contender: Contender, worker: Process, steps: int, *, at_once: int = 1, agent: str = "reader"
    ) -> dict[str, float]:
        """Milliseconds a step: by the clock, of the worker's CPU and of the mock's."""

        def clocks() -> dict[str, float]:
            return {"ms": time.perf_counter(), "cpu_ms": worker.cpu_seconds, "mock_cpu_ms": self.mock.cpu_seconds}

        before = clocks()
        await asyncio.gather(*(self.run(contender, steps, agent=agent) for _ in range(at_once)))
        return {name: 1000 * (now - before[name]) / (steps * at_once) for name, now in clocks().items()}

    async def heartbeats(self) -> int:
        """All that the server has had, by its own metrics."""
        async with httpx2.AsyncClient(trust_env=False) as client:
            metrics = (await client.get(f"http://{HOST}:{self._metrics_port}/metrics")).text
        return sum(round(float(count)) for count in _HEARTBEATS.findall(metrics))

    async def mock_usage(self) -> workload.Json:
        """The tokens of every request that the mock has had, whether or not anyone read its reply."""
        self.mock.child.send_signal(signal.SIGUSR1)
        return dict(json.loads(await self.mock.line()))


def s3_server() -> AbstractContextManager[Any]:
    """The tests' own, which needs pytest."""
    from tests import s3_server

    if not shutil.which("weed"):
        raise BenchError("This measure needs `weed`, which `scripts/setup --s3` installs.")
    return s3_server.s3_server()


@asynccontextmanager
async def rigged(contenders: tuple[Contender, ...] = CONTENDERS, *, profile: Path | None = None) -> AsyncIterator[Rig]:
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sojourn-bench-")))
        with socket.create_server((HOST, 0)) as probe:
            metrics_port = probe.getsockname()[1]
        options = [f"--db-filename={folder / 'temporal.db'}", f"--metrics-port={metrics_port}", *_PRAGMAS]
        server = await stack.enter_async_context(temporary_server(options=options))
        # None of the user's settings may reach a worker, least of all a real key.
        environment = {name: value for name, value in os.environ.items() if not name.startswith(_SETTINGS)}
        mock = await stack.enter_async_context(running("benchmarks.mock", environment=environment))
        environment |= {
            "ANTHROPIC_API_KEY": "unused",
            "ANTHROPIC_BASE_URL": await mock.line(),
            "SOJOURN_STORE": str(folder / "store"),
            "TEMPORAL_ADDRESS": server.address,
            "TEMPORAL_CONFIG_FILE": str(folder / "temporal.toml"),
            "no_proxy": "127.0.0.1",
        }
        sessions = Sessions(await Client.connect(server.address), store=folder / "store", task_queue="sojourn")
        yield Rig(folder, sessions, mock, environment, contenders, stack, profile, metrics_port)
