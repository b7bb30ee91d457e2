"""How a command reaches its sessions."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sojourn.sessions.client import Sessions


@asynccontextmanager
async def connected(*, to_start: bool = False) -> AsyncIterator["Sessions"]:
    """Only a command that starts something may make `.sojourn/`. Where there is none, the rest get an empty server."""
    from temporalio.client import Client

    from sojourn.sessions.client import Sessions

    if to_start or has_temporal():
        async with Sessions.connect() as sessions:
            yield sessions
    else:
        from sojourn.runtime.embedded import temporary_server

        async with temporary_server() as server:
            yield Sessions(await Client.connect(server.address))


def has_temporal() -> bool:
    from sojourn.runtime import settings
    from sojourn.runtime.connection import connect_config

    return settings.HOME.exists() or bool(connect_config().get("target_host"))
