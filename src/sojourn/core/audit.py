"""Verifying a journal: which entry, if any, is the first that is not as it was written.

A body answers to the digest in its header, and a blob to the name that a body cites. A header answers to the
later headers, each of which witnesses the chain over the entries that had settled by its time. The last word
is the anchor: the same testimony, from outside the journal.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, count, takewhile
from typing import Literal, NamedTuple

from pydantic import ValidationError

from sojourn.core.brief import Inherited
from sojourn.core.entries import Body, Header, extend, split
from sojourn.core.events import Closed, Event, Held, Interrupted, Received, Requested, Returned, Started
from sojourn.core.marks import Mark, mark_of
from sojourn.core.text import digest
from sojourn.core.wire import Wire
from sojourn.core.workspace import Snapshot

Condition = Literal["intact", "altered", "absent"]
Problem = Literal[
    "removed", "header", "body", "body_removed", "blob", "blob_removed", "chain", "rewritten", "added", "not_erased",
    "files", "outline",
]  # fmt: skip

_DESCRIPTIONS: dict[Problem, str] = {
    "removed": "was removed",
    "header": "has a damaged header, or one from another place",
    "body": "was altered: its body does not match its digest",
    "body_removed": "has lost its body, and the session was not erased",
    "blob": "cites a blob that was altered",
    "blob_removed": "cites a blob that was removed",
    "files": "stored files that can no longer be had",
    "outline": "is not as the journal's outline has it; delete the journal's `outline` folder, which only saves reads",
    "chain": "was altered: a later entry recorded another chain",
    "rewritten": "was altered, or the whole chain was rewritten from an earlier entry: it ends in another head",
    "added": "was added after the session had ended",
}


class Anchor(Wire):
    """The chain's value over the first `entries`, as kept outside the journal."""

    entries: int
    head: str
    final: bool = False
    """Whether the journal is known to end there."""


class Fault(Wire):
    """Entries that were written side by side are witnessed together, so a fault may lie in any up to `last`."""

    position: int
    last: int
    problem: Problem
    detail: str

    @classmethod
    def at(cls, position: int, problem: Problem, last: int | None = None) -> "Fault":
        last = position if last is None else last
        which = f"Entry {position}" + (f", or one after it up to {last}," if last > position else "")
        return cls(position=position, last=last, problem=problem, detail=f"{which} {_DESCRIPTIONS[problem]}.")

    @classmethod
    def in_files(cls, position: int, problems: Sequence[str]) -> "Fault":
        """Each of the `problems` names a piece."""
        fault = cls.at(position, "files")
        more = f" {len(problems) - 5:,} more pieces are missing or damaged." if len(problems) > 5 else ""
        return fault.model_copy(update={"detail": " ".join([fault.detail, *problems[:5]]) + more})

    @classmethod
    def not_erased(cls, entries: int) -> "Fault":
        """It is the whole journal's, since no entry need cite a blob that was written late."""
        detail = "The session was erased, but the store holds some of its content; run `sojourn erase` on it again."
        return cls(position=0, last=max(entries - 1, 0), problem="not_erased", detail=detail)


@dataclass(frozen=True, slots=True)
class StoredEntry:
    """What was found at a position, with no more of its content than a mark has."""

    position: int
    header: Header | None
    link: str
    body: Condition
    blobs: tuple[str, ...] = ()
    snapshot: Snapshot | None = None
    inherited: Inherited | None = None
    """Its key is among the `blobs`."""
    mark: Mark | None = None


def inspect_entry(position: int, data: bytes) -> StoredEntry:
    """Any bytes at all give one."""
    header_line, body_line = split(data)
    link = digest(header_line)
    try:
        header = Header.model_validate_json(header_line)
    except ValidationError:
        return StoredEntry(position, None, link, "altered")
    if digest(body_line) != header.digest:
        return StoredEntry(position, header, link, "altered" if body_line else "absent")
    try:
        event = Body.model_validate_json(body_line).event
    except ValidationError:  # From a later release. Its digest still vouches for it.
        return StoredEntry(position, header, link, "intact")
    files = event.opening.brief.workspace if isinstance(event, Started) else getattr(event, "changes", None)
    blobs, inherited = tuple(filter(None, _cited(event))), event.inherited if isinstance(event, Started) else None
    snapshot = files.snapshot if files else None
    return StoredEntry(position, header, link, "intact", blobs, snapshot, inherited, mark_of(header, event))


