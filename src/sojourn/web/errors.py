"""The ways in which a request is turned down, and their HTTP statuses."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from sojourn.agent.uploads import BadFiles
from sojourn.core.entries import Unreadable
from sojourn.core.errors import AppError, NotFound, Refused, SojournError, Unavailable
from sojourn.sessions.starts import AlreadyStarted
from sojourn.web.identity import Identity

logger = logging.getLogger("sojourn.serve")


class Unauthenticated(SojournError):
    """The request carries no identity."""


class Forbidden(SojournError):
    """The identity may not do this, or the request came from another site."""


class Invalid(Refused):
    """The input is wrong, whatever state the session is in."""


_STATUSES = {
    Unauthenticated: 401,
    Forbidden: 403,
    NotFound: 404,
    Invalid: 422,
    BadFiles: 422,
    AppError: 422,
    Refused: 409,
    Unreadable: 410,
    SojournError: 503,
}


def status_of(problem: SojournError) -> int:
    return next(status for kind, status in _STATUSES.items() if isinstance(problem, kind))


def told(identity: Identity | None, problem: SojournError) -> str:
    """A fault of the service's own may name its hosts, store and task queue. For a role, those go to the log."""
    if not (identity and identity.role) or isinstance(problem, Forbidden | NotFound | Refused):
        return str(problem)
    logger.warning("A request by %s failed: %s", identity.name, problem)
    if isinstance(problem, Unavailable):
        return "The service cannot do that just now; try again shortly."
    return "The service cannot read that; tell whoever runs it, whose log says why."


def finding_about(field: str, findings: str) -> str | None:
    """The part of a refusal such as `owner: …; grants.0.tool: …` that names the field, with any remedy after it."""
    name, to_the_next = re.escape(field), r"(.+?)(?=; [\w.]+: |$)"
    return "; ".join(re.findall(rf"(?:^|[:;] )(?:limits\.)?(?:{name}: |(?={name}\.)){to_the_next}", findings)) or None


@contextmanager
def checking_input() -> Iterator[None]:
    """For work in which only the input can be the cause of a refusal."""
    try:
        yield
    except AlreadyStarted:
        raise
    except Refused as problem:
        raise Invalid(str(problem)) from None
