"""Messages that are too large for Temporal's history travel through the store."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from sojourn.agent.files import File, to_block
from sojourn.agent.uploads import BadFiles, inline_or_upload
from sojourn.core.errors import NotFound, Refused
from sojourn.journal.workspace_agents import has_workspace
from sojourn.sessions.backend import Backend, is_polled
from sojourn.sessions.operations import HistoryFull

FIRST_WORKER_SECONDS = 5
WORKSPACE_HINT = " (An agent with a workspace takes any file, once a worker has served it.)"


@asynccontextmanager
async def uploaded_if_large(
    backend: Backend, agent: str, text: str, files: Sequence[File]
) -> AsyncIterator[tuple[str, str | None]]:
    """The text to send inline, or the key of an upload, which is deleted if the message is refused."""
    if isinstance(upload := inline_or_upload(text, files), str):
        yield upload, None
        return
    await check_files(backend, agent, files)
    key = f"uploads/{uuid.uuid4().hex}"
    await backend.store.create(key, await asyncio.to_thread(upload.encode))
    try:
        yield "", key
    except (Refused, NotFound, HistoryFull):
        await backend.store.delete(key)
        raise


async def check_files(backend: Backend, agent: str, files: Sequence[File]) -> None:
    """A workspace takes any file. Otherwise each must be one that the model can be sent."""
    if not files or await has_workspace(backend.store, agent):
        return
    try:
        await asyncio.to_thread(lambda: [to_block(file) for file in files])
    except Refused as problem:
        if not await _gains_workspace(backend, agent):
            raise BadFiles(f"{problem}{WORKSPACE_HINT}") from None


async def _gains_workspace(backend: Backend, agent: str) -> bool:
    """A script may start its first worker and its first session together, so wait a little if none is up."""
    for _ in range(FIRST_WORKER_SECONDS * 4):
        if await is_polled(backend):
            break
        await asyncio.sleep(0.25)
    return await has_workspace(backend.store, agent)
