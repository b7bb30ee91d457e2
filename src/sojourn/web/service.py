"""The HTTP service: its routes, and running it on uvicorn."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from fastapi import FastAPI
from starlette.types import Scope

from sojourn.agent.app import App
from sojourn.agent.files import MB
from sojourn.agent.tools import BaseTool
from sojourn.core.errors import AppError, SojournError
from sojourn.core.text import CALLBACK_SECRET
from sojourn.runtime import settings
from sojourn.sessions.client import Sessions
from sojourn.triggers import callbacks, webhooks
from sojourn.web import tokens
from sojourn.web.addresses import with_query
from sojourn.web.api import routes
from sojourn.web.api.uploads import MAX_JSON_BYTES
from sojourn.web.authentication import Authenticator, Identify
from sojourn.web.forms import MAX_UPLOAD_BYTES
from sojourn.web.health import Health
from sojourn.web.identity import Developer
from sojourn.web.pages import assets, chat, controls, files, requests, sign_in, starts, steering, unknown, usage
from sojourn.web.pages import sessions as session_pages
from sojourn.web.pages.unsent import MAX_SIGNED_OUT_BYTES
from sojourn.web.routing import Addressing
from sojourn.web.server import bind, serving

MAX_FORM_BYTES = 4 * MB
MAX_ANONYMOUS_BYTES = 4 * MAX_SIGNED_OUT_BYTES
"""The sign-in form may carry another, which can grow threefold as it is encoded."""
GRACE_SECONDS = 10
"""How long requests that are under way get to finish, once the service is told to stop."""
KEEP_ALIVE_SECONDS = 620
"""Longer than a load balancer keeps an idle connection, or it may send a request down one that is closing."""

_ANOTHER_ADDRESS = "choose another --port or --host"


def create_service(
    app: App, sessions: Sessions, *, ui_url: str | None = None, dev: bool = False, identify: Identify | None = None
) -> FastAPI:
    """`ui_url` is where people reach the Temporal UI.

    With `dev`, `state.sign_in_path` signs this machine's user in as an operator.
    """
    service = FastAPI(
        title="Sojourn", docs_url=None, redoc_url=None, openapi_url=None, telemetry={"exclude": _has_secret_url}
    )
    service.include_router(webhooks.routes(app, sessions))
    service.include_router(callbacks.routes(app, sessions))
    dev_token = secrets.token_urlsafe(24) if dev else None
    service.state.app, service.state.sessions = app, sessions
    service.state.authenticator = _authenticator(identify or getattr(app.module, "identify", None), dev_token)
    service.state.sign_in_path = dev_token and with_query("/sign-in", token=dev_token)
    service.state.ui_url = settings.temporal_ui() or ui_url
    service.state.stopping = asyncio.Event()

    service.add_middleware(Addressing)
    service.include_router(routes.router, max_body_size=MAX_JSON_BYTES)
    for pages in (requests, files, session_pages, steering, usage):
        service.include_router(pages.router, max_body_size=MAX_FORM_BYTES)
    for pages in (starts, controls, chat):
        service.include_router(pages.router, max_body_size=MAX_UPLOAD_BYTES)
    for pages in (sign_in, assets):
        service.include_router(pages.router, max_body_size=MAX_ANONYMOUS_BYTES)
    for status in unknown.STATUSES:
        service.add_exception_handler(status, unknown.answer)
    return service


def _has_secret_url(scope: Scope) -> bool:
    """FastAPI's spans hold the path and the query."""
    return bool(CALLBACK_SECRET.search(scope["path"])) or scope["path"].endswith("/sign-in")


def _authenticator(identify: object, dev_token: str | None) -> Authenticator:
    identities = tokens.configured()
    if dev_token:
        identities[dev_token] = Developer(settings.os_user(), operator=True)
    if isinstance(identify, BaseTool):
        identify = None  # A tool that happens to have the name.
    if identify is not None and not callable(identify):
        raise AppError("The app's `identify` must be a function from a request to an Identity or None.")
    return Authenticator(tokens.Tokens(identities), identify, dev_token)


@asynccontextmanager
async def listening(service: FastAPI, host: str, port: int) -> AsyncIterator[str]:
    """Serve for the length of the block, and yield the service's URL. Port 0 is any that is free."""
    listener = bind(host, port, _ANOTHER_ADDRESS)
    times = {"timeout_graceful_shutdown": GRACE_SECONDS, "timeout_keep_alive": KEEP_ALIVE_SECONDS}
    async with serving(service, listener, apart=webhooks.PREFIX, **times):
        try:
            async with Health(service.state.sessions).mounted(service):
                yield f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        finally:
            service.state.stopping.set()


def free_port(host: str, preferred: int) -> int:
    """That port or, if it is taken, 0."""
    with suppress(SojournError), bind(host, preferred, _ANOTHER_ADDRESS):
        return preferred
    return 0
