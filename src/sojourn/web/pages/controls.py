"""An operator's controls on a session's page."""

from typing import Any

from fastapi import APIRouter, Request, Response

from sojourn.core import operations
from sojourn.core.errors import Refused
from sojourn.web.addresses import session_path
from sojourn.web.errors import Invalid, status_of
from sojourn.web.forms import NO_ACTION, Files, Form, FormValues
from sojourn.web.pages.rendering import PageRoute, render, see_other, token_of
from sojourn.web.pages.session_fields import refusal, text
from sojourn.web.pages.sessions import page_context
from sojourn.web.routing import CurrentAccess, VisibleSession

_BUTTONS = {kind.name: kind for kind in (operations.Pause, operations.Resume, operations.Compact)}

router = APIRouter(route_class=PageRoute)


@router.post("/sessions/{session}")
async def operate(
    request: Request, access: CurrentAccess, session: VisibleSession, form: Form, files: Files
) -> Response:
    session.require_operator()
    try:
        kind, fields = _operation(form)
        carried_out = await session.operate(kind, files=files, token=token_of(form), **fields)
    except Refused as problem:
        shown = await page_context(request, access, session)
        return render(request, "session", status_of(problem), **refusal(problem, form, files), **shown)
    # The page itself shows all else, and what waits for a worker for only as long as it does.
    return see_other(session_path(session.id), "compacting" if carried_out and kind is operations.Compact else None)


def _operation(form: FormValues) -> tuple[type[operations.Operation], dict[str, Any]]:
    match form.get("action"):
        case "message":
            return operations.SendMessage, {"text": form.get("text", "")}
        case "stop":
            return operations.Stop, {"note": text(form, "note")}
        case str(action) if action in _BUTTONS:
            return _BUTTONS[action], {}
    raise Invalid(NO_ACTION)
