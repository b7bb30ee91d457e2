"""An operator's forms that begin a session: from nothing, or as a fork.

Each holds the new id from the first, so that no way of sending it twice can run two sessions.
"""

from fastapi import APIRouter, Request, Response

from sojourn.core.errors import NotFound, Refused
from sojourn.sessions.starts import new_id
from sojourn.web.addresses import session_path
from sojourn.web.errors import Forbidden, status_of
from sojourn.web.forms import Files, Form
from sojourn.web.pages import session_fields as fields
from sojourn.web.pages.rendering import PageRoute, render, see_other
from sojourn.web.routing import CurrentAccess, VisibleSession

router = APIRouter(route_class=PageRoute)


@router.get("/start")
async def offer_start(request: Request, access: CurrentAccess, agent: str = "") -> Response:
    access.require_operator()
    submitted = {"agent": agent, "id": new_id("session")}
    return render(request, "start", agents=sorted(access.agents), submitted=submitted)


@router.post("/start")
async def start(request: Request, access: CurrentAccess, form: Form, files: Files) -> Response:
    access.require_operator()
    try:
        started = await access.start(
            form.get("agent", ""),
            form.get("message", "").strip(),
            files=files,
            typed=True,
            facts=fields.facts(form),
            grants=fields.grants(form),
            limits=fields.limits(form),
            keep_open=fields.keep_open(form),
            **{name: fields.text(form, name) for name in ("id", "owner", "purpose", "goal", "token")},
        )
    except (Refused, Forbidden) as problem:
        shown = fields.refusal(problem, form, files)
        return render(request, "start", status_of(problem), agents=sorted(access.agents), **shown)
    return see_other(session_path(started))


@router.get("/sessions/{session}/fork")
async def offer_fork(request: Request, session: VisibleSession, at: str = "", before: str = "") -> Response:
    session.require_operator()
    submitted = {"at": at, "before": before, "id": new_id(session.published.agent)}
    return render(request, "fork", status=session.published, submitted=submitted)


@router.post("/sessions/{session}/fork")
async def fork(request: Request, session: VisibleSession, form: Form, files: Files) -> Response:
    session.require_operator()
    try:
        forked = await session.fork(
            at=fields.read(form, "at", fields.step),
            before=fields.read(form, "before", fields.step),
            message=form.get("message", "").strip(),
            files=files,
            clean="clean" in form,
            limits=fields.limits(form),
            keep_open=fields.keep_open(form),
            **{name: fields.text(form, name) for name in ("id", "token")},
        )
    except (Refused, NotFound) as problem:
        shown = fields.refusal(problem, form, files)
        return render(request, "fork", status_of(problem), status=session.published, **shown)
    return see_other(session_path(forked))
