"""The processes that faults strike, and the S3 and SQS servers behind them. None outlives the harness."""

import asyncio
import os
import re
import signal
import socket
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlsplit

import boto3
from moto.server import ThreadedMotoServer

from sojourn.runtime.dev_server import DevServer, Ports, log_tail
from sojourn.runtime.embedded import START_ATTEMPTS, STORAGE
from tests.s3_server import aws_environment, s3_server
from tests.site import SOJOURN, Site
from tests.triggers.support import SECRET

HERE = Path(__file__).parent
WORKERS, SERVE_COPIES = 3, 2
POLL_SECONDS = 0.1
START_SECONDS = 120
THAW_SECONDS = 4
"""A worker that thaws is left alone for this long. Only it can delete what it then stores for a lost call."""
PUBLIC_URL = "https://sojourn.invalid"
"""Stands for a load balancer. A sender puts the address of a copy of `serve` in its place."""
SHORT_RUNS = "--dynamic-config-value=limit.historyCount.suggestContinueAsNew=100"
"""So that most sessions continue as new."""


@asynccontextmanager
async def running_cluster(folder, model_url):
    async with AsyncExitStack() as stack:
        s3, sqs_url = stack.enter_context(s3_server()), _start_sqs(stack)
        store_port, mcp_port, *serve_ports = (_held_port(stack) for _ in range(2 + SERVE_COPIES))
        aws = aws_environment(f"http://127.0.0.1:{store_port}") | {"AWS_ENDPOINT_URL_SQS": sqs_url}
        stack.enter_context(patch.dict(os.environ, aws))
        temporal = Temporal(folder, stack)
        await temporal.start()
        cluster = Cluster(temporal, s3.new_location(), Queue(), serve_ports)
        settings = aws | {
            "ANTHROPIC_BASE_URL": model_url,
            "ANTHROPIC_API_KEY": "scripted",
            "TEMPORAL_ADDRESS": temporal.address,
            "SOJOURN_STORE": cluster.location,
            "SOJOURN_PUBLIC_URL": PUBLIC_URL,
            "CHAOS_SECRET": SECRET,
            "CHAOS_QUEUE": cluster.queue.url,
            "CHAOS_MCP": f"http://127.0.0.1:{mcp_port}/mcp",
        }
        site = stack.enter_context(Site(folder, **settings))
        (folder / "logs").mkdir()
        commands = {
            "store": [(HERE / "relay.py", store_port, urlsplit(s3.endpoint).port)],
            "mcp": [(HERE / "mcp_server.py", mcp_port)],
            "worker": [(SOJOURN, "worker", HERE / "app.py")] * WORKERS,
            "serve": [(SOJOURN, "serve", HERE / "app.py", "--port", port) for port in serve_ports],
        }
        for role, copies in commands.items():
            cluster.services[role] = [Service(site, f"{role}-{number}", each) for number, each in enumerate(copies)]
            for service in cluster.services[role]:
                stack.callback(service.stop)
            await cluster.awake(role)
        yield cluster


def _start_sqs(stack):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    stack.callback(server.stop)
    return "http://{}:{}".format(*server.get_host_and_port())


def _held_port(stack):
    """Bound without listening, so that nothing else is given it while its service is down."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


class Cluster:
    def __init__(self, temporal, location, queue, serve_ports):
        self.temporal, self.location, self.queue = temporal, location, queue
        self.serve_urls = [f"http://127.0.0.1:{port}" for port in serve_ports]
        self.services = {}

    async def awake(self, role):
        """Those that are up and not frozen, once there is one."""
        async with asyncio.timeout(START_SECONDS):
            while not (found := [each for each in self.services[role] if each.awake]):  # noqa: ASYNC110
                await asyncio.sleep(POLL_SECONDS)
        return found

    @property
    def crashes(self):
        return [crash for services in self.services.values() for service in services for crash in service.crashes]


class Queue:
    def __init__(self):
        self._sqs = boto3.Session().client("sqs")
        self.url = self._sqs.create_queue(QueueName="events", Attributes={"VisibilityTimeout": "10"})["QueueUrl"]

    async def send(self, body):
        await asyncio.to_thread(self._sqs.send_message, QueueUrl=self.url, MessageBody=body)


class Service:
    """A process that is started again whenever it ends, as on a machine of its own."""

    def __init__(self, site, name, command):
        self._site, self._name, self._command = site, name, command
        self._down_seconds = None
        self.awake, self.process, self.crashes = False, None, []
        self._supervising = asyncio.create_task(self._supervise())

    async def _supervise(self):
        folder = self._site.folder
        for life in count():
            log = folder / "logs" / f"{self._name}.{life}.log"
            self.process = self._site.launch(*self._command, stdout=log, SOJOURN_WORKSPACES=str(folder / self._name))
            self._down_seconds, started = None, False
            while self.process.poll() is None:
                if not started and re.search("Serving|Listening on|running on", log.read_text()):
                    self.awake = started = True
                await asyncio.sleep(POLL_SECONDS)
            self.awake = False
            refused_to_start = not started and "Traceback" not in log.read_text()  # As it does in an outage.
            if self._down_seconds is None and not refused_to_start:
                self.crashes.append(f"{self._name} exited with {self.process.poll()}; see logs/{log.name}")
            await asyncio.sleep(self._down_seconds or 0)

    def kill(self, down_seconds=0):
        self.awake, self._down_seconds = False, down_seconds
        self.process.kill()

    async def freeze(self, seconds):
        self.awake = False
        self.process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(seconds)
        self.process.send_signal(signal.SIGCONT)
        await asyncio.sleep(THAW_SECONDS)
        self.awake = True

    def stop(self):
        self._supervising.cancel()
        if self.process:
            self.kill()


class Temporal:
    """A development server on a database."""

    def __init__(self, folder, stack):
        self._folder, self._server = folder, None
        self._log = stack.enter_context((folder / "temporal.log").open("a+b"))
        self._tether, our_end = os.pipe()
        stack.callback(os.close, self._tether)
        stack.callback(os.close, our_end)
        stack.push_async_callback(self.kill)

    @property
    def address(self):
        return self._server.address

    async def start(self):
        """At the address that it had before, if it has run before."""
        ports, options = self._server.ports if self._server else Ports(ui=0), [*STORAGE, SHORT_RUNS]
        for _ in range(START_ATTEMPTS):
            self._server = await DevServer.spawn(options, ports, self._log, folder=self._folder, tether=self._tether)
            if ports.grpc in (0, self._server.ports.grpc) and await self._server.becomes_ready(ui=False):
                return
            await self.kill()
        raise RuntimeError(f"Temporal did not start on port {ports.grpc}: {log_tail(self._log)}")

    async def kill(self):
        if self._server:
            await self._server.stop()
