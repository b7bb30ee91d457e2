"""Counting the people who approve: when two names are one person, and who cannot add to the count."""

import unicodedata
from collections.abc import Iterable, Sized

from sojourn.core.requests import Request
from sojourn.core.status import WAITING, Pending


def person(name: str) -> str:
    """The same for a name however it is typed: in any case or Unicode form, with any spaces or invisible marks."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
    return "".join(letter for letter in folded if letter.isprintable() and not letter.isspace())


def is_among(name: str, names: Iterable[str] | None) -> bool:
    return person(name) in map(person, names or ())


def needs_more(count: int | None, approved_by: Sized | None, *, edited: bool) -> bool:
    """Whether an approval leaves its request open. After an edit, the others are asked in a new one."""
    return len(approved_by or ()) < (count or 0) and not edited


def objection(request: Request | Pending, by: str, *, editing: bool = False) -> str | None:
    """Why that person cannot approve the request, though they may deny it. An edit starts the count again."""
    if is_among(by, request.excluded):
        return f"{by} started this session, and so cannot approve {request.id}; ask someone else"
    if is_among(by, request.approved_by) and not editing:
        own_name = ", each under their own name" * (by in (request.approvers or ()))
        return f"{by} has already approved {request.id}; it needs {request.count} different people{own_name}"
    return None


def next_approver(request: Pending) -> tuple[str | None, str | None]:
    """A name and a group to offer in a command that approves. If the names are too few, one must be a group's."""
    if not request.approvers:
        return "YOUR NAME" if request.count or request.excluded else None, None
    free = [name for name in request.approvers if not objection(request, name)]
    if not free or len(request.approvers) < (request.count or 1):
        return "YOUR NAME", (free or request.approvers)[0]
    return free[0], None


def tally(request: Request | Pending) -> str | None:
    """As in `1 of 2: Ann`, for a request that needs several people."""
    names = request.approved_by or []
    held = (isinstance(request, Pending) and request.held_approvals) or ()
    listed = ", ".join(name + f" ({WAITING})" * (name in held) for name in names)
    return f"{len(names)} of {request.count}" + f": {listed}" * bool(names) if request.count else None
