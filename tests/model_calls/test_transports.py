"""What a broken connection costs, over each of the SDK's transports. They give its failures different names."""

import asyncio
import socket
import struct

import anthropic
import pytest

from tests.model_calls.test_outages import failure_of

HOST = "127.0.0.1"


@pytest.fixture(params=[anthropic.DefaultAsyncHttpxClient, anthropic.DefaultAioHttpClient])
def charged(request, opened, monkeypatch):
    """Whether an attempt at a reply from that port is held against the budget."""
    monkeypatch.setenv("no_proxy", HOST)

    async def attempt(port, scheme="http"):
        url = f"{scheme}://{HOST}:{port}"
        async with anthropic.AsyncAnthropic(api_key="key", base_url=url, http_client=request.param()) as client:
            cause, spend = await failure_of(opened, client)
        assert cause == "transient"
        return bool(spend)

    return attempt


def hanging_up(*, reset=False, after=b""):
    """A server that takes a request and never finishes a reply."""

    async def serve(reader, writer):
        await reader.read(100_000)
        writer.write(after)
        if reset:
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        writer.close()

    return asyncio.start_server(serve, HOST)


@pytest.mark.parametrize("reset", [False, True])
@pytest.mark.parametrize(
    "after", [b"", b"HTTP/1.1 200 O", b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n", b"Nonsense\r\n\r\n"]
)
async def test_a_request_that_was_sent_is_held(charged, reset, after):
    async with await hanging_up(reset=reset, after=after) as server:
        assert await charged(server.sockets[0].getsockname()[1])


async def test_a_connection_that_is_refused_costs_nothing(charged):
    with socket.socket() as deaf:
        deaf.bind((HOST, 0))
        assert not await charged(deaf.getsockname()[1])


async def test_a_handshake_that_fails_costs_nothing(charged):
    async with await hanging_up() as server:
        assert not await charged(server.sockets[0].getsockname()[1], "https")
