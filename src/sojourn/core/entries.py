"""The stored form of a journal entry, and the chain that makes the journal an audit record.

An entry is two lines of JSON. The header holds no content, only a digest of the body, and the body is
salted. The chain hashes headers alone, so it still verifies after a body has been erased.
"""

import json
from dataclasses import dataclass
from datetime import datetime

from pydantic import ValidationError

from sojourn.core.brief import Inherited
from sojourn.core.errors import SojournError
from sojourn.core.events import Event
from sojourn.core.inputs import JournalId
from sojourn.core.text import digest
from sojourn.core.wire import Json, Wire

FORMAT = 1


class Unreadable(SojournError):
    """An entry that is missing, damaged, erased, or from a later release."""


class Slot(Wire):
    """The place in the journal that the workflow chose for an activity's result."""

    journal: JournalId
    position: int
    window: int
    """The position of the entry that opened the live window."""
    settled: int
    """Every entry before this one is written, and `head` is the chain's value over them."""
    head: str
    turn: int
    step: int
    """How many replies the session had at the time."""


class Header(Wire):
    format: int
    position: int
    kind: str
    at: datetime
    turn: int
    step: int
    window: int
    settled: int
    head: str
    audit: Json
    digest: str


class Body(Wire):
    salt: str
    input: str
    """A digest of the activity's input, by which a retry knows the entry for its own."""
    event: Event


@dataclass(frozen=True, slots=True)
class Entry:
    header: Header
    link: str
    """The digest of the header as stored."""
    input: str
    event: Event
    size: int
    inherited: Inherited | None = None
    """What its opening was filled in from."""

    @property
    def position(self) -> int:
        return self.header.position

    @property
    def opens_window(self) -> bool:
        return hasattr(self.event, "opening")

    @property
    def name(self) -> str:
        """What the model calls it. Unlike a position, it means the same in a fork."""
        return f"{self.header.kind}-{self.link[:8]}"


def compose(slot: Slot, body: Body, now: datetime) -> bytes:
    event, body_line = body.event, body.encode()
    header = Header(
        format=FORMAT,
        position=slot.position,
        kind=event.kind,
        at=now,
        turn=slot.turn,
        step=slot.step,
        window=slot.window,
        settled=slot.settled,
        head=slot.head,
        audit={name: value for name in event.audited if (value := getattr(event, name)) is not None},
        digest=digest(body_line),
    )
    return b"%b\n%b\n" % (header.encode(), body_line)


def split(data: bytes) -> tuple[bytes, bytes]:
    """The header's line, and the body's, which is empty once erased."""
    header_line, _, body_line = data.partition(b"\n")
    return header_line, body_line.removesuffix(b"\n")


def decode(data: bytes) -> Entry:
    header_line, body_line = split(data)
    try:
        header = Header.model_validate_json(header_line)
        if header.format > FORMAT:
            raise Unreadable(f"is in format {header.format}, and this release reads {FORMAT}; upgrade Sojourn")
        if not body_line:
            raise Unreadable("was erased; only its audit record remains")
        if digest(body_line) != header.digest:
            raise Unreadable("does not match its digest; restore it from a backup")
        body = Body.model_validate_json(body_line)
    except ValidationError:
        raise Unreadable("is damaged or from a later release; restore it, or upgrade Sojourn") from None
    return Entry(header, digest(header_line), body.input, body.event, len(data))


def extend(head: str, link: str) -> str:
    """The chain's value with one more entry."""
    return digest(json.dumps([head, link]).encode())


class Chain(Wire):
    """The workflow's view of the journal. Entries are written side by side but chained in order."""

    head: str
    settled: int = 0
    taken: int = 0
    early: dict[int, str] = {}
    """The links of entries that were written ahead of an earlier one."""

    def take(self, count: int = 1) -> int:
        self.taken += count
        return self.taken - count

    def settle(self, position: int, link: str) -> None:
        self.early[position] = link
        while self.settled in self.early:
            self.head = extend(self.head, self.early.pop(self.settled))
            self.settled += 1
