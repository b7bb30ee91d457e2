"""The forms in which a secret turns up in text, and the secrets that a call names as it runs."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from secrets import token_hex
from typing import NamedTuple, Self
from urllib.parse import quote, quote_plus

SHORTEST_IMPLIED = 12
"""Of a value that nobody declared as a secret. A shorter one is probably a word, such as "test" or "production"."""
_OTHER_JSON = (
    {ord("/"): "\\/"},
    *({code: f"\\u{code:04x}" for code in marks} for marks in (b"<>&", b"<>&'=")),
    {code: f"\\u{code:04X}" for code in b"<>&'+`"},
)
"""What PHP, Go, Gson and .NET also escape, unless they are told not to."""


def forms_of(value: str) -> set[str]:
    """As it is, in a URL, in JSON, and as an exception quotes it."""
    raw = value.encode(errors="replace")
    quoted = json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value), repr(raw)[1:]
    in_json = {json.dumps(value)[1:-1].translate(escapes) for escapes in _OTHER_JSON}
    lower_case = re.sub("%..", lambda found: found[0].lower(), quote_plus(raw))
    return {value, quote(raw), quote(raw, ""), quote_plus(raw), lower_case, *in_json, *(text[1:-1] for text in quoted)}


def longest_first(forms: Iterable[str]) -> list[str]:
    """The order to remove them in, as one may hold another."""
    return sorted(forms, key=len, reverse=True)


class Trace(NamedTuple):
    """Enough of a secret to know it when it comes again, and not enough to give it back."""

    first: str
    length: int
    salt: str
    digest: str

    @classmethod
    def of(cls, secret: str) -> Self:
        return cls(secret[0], len(secret), salt := token_hex(12), _digest(salt, secret))

    def find(self, text: str) -> str | None:
        parts = (text[at.start() : at.start() + self.length] for at in re.finditer(re.escape(self.first), text))
        return next((part for part in parts if _digest(self.salt, part) == self.digest), None)


def _digest(salt: str, text: str) -> str:
    return hashlib.sha256((salt + text).encode(errors="surrogatepass")).hexdigest()


class CallSecrets:
    """Those of one activity. They are only ever in memory, and any thread may add one."""

    def __init__(self) -> None:
        self.forms: set[str] = set()

    def add(self, value: str) -> None:
        if value := value.strip():
            self.forms.update(forms_of(value))

    def traces(self) -> list[Trace]:
        return [Trace.of(form) for form in self.forms.copy()]

    def recognise(self, traces: Iterable[Trace], text: str) -> None:
        """Add those of an earlier activity's that are in the text. It can take a second for a few megabytes."""
        self.forms.update(found for trace in traces if (found := trace.find(text)))


_current: ContextVar[CallSecrets | None] = ContextVar("call_secrets", default=None)
_running: set[CallSecrets] = set()


@contextmanager
def call_scope() -> Iterator[None]:
    token = _current.set(secrets := CallSecrets())
    _running.add(secrets)
    try:
        yield
    finally:
        _running.remove(secrets)
        _current.reset(token)


def current() -> CallSecrets:
    """Outside an activity, as in a tool's unit test, nothing reads them."""
    return _current.get() or CallSecrets()


def of_all_calls() -> list[str]:
    """For the log, which cannot tell whose thread a record is from. A call that runs on unheard keeps its own."""
    return [form for secrets in _running | {current()} for form in secrets.forms.copy()]
