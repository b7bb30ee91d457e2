"""Who an HTTP request is from, and whether another site made the browser send it."""

import asyncio
import ipaddress
import logging
from collections.abc import Callable
from dataclasses import dataclass

from starlette.requests import Request

from sojourn.agent.calling import call
from sojourn.core.errors import Unavailable
from sojourn.web.errors import Forbidden, Unauthenticated
from sojourn.web.identity import Identity
from sojourn.web.tokens import VARIABLE, Tokens

Identify = Callable[[Request], object]

COOKIE = "sojourn"
IDENTIFY_SECONDS = 20
_IDENTITY = "sojourn.identity"
"""In a request's scope. Its `state` is shared with the middleware of an app that mounts the service."""

_UNKNOWN_TOKEN = "That token is not known here: it is mistyped, was removed, or was added after this server started. "

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Authenticator:
    tokens: Tokens
    identify: Identify | None = None
    """The team's own function, for a sign-in proxy."""
    dev_token: str | None = None

    def check_origin(self, request: Request) -> None:
        """Refuse what another site's page made the browser send."""
        if self.dev_token and not _is_address(request.headers.get("host", "")):
            raise Forbidden("`sojourn dev` answers only at localhost or an IP address; open the link that it printed.")
        if request.method not in ("GET", "HEAD") and _is_cross_site(request):
            raise Forbidden("This request came from another site; open Sojourn's own page and try again there.")

    async def authenticate(self, request: Request) -> Identity:
        identity = self._by_token(request) or await self._by_function(request)
        if identity is None:
            cause = _UNKNOWN_TOKEN if self.tokens and _bearer(request) else ""
            raise Unauthenticated(cause + self.remedy)
        request.scope[_IDENTITY] = identity
        return identity

    def _by_token(self, request: Request) -> Identity | None:
        if holder := self.tokens.holder(_bearer(request)):
            return holder
        return self.tokens.signed_in(request.cookies[COOKIE]) if COOKIE in request.cookies else None

    async def _by_function(self, request: Request) -> Identity | None:
        if self.identify is None:
            return None
        try:
            async with asyncio.timeout(IDENTIFY_SECONDS) as limit:
                found = await call(self.identify, request)
        except Exception:
            if limit.expired():
                logger.error("identify() took over %gs, so the request was refused", IDENTIFY_SECONDS)
                raise Unavailable("Your sign-in could not be checked in time; try again shortly.") from None
            logger.exception("identify() raised, so the request was refused")
            return None
        if found is None or isinstance(found, Identity):
            return found
        logger.error("identify() returned a %s; return an Identity or None", type(found).__name__)
        return None

    @property
    def remedy(self) -> str:
        if self.dev_token:
            return "Open the link that `sojourn dev` printed, or send its token as `Authorization: Bearer TOKEN`."
        if self.tokens:
            return "Sign in with a token, or send it as `Authorization: Bearer TOKEN`."
        if self.identify:
            return "You are not signed in; come through your team's sign-in page."
        return f"Nobody can sign in yet; set {VARIABLE}, or define identify(request) in the app, and restart."


def identity_of(request: Request) -> Identity | None:
    """None unless `authenticate` has found one."""
    return request.scope.get(_IDENTITY)


def _bearer(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _is_cross_site(request: Request) -> bool:
    """A browser sends one of these two headers with every write. Other clients have no user to mislead."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


def _is_address(host: str) -> bool:
    """Another site can point a name of its own at this machine, but it cannot own one of these."""
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name.lower() == "localhost"
    return True
