"""An operator's forms that change an open session: to rewind it, to set its limits, and to replace its grants."""

from typing import Any

from fastapi import APIRouter, Request, Response

from sojourn.core.errors import Refused
from sojourn.core.operations import Authorize, Rewind, SetLimits
from sojourn.web.access import Session
from sojourn.web.addresses import session_path
from sojourn.web.errors import Invalid, status_of
from sojourn.web.forms import Form
from sojourn.web.pages import session_fields as fields
from sojourn.web.pages.rendering import PageRoute, render, see_other
from sojourn.web.routing import VisibleSession

LISTED_CHECKPOINTS = 20

router = APIRouter(route_class=PageRoute)


@router.get("/sessions/{session}/rewind")
async def offer_rewind(request: Request, session: VisibleSession) -> Response:
    session.require_operator()
    return await _rewind_page(request, session)


@router.post("/sessions/{session}/rewind")
async def rewind(request: Request, session: VisibleSession, form: Form) -> Response:
    session.require_operator()
    try:
        checkpoint = fields.read(form, "checkpoint", fields.step)
        await session.operate(Rewind, checkpoint=checkpoint, token=form.get("token"))
    except Refused as problem:
        return await _rewind_page(request, session, status_of(problem), **fields.refusal(problem, form))
    return see_other(f"{session_path(session.id)}#send")


async def _rewind_page(request: Request, session: Session, code: int = 200, **shown: Any) -> Response:
    checkpoints = (await session.checkpoints())[-LISTED_CHECKPOINTS:]
    return render(request, "rewind", code, status=session.published, checkpoints=checkpoints, **shown)


@router.get("/sessions/{session}/limits")
async def offer_limits(request: Request, session: VisibleSession) -> Response:
    session.require_operator()
    return render(request, "limits", status=await session.status())


@router.post("/sessions/{session}/limits")
async def set_limits(request: Request, session: VisibleSession, form: Form) -> Response:
    session.require_operator()
    try:
        if (limits := fields.limits(form)) is None:
            raise Invalid("Every field is empty; fill in the limits to change.")
        await session.operate(SetLimits, limits=limits, token=form.get("token"))
    except Refused as problem:
        return render(request, "limits", status_of(problem), status=session.published, **fields.refusal(problem, form))
    return see_other(f"{session_path(session.id)}#send")


@router.get("/sessions/{session}/authorize")
async def offer_authorize(request: Request, session: VisibleSession) -> Response:
    session.require_operator()
    return await _authorize_page(request, session)


@router.post("/sessions/{session}/authorize")
async def authorize(request: Request, session: VisibleSession, form: Form) -> Response:
    session.require_operator()
    try:
        if (grants := fields.grants(form)) is None:
            raise Invalid("grants: Name the tools that may run, or write none.")
        purpose = fields.text(form, "purpose")
        await session.operate(Authorize, grants=grants, purpose=purpose, token=form.get("token"), typed=True)
    except Refused as problem:
        return await _authorize_page(request, session, status_of(problem), **fields.refusal(problem, form))
    return see_other(f"{session_path(session.id)}#send")


async def _authorize_page(request: Request, session: Session, code: int = 200, **shown: Any) -> Response:
    boundary = await session.boundary(session.published)
    tools = list(boundary.rules.tools) if boundary else []
    granted = "\n".join(tools) if not boundary or boundary.grants is None else fields.as_typed(boundary.grants)
    heirs = [*boundary.rules.subagents, *boundary.rules.handoffs] if boundary else []
    shown |= {"tools": tools, "granted": granted, "heirs": heirs}
    return render(request, "authorize", code, status=session.published, **shown)
