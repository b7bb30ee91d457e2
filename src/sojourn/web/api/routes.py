"""The routes under /api. Each docstring is that route's description in the OpenAPI document."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import cache
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Body, Path, Query, Request, Response
from fastapi.openapi.utils import get_openapi
from fastapi.sse import EventSourceResponse, ServerSentEvent

from sojourn.agent.files import File
from sojourn.core.operations import OPERATIONS, Decision, Operation, SendMessage, Stop
from sojourn.core.status import Pending, SessionState, Status
from sojourn.core.wire import Json
from sojourn.journal.checkpoints import Checkpoint
from sojourn.journal.pools import Balance
from sojourn.journal.survey import Survey
from sojourn.sessions.conversation import ChatStatus
from sojourn.sessions.family import Subagents
from sojourn.sessions.files import StoredFile
from sojourn.sessions.requests import RequestRecord
from sojourn.usage import report
from sojourn.usage.report import Usage
from sojourn.web import streaming
from sojourn.web.addresses import address, api_path, from_segment
from sojourn.web.api import uploads
from sojourn.web.api.bodies import Created, NewFork, NewSession, Page, Problem, Receipt, Transcript, body_of
from sojourn.web.api.downloads import Download, download, picture_or_download
from sojourn.web.api.uploads import JsonRoute, Uploaded, UploadRoute
from sojourn.web.chats import Chat
from sojourn.web.errors import Forbidden, checking_input
from sojourn.web.forms import MAX_UPLOAD_BYTES
from sojourn.web.routing import (
    MAX_POSITION,
    AccessOrChats,
    CurrentAccess,
    DecidingAccess,
    DecidingSession,
    SessionOrChat,
    VisibleSession,
)

Size = Annotated[int, Query(ge=1, le=500)]
Position = Annotated[int, Path(ge=0, le=MAX_POSITION)]
Filter = Annotated[str | None, Query(max_length=255)]
After = Annotated[str | None, Query(max_length=4_000, description="The `next` of the page before.")]
At = Annotated[int | None, Query(ge=0, description="A checkpoint. By default, the files are as they are now.")]
Date = Annotated[str | None, Query(max_length=100, description="A date such as 2026-01-31, or an age such as 7d.")]

_UPLOADING: Json = {"route_class_override": UploadRoute, "max_body_size": MAX_UPLOAD_BYTES}

router = APIRouter(
    prefix="/api",
    route_class=JsonRoute,
    generate_unique_id_function=lambda route: route.name,
    responses={
        "4XX": {"model": Problem, "description": "Refused; `detail` gives the cause and the remedy."},
        503: {"model": Problem, "description": "Temporal or the store cannot be reached. Repeat it with its `token`."},
    },
)


@router.get("/openapi.json", include_in_schema=False)
async def openapi() -> Json:
    return _document() | ({"servers": [{"url": root}]} if (root := address("")) else {})


@router.get("/inbox")
async def inbox(access: DecidingAccess, owner: Filter = None, size: Size = 100, after: After = None) -> Page[Pending]:
    """Open requests with their whole arguments and facts: those that you may decide, and the most urgent, first."""
    page = await access.inbox(owner=owner, size=size, after=after)
    return Page(items=page.items, next=page.next)


@router.get("/sessions")
async def list_sessions(
    access: AccessOrChats,
    agent: Filter = None,
    owner: Filter = None,
    state: SessionState | None = None,
    root: Filter = None,
    stop_reason: Annotated[str | None, Query(max_length=255, description="One, or several between commas.")] = None,
    since: Date = None,
    id: Annotated[str | None, Query(max_length=255, description="The start of an id.")] = None,
    size: Size = 100,
    after: After = None,
) -> Page[Status | ChatStatus]:
    """Open sessions first and then the newest, with previews of long values. The list may lag by a moment."""
    page = await access.page(
        agent=agent,
        owner=owner,
        state=state,
        root=root,
        stop_reason=stop_reason,
        since=since,
        id=id,
        size=size,
        after=after,
    )
    return Page(items=page.items, next=page.next)


@router.get("/usage", response_model_exclude_unset=True)
async def usage(
    access: CurrentAccess,
    by: Annotated[
        str, Query(max_length=255, description="owner, agent, model or day, or several between commas.")
    ] = "owner",
    since: Date = None,
    until: Date = None,
    owner: Filter = None,
    agent: Filter = None,
) -> list[Usage]:
    """What sessions spent, open and erased ones too. `since` and `until` are days in UTC, and both are included."""
    with checking_input():
        grouped_by = report.groupings(by)
    return report.rows(await access.usage(since, until, owner, agent), grouped_by)


@router.get("/quotas")
async def quotas(access: CurrentAccess, owner: Filter = None, agent: Filter = None) -> list[Balance]:
    """What is left just now of each quota that a session has drawn on."""
    return await access.quotas(owner, agent)


async def start(access: AccessOrChats, body: NewSession, files: Uploaded) -> Created:
    """Start a session. Give an `id` to make a repeat harmless: it is refused with 409."""
    given = {name: value for name, value in body if value is not None and value is not False}
    return _created(await access.start(files=files, **given))


router.add_api_route("/sessions", start, methods=["POST"], status_code=201, **_UPLOADING)


@router.get("/sessions/{session}")
async def status(session: SessionOrChat) -> Status | ChatStatus:
    """Where the session stands, with its whole reply and open requests."""
    return await session.status()


@router.get("/sessions/{session}/requests/{id}")
async def request_record(session: DecidingSession, id: str) -> RequestRecord:
    """One request, open or not, with its decision and what came of that."""
    return await session.request(from_segment(id))


@router.get("/sessions/{session}/subagents")
async def subagents(session: VisibleSession, closed: Annotated[int, Query(ge=0, le=500)] = 20) -> Subagents:
    """All that are open, with the requests that hold them up however far down, and the latest that have closed."""
    return await session.subagents(closed)


@router.get("/sessions/{session}/transcript")
async def transcript(
    session: SessionOrChat,
    size: Size = 100,
    after: Annotated[int, Query(ge=-1, le=MAX_POSITION)] = -1,
    step: Annotated[int | None, Query(description="Begin at this step, unless `after` is given.")] = None,
    compaction: Annotated[int | None, Query(description="Begin at this compaction, unless `after` is given.")] = None,
) -> Transcript:
    """The items in the `size` journal entries after that position. Scratch and sensitive results have no text."""
    if after < 0 and (step, compaction) != (None, None):
        if isinstance(session, Chat):
            raise Forbidden("A user's transcript has no steps or compactions; page through it with `after`.")
        with checking_input():
            after = await session.position_of(step=step, compaction=compaction) - 1
    page = await session.timeline_page(after + 1, size)
    return Transcript(items=page.items, next=None if page.next is None else str(page.next - 1), ahead=page.ahead)


@router.get("/sessions/{session}/transcript/{position}/text", response_class=Response)
async def whole_text(session: VisibleSession, position: Position) -> Response:
    """The whole of an item's text, as a download."""
    return picture_or_download(File(await session.whole_text(position), "text/plain", name=f"entry-{position}.txt"))


