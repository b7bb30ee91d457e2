"""Turning templates into responses, and reading the forms that come back."""

import secrets
from typing import Any, Literal

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from sojourn.agent.uploads import MAX_FILES, MAX_FILES_BYTES
from sojourn.core import approvers
from sojourn.core.text import clean
from sojourn.web import addresses
from sojourn.web.authentication import COOKIE, identity_of
from sojourn.web.forms import FormValues
from sojourn.web.pages.filters import FILTERS
from sojourn.web.pages.markdown import markdown
from sojourn.web.pages.unsent import Unsent, sent_with
from sojourn.web.routing import GuardedRoute, authenticator

Notice = Literal["held", "compacting"]

_NOTICE_COOKIE = "sojourn_notice"
_NOTICES = {
    "held": "Saved. No worker answered, so it takes effect when one is running.",
    "compacting": "The window will be compacted before the session's next step.",
}

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("sojourn.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters.update(FILTERS, markdown=markdown)
templates.globals.update(
    address=addresses.address,
    api_path=addresses.api_path,
    session_path=addresses.session_path,
    chat_path=addresses.chat_path,
    file_path=addresses.file_path,
    request_path=addresses.request_path,
    with_query=addresses.with_query,
    new_token=lambda: secrets.token_hex(12),
    objection=approvers.objection,
    MAX_FILES=MAX_FILES,
    MAX_FILES_BYTES=MAX_FILES_BYTES,
)


def render(request: Request, template: str, code: int = 200, /, **context: Any) -> Response:
    notice = _NOTICES.get(request.cookies.get(_NOTICE_COOKIE, ""))
    common: dict[str, Any] = {
        "identity": identity_of(request),
        "signs_out": COOKIE in request.cookies,
        "notice": notice,
        "problem": None,
        "submitted": {},
        "unsent": None,
    }
    response = HTMLResponse(clean(templates.get_template(f"{template}.html").render(common | context)), code)
    if notice:
        response.delete_cookie(_NOTICE_COOKIE, path=addresses.cookie_path())
    return response


def see_other(path: str, notice: Notice | None = None) -> Response:
    """`path` is from `addresses`. The notice travels in a cookie, so that no link can make a page claim anything."""
    response = RedirectResponse(path, 303)
    if notice:
        response.set_cookie(_NOTICE_COOKIE, notice, max_age=30, path=addresses.cookie_path(), httponly=True)
    return response


def token_of(form: FormValues) -> str | None:
    """From `token_field`. A page that an earlier release served has an `id` in its place."""
    return form.get("token", "").strip() or form.get("id", "").strip() or None


def sign_in_page(request: Request, then: str, problem: str | None = None, unsent: Unsent | None = None) -> Response:
    takes_tokens = bool(authenticator(request).tokens)
    remedy = "" if takes_tokens and not authenticator(request).dev_token else authenticator(request).remedy
    shown = {"remedy": remedy, "then": then, "takes_tokens": takes_tokens, "problem": problem, "unsent": unsent}
    return render(request, "sign_in", 401, **shown)


class PageRoute(GuardedRoute):
    async def refusal(self, request: Request, status: int, detail: str) -> Response:
        parts = (request.scope.get("raw_path"), request.scope["query_string"])
        here = b"?".join(filter(None, parts)).decode(errors="replace")
        # A 403 with no identity is for another site's form, whose text is not the person's own.
        is_kept = status in (401, 404, 410, 503) or (status == 403 and identity_of(request))
        unsent = await sent_with(request, here) if is_kept else None
        if status == 401:
            then = here if unsent or request.method == "GET" else addresses.address("/")
            return sign_in_page(request, then, unsent=unsent)
        if unsent and status == 503:
            return render(request, "unsent", status, title="Try again shortly", detail=detail, unsent=unsent)
        return render(request, "refusal", status, code=status, detail=detail, unsent=unsent)


class OpenRoute(PageRoute):
    """For what a person needs in order to sign in."""

    needs_identity = False
