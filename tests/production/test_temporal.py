"""Reaching a Temporal that asks for TLS and a key, and that lets no client register search attributes."""

import asyncio
import re
import shlex
import ssl
import subprocess
from contextlib import asynccontextmanager, suppress

import pytest
import trustme
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from sojourn import SojournError, Unavailable
from sojourn.runtime.attributes import register_for_a_worker, register_search_attributes
from sojourn.runtime.binary import find_temporal
from sojourn.runtime.connection import connect
from tests.relay import relaying


@asynccontextmanager
async def tls_front(address, authority):
    """Mutual TLS before the server. Yields its own address."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("temporal.test").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    async with relaying(address, ssl=context) as relay:
        yield relay.address


async def test_tls_and_the_key_come_from_temporals_own_settings(address, monkeypatch):
    authority = trustme.CA()
    ours = authority.issue_cert("worker.test")
    async with tls_front(address, authority) as front:
        monkeypatch.setenv("TEMPORAL_ADDRESS", front)
        monkeypatch.setenv("TEMPORAL_API_KEY", "a-made-up-key")
        monkeypatch.setenv("TEMPORAL_TLS_SERVER_NAME", "temporal.test")
        monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_DATA", authority.cert_pem.bytes().decode())
        monkeypatch.setenv("TEMPORAL_TLS_CLIENT_CERT_DATA", ours.cert_chain_pems[0].bytes().decode())
        monkeypatch.setenv("TEMPORAL_TLS_CLIENT_KEY_DATA", ours.private_key_pem.bytes().decode())
        async with connect() as connection:
            await register_search_attributes(connection.client)
            assert (connection.embedded, connection.client.api_key) == (False, "a-made-up-key")
        monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_DATA", trustme.CA().cert_pem.bytes().decode())
        with pytest.raises(Unavailable, match="the TLS settings and the API key"):
            async with connect():
                pass


async def temporal(address, *arguments):
    command = [find_temporal(), *arguments, "--address", address]
    await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)


async def refuse(*_, **__):
    raise RPCError("Request unauthorized.", RPCStatusCode.PERMISSION_DENIED, b"")


async def test_where_registering_is_refused_the_message_gives_a_command_that_works(address, monkeypatch):
    await temporal(address, "operator", "namespace", "create", "--namespace", "locked")
    client = await Client.connect(address, namespace="locked")
    await until_known(client)
    monkeypatch.setattr(client.operator_service, "list_search_attributes", refuse)
    with pytest.raises(SojournError, match=r"Request unauthorized.*tcld .* --sa SojournUsd=Double") as raised:
        await register_search_attributes(client)
    await temporal(address, *shlex.split(re.search("`temporal (.*)`", str(raised.value))[1]))
    await until_known(client, "SojournAgent = 'desk'")
    await register_search_attributes(client)


async def test_a_worker_starts_without_the_optional_attribute_and_says_how_to_add_it(address, monkeypatch, caplog):
    await temporal(address, "operator", "namespace", "create", "--namespace", "older")
    client = await Client.connect(address, namespace="older")
    await until_known(client)
    await register_search_attributes(client)
    monkeypatch.setattr(client.operator_service, "list_search_attributes", refuse)
    assert not await register_for_a_worker(client)
    await temporal(address, *shlex.split(re.search("`temporal (.*)`", caplog.text)[1]))
    await until_known(client, "SojournExpires = 'none'")
    assert await register_for_a_worker(client)


async def until_known(client, query=None):
    """The server caches namespaces and their attributes."""
    while True:
        with suppress(RPCError):
            return await client.count_workflows(query)
        await asyncio.sleep(0.1)
