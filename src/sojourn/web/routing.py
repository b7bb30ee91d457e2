"""The kind of route that the API and the pages are made of: it asks who is there before it reads anything else."""

import re
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, ClassVar
from urllib.parse import quote, unquote_to_bytes

from fastapi import Depends, Path, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from sojourn.core.errors import SojournError
from sojourn.core.text import clean, line
from sojourn.web.access import Access, Session
from sojourn.web.addresses import from_segment, under
from sojourn.web.approvers import ApproverAccess
from sojourn.web.authentication import Authenticator, identity_of
from sojourn.web.chats import Chat, Chats
from sojourn.web.errors import Forbidden, status_of, told
from sojourn.web.identity import Role

MAX_POSITION = 10**9 - 1

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_CONFINED = {
    None: 'has no chats; they are for an identity with the role "user"',
    "approver": "is an approver, who sees and decides only their own requests; ask an operator for anything else",
    "user": "is a user, who only starts, reads, answers and stops their own chats; ask an operator for anything else",
}


class GuardedRoute(APIRoute):
    needs_identity: ClassVar[bool] = True

    async def refusal(self, request: Request, status: int, detail: str) -> Response:
        return JSONResponse({"detail": detail}, status)

    async def prepared(self, request: Request) -> Request:
        """The request as the route is to read it, once its sender is known."""
        return request

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                await self._authenticate(request)
                response = await handle(await self.prepared(request))
            except (SojournError, RequestValidationError, HTTPException) as problem:
                status, detail = _explained(request, problem)
                response = await self.refusal(request, status, clean(detail))
            except ClientDisconnect:
                response = JSONResponse({"detail": "The sender hung up before the end of the body."}, 400)
            if response.status_code == 401:
                response.headers["WWW-Authenticate"] = "Bearer"
            return secured(response)

        return guarded

    async def _authenticate(self, request: Request) -> None:
        authenticator(request).check_origin(request)
        if self.needs_identity:
            await authenticator(request).authenticate(request)


def secured(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def authenticator(request: Request) -> Authenticator:
    found: Authenticator = request.app.state.authenticator
    return found


def _for(*roles: Role | None) -> Any:
    """A dependency that admits only those roles, and gives what the identity may do."""

    async def access(request: Request) -> Access | Chats:
        identity = identity_of(request)
        assert identity is not None
        if identity.role not in roles:
            raise Forbidden(f"{identity.name} {_CONFINED[identity.role]}.")
        kinds = {None: Access, "approver": ApproverAccess}
        return kinds.get(identity.role, Chats)(request.app.state.sessions, request.app.state.app, identity)

    return Depends(access)


def _session_for(*roles: Role | None) -> Any:
    async def found(
        access: Annotated[Access | Chats, _for(*roles)],
        session: Annotated[str, Path(description="Its id. Write ~ as ~7E, and a leading dot as ~2E.")],
    ) -> Session | Chat:
        return await access.session(from_segment(session))

    return Depends(found)


# A route reaches sessions only through one of these, so it is closed to each role that its choice does not name.
CurrentAccess = Annotated[Access, _for(None)]
VisibleSession = Annotated[Session, _session_for(None)]
DecidingAccess = Annotated[Access, _for(None, "approver")]
DecidingSession = Annotated[Session, _session_for(None, "approver")]
AccessOrChats = Annotated[Access | Chats, _for(None, "user")]
SessionOrChat = Annotated[Session | Chat, _session_for(None, "user")]
OwnChats = Annotated[Chats, _for("user")]
OwnChat = Annotated[Chat, _session_for("user")]
AnyAccess = Annotated[Access | Chats, _for(None, "approver", "user")]


class Addressing:
    """Makes addresses under the path at which the service is mounted, and keeps `%2F` from splitting an id in two."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        kept, count = re.subn(b"%2[Ff]", b"~2F", scope.get("raw_path") or b"")
        if count and b"/sessions/" in kept:
            scope = {**scope, "path": unquote_to_bytes(kept).decode(errors="replace")}
        if (b"x-forwarded-proto", b"https") in scope.get("headers", ()):  # Or a redirect would lead out of TLS.
            scope = {**scope, "scheme": "https"}
        with under(quote(scope.get("root_path", ""))):
            await self._app(scope, receive, send)


def _explained(request: Request, problem: SojournError | RequestValidationError | HTTPException) -> tuple[int, str]:
    if isinstance(problem, SojournError):
        return status_of(problem), told(identity_of(request), problem)
    if isinstance(problem, HTTPException):
        return problem.status_code, problem.detail
    findings = [f"{'.'.join(map(str, found['loc'][1:])) or 'body'}: {_what(found)}" for found in problem.errors()[:10]]
    return 422, line(clean("; ".join(findings)), 1_500)


def _what(finding: dict[str, Any]) -> str:
    if finding["type"] == "extra_forbidden":
        return "unknown field"
    if isinstance(finding.get("input"), bytes) or finding["type"] == "json_invalid":
        return "send one JSON object, with Content-Type: application/json"
    return str(finding["msg"]).removeprefix("Value error, ")