def _cited(event: Event) -> list[str | None]:
    """Only the entry's own blobs. An opening repeats earlier citations, which in a fork are another journal's."""
    match event:
        case Started(message=message, inherited=inherited):
            waiting = event.opening.brief.workspace.inputs if event.opening.brief.workspace else ()
            shared = inherited.key if inherited else None
            return [message.content.whole if message else None, shared, *(each.blob for each in waiting)]
        case Received():
            return [event.content.whole, *(each.blob for each in event.content.inputs or ())]
        case Returned():
            return [event.content.whole, event.private]
        case Held(gate=gate) | Interrupted(gate=gate) | Requested(request=gate) if gate:
            return [gate.whole]
        case Closed():
            return [event.status.whole_output]
    return []


def anchor_of(head: str, links: Mapping[int, str], start: int = 0) -> Anchor:
    """The chain up to the first entry that is not there. `head` is its value before `start`: at 0, the run's id."""
    heads = _heads(head, links, start)
    return Anchor(entries=start + len(heads) - 1, head=heads[-1])


def first_fault(
    run: str,
    entries: Sequence[StoredEntry],
    blobs: Mapping[str, Condition],
    anchor: Anchor | None = None,
    *,
    erased: bool = False,
    cleaned_up: bool = False,
    at_least: int = 0,
) -> Fault | None:
    """`entries` are in order, and `at_least` is how long the journal is otherwise known to be.

    `cleaned_up` means that its temporary blobs were deleted with no close entry to show for it.
    A gap is no fault until something witnesses it, as the entry may be in flight.
    """
    closed_at = max((s.position for s in entries if s.header and s.header.kind == "close"), default=-1)
    faults = [
        *(
            fault
            for s in entries
            for fault in _own_faults(s, blobs, erased, closed=cleaned_up or s.position < closed_at)
        ),
        *_chain_faults(run, entries, anchor, at_least),
    ]
    # Where the chain suspects a range, a fault of one entry in it is the more exact finding.
    return min(faults, key=lambda fault: fault.last, default=None)


def _own_faults(entry: StoredEntry, blobs: Mapping[str, Condition], erased: bool, *, closed: bool) -> Iterator[Fault]:
    if not _in_place(entry):
        yield Fault.at(entry.position, "header")
    elif entry.body == "altered":
        yield Fault.at(entry.position, "body")
    elif entry.body == "absent" and not erased:
        yield Fault.at(entry.position, "body_removed")
    for name in entry.blobs:
        if blobs[name] == "altered":
            yield Fault.at(entry.position, "blob")
        elif blobs[name] == "absent" and not (erased or (closed and name.startswith("temporary/"))):
            yield Fault.at(entry.position, "blob_removed")


class _Witness(NamedTuple):
    settled: int
    head: str
    position: int | None
    """None for the anchor, which is beyond suspicion."""


def _chain_faults(run: str, entries: Sequence[StoredEntry], anchor: Anchor | None, at_least: int) -> Iterator[Fault]:
    links = {entry.position: entry.link for entry in entries}
    heads = _heads(run, links)
    witnesses = [_Witness(s.header.settled, s.header.head, s.position) for s in entries if s.header and _in_place(s)]
    witnesses += [_Witness(anchor.entries, anchor.head, None)] if anchor else []
    if max([at_least, *(witness.settled for witness in witnesses)]) >= len(heads):
        yield Fault.at(len(heads) - 1, "removed")
    if anchor and anchor.final and (added := [position for position in links if position >= anchor.entries]):
        yield Fault.at(added[0], "added")

    checkable = [witness for witness in witnesses if witness.settled < len(heads)]
    sound = max((witness.settled for witness in checkable if witness.head == heads[witness.settled]), default=0)
    mismatch = next((witness for witness in checkable if witness.head != heads[witness.settled]), None)
    if mismatch is None:
        return
    if mismatch.position is None:
        last = max(mismatch.settled - 1, 0)
        yield Fault.at(min(sound, last), "rewritten", last)
    elif sound < mismatch.settled and _vouched_for(mismatch, mismatch.position, checkable, links):
        yield Fault.at(sound, "chain", mismatch.settled - 1)
    else:
        yield Fault.at(min(sound, mismatch.position), "chain", mismatch.position)


def _vouched_for(witness: _Witness, position: int, checkable: Sequence[_Witness], links: Mapping[int, str]) -> bool:
    """Whether the next witness to cover this one carries its chain on, so that the fault lies before it."""
    later = next((other for other in checkable if other.settled > position), None)
    if later is None:
        return False
    return reduce(extend, (links[p] for p in range(witness.settled, later.settled)), witness.head) == later.head


def _in_place(entry: StoredEntry) -> bool:
    header = entry.header
    return header is not None and 0 <= header.settled <= header.position == entry.position


def _heads(head: str, links: Mapping[int, str], start: int = 0) -> list[str]:
    """The chain's value before `start`, after one more entry, after two, and so on up to the first gap."""
    return list(accumulate((links[p] for p in takewhile(links.__contains__, count(start))), extend, initial=head))
