"""The ids of sessions that users start. Each begins with a digest of the user, which is how Temporal finds theirs.

Nobody else can start a session with such an id, so it also proves who did.
"""

import re
import secrets

from sojourn.core.errors import Refused
from sojourn.core.text import fingerprint

_RESERVED = re.compile("chat-[0-9a-f]{20}-")


def prefix(owner: str | None, user: str | None) -> str:
    return f"chat-{fingerprint(owner, user, length=20)}-"


def new(owner: str, user: str, token: str | None = None) -> str:
    """The same token gives the same id."""
    return prefix(owner, user) + (token or secrets.token_hex(6))[:12]


def is_of(session: str, owner: str | None, user: str | None) -> bool:
    return session.startswith(prefix(owner, user))


def require_own(session: str, owner: str | None, by: str | None) -> None:
    if _RESERVED.match(session) and not is_of(session, owner, by):
        raise Refused(f"The id {session!r:.80} has the form that is kept for users' chats; choose another.")
