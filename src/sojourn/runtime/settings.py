"""Sojourn's own settings. Temporal's, Anthropic's and AWS's are read by their SDKs."""

import getpass
import os
import re
from datetime import timedelta
from pathlib import Path
from typing import Literal, get_args

from sojourn.core.durations import duration, spell
from sojourn.core.errors import SojournError
from sojourn.store import Store, open_store

HOME = Path(".sojourn")
"""Where all state lives when nothing is set."""

StoreLike = Store | str | Path
LogLevel = Literal["debug", "info", "warning", "error"]


def store(given: StoreLike | None = None) -> Store:
    if isinstance(given, Store):
        return given
    return open_store(given or _setting("SOJOURN_STORE") or HOME / "store")


def workspaces() -> Path:
    """Where a worker keeps its copies of sessions' files."""
    return _path(_setting("SOJOURN_WORKSPACES") or str(cache() / "workspaces"))


def cache() -> Path:
    return _path(_setting("XDG_CACHE_HOME") or "~/.cache") / "sojourn"


def task_queue(given: str | None = None) -> str:
    return given or _setting("SOJOURN_TASK_QUEUE") or "sojourn"


def codec() -> str | None:
    return _setting("SOJOURN_CODEC")


def log_level() -> str | None:
    given = _setting("SOJOURN_LOG_LEVEL")
    if given and given.lower() not in get_args(LogLevel):
        raise SojournError(f"SOJOURN_LOG_LEVEL is {given!r:.80}; choose debug, info, warning or error.")
    return given


def logs_as_json() -> bool:
    given = (_setting("SOJOURN_LOG_FORMAT") or "text").lower()
    if given not in ("text", "json"):
        raise SojournError(f"SOJOURN_LOG_FORMAT is {given!r:.80}; choose text or json.")
    return given == "json"


def health_address() -> tuple[str, int] | None:
    if (port := _setting("SOJOURN_HEALTH_PORT")) is None:
        return None
    if not (port.isdecimal() and 0 < int(port) < 65_536):
        raise SojournError(f"SOJOURN_HEALTH_PORT is {port!r:.80}; give a port from 1 to 65535.")
    return _setting("SOJOURN_HEALTH_HOST") or "127.0.0.1", int(port)


def temporal_ui() -> str | None:
    address = _setting("SOJOURN_TEMPORAL_UI")
    if address and not address.lower().startswith(("http://", "https://")):
        raise SojournError(f"SOJOURN_TEMPORAL_UI is {address!r:.200}; begin it with https:// or http://.")
    return address


def public_url(given: str | None = None) -> str | None:
    """Where the outside world reaches `serve`, with no slash at the end."""
    address = given or _setting("SOJOURN_PUBLIC_URL")
    if address and not re.fullmatch(r"https?://[^\s/?#]+(/[^\s?#]*)?", address, re.I):
        raise SojournError(
            f"SOJOURN_PUBLIC_URL is {address!r:.200}; give the address of `sojourn serve`, such as https://agents.example.com."
        )
    return address and address.rstrip("/")


def shutdown_grace() -> timedelta | None:
    return _duration("SOJOURN_SHUTDOWN_GRACE")


def failover() -> timedelta | None:
    """How long a worker may be silent before it is taken for dead."""
    given = _duration("SOJOURN_FAILOVER")
    if given is not None and not timedelta(seconds=5) <= given <= timedelta(minutes=10):
        raise SojournError(f"SOJOURN_FAILOVER is {spell(given)}; give a time from 5s to 10m.")
    return given


def os_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return f"uid-{os.getuid()}"


def _duration(name: str) -> timedelta | None:
    try:
        return None if (given := _setting(name)) is None else duration(given)
    except ValueError as error:
        raise SojournError(f"{name}: {error}") from None


def _path(given: str) -> Path:
    return Path(os.path.expanduser(given)).absolute()  # noqa: PTH111 (Path's raises for a user with no home)


def _setting(name: str) -> str | None:
    """Deployment templates leave unused settings blank."""
    return os.environ.get(name, "").strip() or None
