"""A way to the tests' Temporal server that can be cut."""

import asyncio
from contextlib import asynccontextmanager, closing, suppress

from temporalio.client import Client
from temporalio.service import RetryConfig

from sojourn import Sessions


class Relay:
    def __init__(self, target):
        self._target, self._ends = target.rsplit(":", 1), []
        self.is_cut = self.drops_next = False

    def cut(self):
        self.is_cut = True
        for end in self._ends:
            end.transport.abort()

    async def connect(self, reader, writer):
        if not self.is_cut:
            far_reader, far_writer = await asyncio.open_connection(*self._target)
            self._ends += [writer, far_writer]
            await asyncio.gather(self._copy(reader, far_writer, asks=True), self._copy(far_reader, writer, asks=False))
        writer.close()

    async def _copy(self, reader, writer, *, asks):
        with closing(writer), suppress(OSError):
            while data := await reader.read(65_536):
                if asks and self.drops_next:
                    self.drops_next = False
                    return
                writer.write(data)


@asynccontextmanager
async def relaying(target, **options):
    """A relay that listens at its `address`. The options are those of `asyncio.start_server`."""
    relay = Relay(target)
    with closing(await asyncio.start_server(relay.connect, "127.0.0.1", **options)) as server:
        relay.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield relay
        finally:
            relay.cut()


@asynccontextmanager
async def relayed(sessions):
    """A relay, and the same sessions by way of it. Their client soon gives up on one that is cut."""
    async with relaying(sessions.client.service_client.config.target_host) as relay:
        client = await Client.connect(relay.address, retry_config=RetryConfig(max_retries=3))
        yield relay, Sessions(client, store=sessions.store, task_queue=sessions.task_queue)
