"""The only way to the S3 server: `relay.py PORT S3_PORT`. Killing it cuts off requests and answers alike."""

import asyncio
import sys
from contextlib import closing, suppress


async def copy(reader, writer):
    with closing(writer), suppress(ConnectionError):
        while data := await reader.read(1 << 18):
            writer.write(data)
            await writer.drain()


async def relay(port, s3_port):
    async def connect(reader, writer):
        s3_reader, s3_writer = await asyncio.open_connection("127.0.0.1", s3_port)
        await asyncio.gather(copy(reader, s3_writer), copy(s3_reader, writer))

    server = await asyncio.start_server(connect, "127.0.0.1", port, backlog=1_000)
    print("Listening on", port, flush=True)
    await server.serve_forever()


asyncio.run(relay(*map(int, sys.argv[1:])))
