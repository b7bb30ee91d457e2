"""A command that uses a server until its input closes or Ctrl-C: `server_user.py [FOLDER]`.

It prints the address on the way in, and proves that the server still answers on the way out.
"""

import asyncio
import sys
from pathlib import Path

from temporalio.client import Client

from sojourn.runtime.embedded import embedded_server, temporary_server


async def main(folder=None):
    async with embedded_server(Path(folder)) if folder else temporary_server() as server:
        stdin = asyncio.StreamReader()
        await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stdin), sys.stdin)
        try:
            print(server.address, flush=True)
            await stdin.read()
        finally:
            client = await Client.connect(server.address)
            await client.count_workflows()
            print("answered", flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