@router.get("/sessions/{session}/transcript/{position}/attachments/{number}", response_class=Response)
async def attachment(session: SessionOrChat, position: Position, number: int) -> Response:
    """One of an item's files, counting from 1. An image has its own media type, and any other file is a download."""
    return picture_or_download(await session.attachment(position, number))


@router.get("/sessions/{session}/events", response_class=EventSourceResponse)
async def events(
    request: Request, session: SessionOrChat, start: streaming.FirstPosition
) -> AsyncIterator[ServerSentEvent]:
    """Follow the session until it closes, as `item`, `status` and `draft` events.

    A draft is the text so far of the reply at its position. The next draft, or the item at that position, replaces it.
    """
    async with aclosing(streaming.events(request, session.follow(start), lambda update: update)) as events:
        async for event in events:
            yield event


@router.get("/sessions/{session}/checkpoints")
async def checkpoints(session: VisibleSession) -> list[Checkpoint]:
    """Every place that the session can fork from or rewind to."""
    return await session.checkpoints()


@router.get("/sessions/{session}/boundary")
async def boundary(session: VisibleSession) -> Survey:
    """What the session may remember and do."""
    return await session.survey()


@router.get("/sessions/{session}/files", response_model_exclude_none=True)
async def list_files(session: VisibleSession, at: At = None) -> list[StoredFile]:
    """Every file and symbolic link in the session's workspace."""
    return await session.files(at)


@router.get(
    "/sessions/{session}/files/{path:sojourn_path}",
    response_class=Response,
    responses={200: {"content": {Download.media_type: {"schema": {"type": "string", "format": "binary"}}}}},
)
async def download_file(session: VisibleSession, path: str, at: At = None) -> Download:
    """One file's bytes, as a download. Each name in its path is written as a session's id is."""
    path = from_segment(path)
    return download(path, await session.open_file(path, at))


@router.post("/sessions/{session}/fork", status_code=201)
async def fork(session: VisibleSession, body: NewFork | None = None) -> Created:
    """Start an independent session from a checkpoint."""
    options = dict(body or NewFork())
    return _created(await session.fork(at=options.pop("checkpoint"), **options))


def _add_operation(kind: type[Operation]) -> None:
    model = body_of(kind)
    is_required = any(field.is_required() for field in model.model_fields.values())

    async def operate(session: Any, files: Uploaded, body: Any = Body(... if is_required else None)) -> Receipt:  # noqa: B008
        return Receipt(carried_out=await session.operate(kind, files=files, **dict(body or ())))

    whose = (
        DecidingSession
        if issubclass(kind, Decision)
        else SessionOrChat
        if kind in (SendMessage, Stop)
        else VisibleSession
    )
    operate.__annotations__ |= {"session": whose, "body": model}
    description = (kind.__doc__ or "").partition(": {")[0] + "."
    options = _UPLOADING if kind is SendMessage else {}
    path = f"/sessions/{{session}}/{kind.name}"
    router.add_api_route(path, operate, methods=["POST"], name=kind.name, description=description, **options)


for _kind in OPERATIONS:
    _add_operation(_kind)


def _created(session: str) -> Created:
    return Created(id=session, url=api_path(session))


@cache
def _document() -> Json:
    document = get_openapi(title="Sojourn", version=version("sojourn"), routes=router.routes)
    uploads.describe(document, [route.path for route in router.routes if isinstance(route, UploadRoute)])
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return document | {"security": [{"token": []}]}
