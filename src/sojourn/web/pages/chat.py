"""A user's pages: their chats, and one of them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from sojourn.core.errors import Refused
from sojourn.core.operations import SendMessage, Stop
from sojourn.sessions.conversation import ChatItem, ChatPage, ChatStatus, ChatUpdate
from sojourn.web import streaming
from sojourn.web.addresses import chat_path
from sojourn.web.chats import Chat, Chats
from sojourn.web.errors import Forbidden, Invalid, status_of
from sojourn.web.forms import NO_ACTION, Files, Form
from sojourn.web.pages.filters import with_files
from sojourn.web.pages.markdown import markdown
from sojourn.web.pages.rendering import PageRoute, render, see_other, templates
from sojourn.web.routing import MAX_POSITION, OwnChat, OwnChats

LISTED_RUNS = 100
ENTRIES_PER_PAGE = 200

router = APIRouter(route_class=PageRoute)


async def home(request: Request, chats: Chats, after: str | None = None, code: int = 200, **shown: Any) -> Response:
    """What `/` shows a user."""
    page = await chats.page(size=LISTED_RUNS, after=after)
    firsts = await asyncio.gather(*(chats.first_message(status.id) for status in page.items))
    listed = [(status, _title(first) or status.agent) for status, first in zip(page.items, firsts, strict=True)]
    return render(request, "chats", code, agents=chats.agents, listed=listed, after=after, next=page.next, **shown)


def _title(message: str) -> str | None:
    """Its own words, or the name of its first text file."""
    return next((name or text for name, text in with_files(message)), None)


@router.post("/chat")
async def start(request: Request, chats: OwnChats, form: Form, files: Files) -> Response:
    try:
        started = await chats.start(
            form.get("agent", ""), form.get("text", "").strip(), files=files, token=form.get("token")
        )
    except (Refused, Forbidden) as problem:
        return await home(request, chats, None, status_of(problem), problem=problem, submitted=form, had_files=files)
    return see_other(chat_path(started))


@router.get("/chat/{session}")
async def show(
    request: Request, chat: OwnChat, start: Annotated[int | None, Query(ge=0, le=MAX_POSITION)] = None
) -> Response:
    return await _page(request, chat, start)


@router.post("/chat/{session}")
async def operate(request: Request, chat: OwnChat, form: Form, files: Files) -> Response:
    try:
        match form.get("action"):
            case "message":
                text = form.get("text", "").strip()
                carried_out = await chat.operate(SendMessage, text=text, files=files, token=form.get("token"))
            case "stop":
                carried_out = await chat.operate(Stop, token=form.get("token"))
            case _:
                raise Invalid(NO_ACTION)
    except (Refused, Forbidden) as problem:
        return await _page(request, chat, None, status_of(problem), problem=problem, submitted=form, had_files=files)
    return see_other(f"{chat_path(chat.id)}#send", None if carried_out else "held")


@router.get("/chat/{session}/live", response_class=EventSourceResponse)
async def live(request: Request, chat: OwnChat, start: streaming.FirstPosition) -> AsyncIterator[ServerSentEvent]:
    def shown(update: ChatUpdate) -> object:
        if isinstance(update, ChatItem):
            template = templates.get_template("parts/said.html")
            return template.render(item=update, status=chat.published, identity=chat.identity)
        return update.state if isinstance(update, ChatStatus) else update.text and markdown(update.text)

    async with aclosing(streaming.events(request, chat.follow(start), shown)) as events:
        async for event in events:
            yield event


async def _page(request: Request, chat: Chat, start: int | None, code: int = 200, **shown: Any) -> Response:
    """With no `start`, the latest part."""
    held, is_erased = await asyncio.gather(chat.held(), chat.is_erased())
    place = {"page": ChatPage([], None, []), "first": 0, "earlier": None} if is_erased else await _place(chat, start)
    state = {"status": chat.published, "takes_messages": chat.takes_messages and held != "stop", "held": held}
    return render(request, "chat", code, **state, **place, **shown)


async def _place(chat: Chat, start: int | None) -> dict[str, Any]:
    extent = await chat.extent()
    first = max(extent.start, extent.stop - ENTRIES_PER_PAGE if start is None else start)
    page = await chat.timeline_page(first, ENTRIES_PER_PAGE * (2 if start is None else 1))
    earlier = max(extent.start, first - ENTRIES_PER_PAGE) if first > extent.start else None
    return {"page": page, "first": first, "earlier": earlier}
