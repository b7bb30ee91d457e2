"""What a worker proves itself with to one server, and keeping that out of all that comes back."""

import ipaddress
import os
import re
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Union, cast
from urllib.parse import parse_qsl, urlsplit

from sojourn.agent import calling, checks
from sojourn.agent.secrets import SHORTEST_IMPLIED, longest_first
from sojourn.core.errors import Unavailable

if TYPE_CHECKING:
    import httpx2

Auth = Union[str, Callable[[], str | Awaitable[str]], Mapping[str, str], "httpx2.Auth"]
"""A bearer token, a function that returns one, headers, or any other scheme."""
Env = Sequence[str] | Mapping[str, str]
"""The names of the worker's variables to pass on, or names and values."""

REMEMBERED = 256
"""How many of the latest short-lived credentials are still removed."""

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]+")


class Credentials:
    """No error raised here quotes a value."""

    def __init__(self, url: str | None, auth: Auth | None, env: Env | None) -> None:
        checks.require(url or auth is None, "auth is for a url; pass a command its credentials with env=[…]")
        checks.require(not url or env is None, "env is for a command; give a url its credentials with auth=…")
        if url and auth is not None:
            _check_auth(auth, url)
        self.auth = auth
        self.headers = {name: value.strip() for name, value in auth.items()} if isinstance(auth, Mapping) else {}
        self._env = _declared(env)
        self._query = [value for _, value in parse_qsl(urlsplit(url or "").query)]
        self._sent: deque[str] = deque(maxlen=REMEMBERED)

    async def token(self) -> str:
        token = await calling.call(self.auth) if callable(self.auth) else self.auth
        if not isinstance(token, str) or not token.strip():
            raise Unavailable("its auth function returned no token")
        return _bare(token)

    def environment(self) -> dict[str, str]:
        if missing := [name for name, value in self._env.items() if value is None and name not in os.environ]:
            raise Unavailable(f"this worker's environment lacks {', '.join(missing)}")
        return self._variables()

    def remember(self, headers: Iterable[str]) -> None:
        """Take note of header values that were only known once they were sent."""
        self._sent.extend(set(headers).difference(self._sent))

    def values(self) -> list[str]:
        """Every credential known so far, the longest first."""
        headers = [*self._sent, *self.headers.values(), *([self.auth] if isinstance(self.auth, str) else [])]
        found = {header.strip().rpartition(" ")[2] for header in headers} | {*self._query}
        for value in self._variables().values():
            found |= {value.strip(), *value.splitlines()}  # A child's log is read line by line.
        return longest_first(value for value in found if len(value) >= SHORTEST_IMPLIED)

    def _variables(self) -> dict[str, str]:
        return {name: os.environ.get(name, "") if value is None else value for name, value in self._env.items()}


def _bare(token: str) -> str:
    return re.sub(r"(?i)^bearer\s+", "", token.strip())


def _check_auth(auth: Auth, url: str) -> None:
    if hasattr(auth, "async_auth_flow"):
        return
    if isinstance(auth, Mapping):
        for name, value in auth.items():
            valid = isinstance(name, str) and _HEADER_NAME.fullmatch(name) and _fits_a_header(value)
            checks.require(valid, "auth has a header that is empty or cannot be sent; give each as one line of ASCII")
    elif isinstance(auth, str):
        checks.require(_fits_a_header(auth), "the token in auth is empty or is not one line of ASCII; check it")
    else:
        checks.require(callable(auth), "auth must be a token, a function that returns one, headers or an httpx2.Auth")
        checks.takes(cast(Any, auth), (), "the auth function")
    parts = urlsplit(url)
    checks.require(
        parts.scheme == "https" or _is_loopback(parts.hostname or ""),
        "auth would travel unencrypted; use an https url or, on a network that you trust, "
        "auth=mcp.client.oauth.BearerAuth(token, allow_insecure_http=True)",
    )


def _fits_a_header(value: object) -> bool:
    return isinstance(value, str) and bool(_HEADER_VALUE.fullmatch(value.strip()))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _declared(env: Env | None) -> dict[str, str | None]:
    """None stands for the worker's own value."""
    names = list(env) if isinstance(env, Mapping) else checks.listed(env or (), "env")
    checks.require(
        all(isinstance(name, str) and name.isidentifier() for name in names),
        'env takes the names of variables, as in ["API_KEY"], or a dict of names and values',
    )
    if not isinstance(env, Mapping):
        return dict.fromkeys(names)
    for name, value in env.items():
        checks.require(isinstance(value, str), f"env gives {name} a value that is not text; is it set here?")
    return dict(env)
