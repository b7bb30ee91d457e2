"""Tokens that stand for identities, and the cookies that stand for tokens."""

import hashlib
import hmac
import os
import re
from collections.abc import Mapping
from dataclasses import fields
from datetime import timedelta
from pathlib import Path

from itsdangerous import TimestampSigner

from sojourn.core.errors import AppError, SojournError
from sojourn.sessions.parsing import STRICT_JSON
from sojourn.web.identity import Identity

VARIABLE = "SOJOURN_TOKENS"
SHORTEST = 24
SIGNED_IN_FOR = timedelta(days=7)

_SHAPE = '{"TOKEN": {"name": "NAME", "groups": [], "owners": null, "operator": false, "role": null, "agents": null}}'


class Tokens:
    """A cookie is a time signed with its token.

    So it does not reveal the token, any server that has the token accepts it, and removing the token ends it.
    """

    def __init__(self, identities: Mapping[str, Identity]) -> None:
        self._identities = dict(identities)

    def __bool__(self) -> bool:
        return bool(self._identities)

    def holder(self, token: str) -> Identity | None:
        given = _digest(token)
        found = [who for known, who in self._identities.items() if hmac.compare_digest(_digest(known), given)]
        return found[0] if found else None

    def cookie_for(self, token: str) -> str:
        return _signer(token, _Backdating).sign("in").decode()

    def signed_in(self, cookie: str) -> Identity | None:
        seconds = int(SIGNED_IN_FOR.total_seconds())
        return next((who for token, who in self._identities.items() if _signer(token).validate(cookie, seconds)), None)


def configured() -> dict[str, Identity]:
    """From the environment. No error repeats what was given, which may hold a token."""
    given = os.environ.get(VARIABLE, "").strip()
    if not given:
        return {}
    try:
        text = given if given.startswith(("{", "[")) else Path(given).expanduser().read_text("utf-8-sig")
        entries = STRICT_JSON.decode(text)
    except (OSError, RuntimeError, UnicodeError):
        raise SojournError(
            f"{VARIABLE} is neither JSON nor a readable UTF-8 file; give {_SHAPE} or its path."
        ) from None
    except ValueError as error:
        raise SojournError(f"{VARIABLE} cannot be read as JSON ({error}); write it as {_SHAPE}.") from None
    if not isinstance(entries, dict):
        raise SojournError(f"{VARIABLE} must be one JSON object; write it as {_SHAPE}.")
    return {token: _identity(number, token, entry) for number, (token, entry) in enumerate(entries.items(), 1)}


def _identity(number: int, token: str, entry: object) -> Identity:
    where = f"Entry {number} of {VARIABLE}"
    if not isinstance(entry, dict) or "name" not in entry or entry.keys() - {field.name for field in fields(Identity)}:
        raise SojournError(f"{where} needs a name, and takes no fields but those in {_SHAPE}.")
    if not re.fullmatch(f"[!-~]{{{SHORTEST},}}", token):
        raise SojournError(
            f"{where} needs a token of at least {SHORTEST} ASCII characters and no spaces; "
            "make one with `openssl rand -hex 24`."
        )
    try:
        return Identity(**entry)
    except AppError as problem:
        raise SojournError(f"{where}: {problem}.") from None


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


class _Backdating(TimestampSigner):
    """A copy of the service whose clock is a little behind would refuse a cookie from the future."""

    def get_timestamp(self) -> int:
        return super().get_timestamp() - 60


def _signer(token: str, kind: type[TimestampSigner] = TimestampSigner) -> TimestampSigner:
    return kind(token, salt="sojourn.sign-in", key_derivation="hmac", digest_method=hashlib.sha256)
