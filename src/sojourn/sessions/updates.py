"""A session's statuses, timeline and drafts, as they happen.

Temporal says when the status changes. Nothing says when the store does, so it is polled.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from datetime import timedelta
from typing import NoReturn

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client

from sojourn.core.status import Status
from sojourn.journal.journal import Draft
from sojourn.sessions.backend import Backend, describe, temporal_errors
from sojourn.sessions.thread import Thread
from sojourn.sessions.timeline import Item, item_of

Update = Item | Status | Draft

POLL_SECONDS = 0.25
RUNNING_POLL_SECONDS, WAITING_POLL_SECONDS = 0.5, 10
"""The pause doubles while nothing happens, up to one of these."""
ASK_SECONDS, ANSWER_TIMEOUT = 3, timedelta(seconds=20)
"""How often Temporal is asked whether it is there, and how long it has to answer."""


async def publications(client: Client, session: str) -> AsyncGenerator[None, None]:
    """Yields at once, and then whenever the memo changes or a run ends. Stop once the session has closed."""
    while run := await describe(client, session):
        yield
        history = client.get_workflow_handle(session, run_id=run.run_id).fetch_history_events(wait_new_event=True)
        with temporal_errors(session):
            async for event in history:
                if event.event_id > run.history_length and event.HasField(
                    "workflow_properties_modified_event_attributes"
                ):
                    yield
    yield


async def follow(backend: Backend, statuses: AsyncIterator[Status], start: int) -> AsyncGenerator[Update, None]:
    status, reported = await anext(statuses), None
    thread = await Thread.of(backend, status)
    position, draft, pause = max(start, thread.first), None, POLL_SECONDS
    change = asyncio.ensure_future(anext(statuses, None))
    try:
        while True:
            async for offset, entry in thread.entries(position):
                position, pause = offset + entry.position + 1, POLL_SECONDS
                if item := item_of(entry, offset):
                    yield item
            if status != reported:
                reported, pause = status, POLL_SECONDS
                yield status
            if status.state == "closed":
                return
            latest = await thread.journal.draft() if status.state == "running" else None
            if latest and thread.offset + latest.position == position and latest != draft:
                draft, pause = latest, POLL_SECONDS
                yield Draft(position=position, text=latest.text)
            await asyncio.wait([change], timeout=pause)
            pause = min(2 * pause, RUNNING_POLL_SECONDS if status.state == "running" else WAITING_POLL_SECONDS)
            if change.done():
                status = change.result() or status
                change = asyncio.ensure_future(anext(statuses, None))
            if status.journal != thread.journal.name:  # The id has passed to the thread's next session.
                thread, draft = await Thread.of(backend, status), None
    finally:
        change.cancel()
        await asyncio.gather(change, return_exceptions=True)


async def until_unreachable(client: Client) -> NoReturn:
    """Raises Unavailable once Temporal has gone. `follow` by itself waits in silence for it to come back."""
    question = DescribeNamespaceRequest(namespace=client.namespace)
    while True:
        await asyncio.sleep(ASK_SECONDS)
        with temporal_errors():
            await client.workflow_service.describe_namespace(question, retry=True, timeout=ANSWER_TIMEOUT)
