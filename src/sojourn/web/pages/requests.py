"""The inbox, and a page for each request, before and after it is decided."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse

from sojourn.core import operations
from sojourn.core.errors import Refused, SojournError
from sojourn.core.status import Pending
from sojourn.core.text import clean
from sojourn.sessions.requests import RequestRecord
from sojourn.web.access import Session
from sojourn.web.addresses import from_segment, request_path
from sojourn.web.chats import Chats
from sojourn.web.errors import Invalid, status_of
from sojourn.web.forms import NO_ACTION, Form, FormValues
from sojourn.web.pages import argument_fields, chat, session_fields
from sojourn.web.pages.argument_fields import Field
from sojourn.web.pages.rendering import PageRoute, render, see_other, templates
from sojourn.web.routing import AnyAccess, DecidingSession

REQUESTS_PER_PAGE = 50
LONGEST_REFRESH_SECONDS = 30

router = APIRouter(route_class=PageRoute)


async def _request_id(id: str) -> str:
    return from_segment(id)


RequestId = Annotated[str, Depends(_request_id)]


@router.get("/")
async def inbox(request: Request, access: AnyAccess, after: str | None = None) -> Response:
    if isinstance(access, Chats):
        return await chat.home(request, access, after)
    page = await access.inbox(size=REQUESTS_PER_PAGE, after=after)
    undecided = [pending for pending in page.items if not pending.decision]
    groups = {
        "mine": [pending for pending in undecided if access.identity.decides(pending)],
        "others": [pending for pending in undecided if not access.identity.decides(pending)],
        "held": [pending for pending in page.items if pending.decision],
    }
    return render(request, "inbox", after=after, next=page.next, **groups)


@router.get("/sessions/{session}/requests/{id}")
async def show(request: Request, session: DecidingSession, request_id: RequestId) -> Response:
    return await _page(request, session, request_id)


@router.get("/sessions/{session}/requests/{id}/standing")
async def standing(session: DecidingSession, request_id: RequestId, editing: bool = False) -> Response:
    """For a page that stays open."""
    shown = {"record": await session.request(request_id), "identity": session.identity, "editing": editing}
    return HTMLResponse(clean(templates.get_template("parts/standing.html").render(shown)))


@router.post("/sessions/{session}/requests/{id}")
async def decide(request: Request, session: DecidingSession, request_id: RequestId, form: Form) -> Response:
    """A request is decided once, so its id serves as the token."""
    if form.get("action") == "show":
        return await _page(request, session, request_id, submitted=form)
    try:
        kind, fields = _decision(await session.request_to_decide(request_id), form)
        carried_out = await session.operate(kind, token=request_id, **fields)
    except Refused as problem:
        return await _page(request, session, request_id, problem, form)
    return see_other(request_path(session.id, request_id), None if carried_out else "held")


@router.get("/sessions/{session}/requests/{id}/edit")
async def edit(request: Request, session: DecidingSession, request_id: RequestId) -> Response:
    return await _edit_page(request, session, request_id, {})


@router.post("/sessions/{session}/requests/{id}/edit")
async def approve_edited(request: Request, session: DecidingSession, request_id: RequestId, form: Form) -> Response:
    if form.get("action") == "show":
        return await _edit_page(request, session, request_id, form)
    try:
        fields = await _fields(session, pending := await session.request_to_decide(request_id), form)
        if wrong := [field.name for field in fields if field.problem]:
            raise Invalid(f"Correct {', '.join(wrong)} below.")
        edited = argument_fields.arguments_of(fields)
        if operations.changes_nothing(edited, pending):  # The button has said that the others will be asked again.
            raise Invalid("Nothing was changed. Change a value, or press Cancel to decide on the call as it is.")
        carried_out = await session.operate(
            operations.Approve,
            token=request_id,
            id=request_id,
            arguments=edited,
            note=session_fields.text(form, "note"),
        )
    except Refused as problem:
        return await _edit_page(request, session, request_id, form, problem)
    return see_other(request_path(session.id, request_id), None if carried_out else "held")


async def _page(
    request: Request,
    session: Session,
    request_id: str,
    problem: SojournError | None = None,
    submitted: FormValues | None = None,
    fields: Sequence[Field] = (),
) -> Response:
    record = await session.request(request_id)
    code, context = status_of(problem) if problem else 200, {"problem": problem, "submitted": submitted or {}}
    if record.is_open:
        return render(request, "request", code, pending=record.request, **context)
    response = render(request, "decided", code, record=record, fields=fields, **context)
    if record.may_change and session.published.state != "closed" and request.method == "GET":
        response.headers["Refresh"] = str(_seconds_to_refresh(record))
    return response


def _seconds_to_refresh(record: RequestRecord) -> int:
    """Most outcomes follow at once. The longer one has taken, the longer it is likely to."""
    decision = record.decision or record.request.decision
    waited = (datetime.now(UTC) - decision.at).total_seconds() if decision else 0
    return round(min(max(waited / 2, 1), LONGEST_REFRESH_SECONDS))


async def _edit_page(
    request: Request, session: Session, request_id: str, form: FormValues, problem: SojournError | None = None
) -> Response:
    record = await session.request(request_id)
    if not (record.is_open or form):
        return see_other(request_path(session.id, request_id))
    fields = await _fields(session, await session.request_to_decide(request_id), form)
    if not record.is_open:
        return await _page(request, session, request_id, problem, form, [f for f in fields if f.key in form])
    fields = argument_fields.blamed(fields, str(problem)) if isinstance(problem, Invalid) else fields
    code = status_of(problem) if problem else 200
    return render(request, "edit", code, pending=record.request, fields=fields, problem=problem, submitted=form)


async def _fields(session: Session, pending: Pending, form: FormValues) -> list[Field]:
    if pending.kind != "tool" or pending.whole:
        raise Refused("Only a tool call that is shown in full can be edited; approve or deny this request as it is.")
    return argument_fields.fields_of(pending.arguments or {}, form, await session.tool_schema(pending.tool))


def _decision(pending: Pending, form: FormValues) -> tuple[type[operations.Operation], dict[str, Any]]:
    about = {"id": pending.id, "note": session_fields.text(form, "note")}
    match form.get("action"):
        case "approve":
            return operations.Approve, about
        case "deny":
            return operations.Deny, about
        case "answer":
            return operations.Answer, {"id": pending.id, "text": form.get("note", "")}
        case "happened" | "retry" as outcome:
            return operations.Resolve, about | {"outcome": outcome}
        case "raise" if pending.kind == "limit" and pending.arguments:
            limit = pending.arguments["limit"]
            total = session_fields.limit(limit, form.get("total", ""))
            return operations.SetLimits, {"id": pending.id, "limits": {limit: total}}
    raise Invalid(NO_ACTION)
