"""A session's updates as server-sent events, which a client resumes from `Last-Event-ID`."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Annotated, TypeVar

from anyio import CancelScope
from fastapi import Depends, Header, Query, Request
from fastapi.sse import ServerSentEvent

from sojourn.core.errors import SojournError
from sojourn.journal.journal import Draft
from sojourn.sessions.conversation import ChatItem, ChatUpdate
from sojourn.sessions.timeline import Item
from sojourn.sessions.updates import Update, until_unreachable
from sojourn.web.authentication import identity_of
from sojourn.web.errors import told
from sojourn.web.routing import MAX_POSITION

Followed = TypeVar("Followed", bound=Update | ChatUpdate)


async def _first_position(
    start: Annotated[int, Query(ge=0, le=MAX_POSITION)] = 0,
    last_event_id: Annotated[int | None, Header(ge=0, le=MAX_POSITION)] = None,
) -> int:
    return start if last_event_id is None else last_event_id + 1


FirstPosition = Annotated[int, Depends(_first_position)]


async def events(
    request: Request, followed: AsyncGenerator[Followed, None], shown: Callable[[Followed], object]
) -> AsyncGenerator[ServerSentEvent, None]:
    """Only an item has an id, as only an item is never replaced."""
    try:
        async with aclosing(_while_served(request, followed)) as updates:
            async for update in updates:
                if isinstance(update, Item | ChatItem):
                    yield ServerSentEvent(event="item", id=str(update.position), data=shown(update))
                else:
                    yield ServerSentEvent(event="draft" if isinstance(update, Draft) else "status", data=shown(update))
    except SojournError as problem:
        yield ServerSentEvent(event="problem", data={"detail": told(identity_of(request), problem)})


async def _while_served(request: Request, updates: AsyncGenerator[Followed, None]) -> AsyncGenerator[Followed, None]:
    """A stream may last for days. It ends when its server stops, to resume at another, and fails if Temporal goes."""
    service = request.app.state
    ends = [asyncio.ensure_future(end) for end in (service.stopping.wait(), until_unreachable(service.sessions.client))]
    coming = asyncio.ensure_future(anext(updates, None))
    try:
        while True:
            await asyncio.wait([*ends, coming], return_when=asyncio.FIRST_COMPLETED)
            if any(end.done() and end.result() for end in ends) or (update := coming.result()) is None:
                return
            coming = asyncio.ensure_future(anext(updates, None))
            yield update
    finally:
        for task in (*ends, coming):
            task.cancel()
        with CancelScope(shield=True):
            await asyncio.gather(*ends, coming, return_exceptions=True)
            await updates.aclose()
