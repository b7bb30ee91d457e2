"""The rule that verifies a journal, against journals whose entries were written in any order."""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from sojourn.core.audit import Anchor, anchor_of, first_fault, inspect_entry
from sojourn.core.brief import Content
from sojourn.core.entries import Body, Chain, Slot, Unreadable, compose, decode, split
from sojourn.core.events import Closed, Notice, Returned
from sojourn.core.inputs import JournalId
from sojourn.core.status import Status
from sojourn.core.text import digest

RUN = "run-1"
NOW = datetime(2030, 1, 1, tzinfo=UTC)


@dataclass
class Written:
    stored: dict
    anchor: Anchor

    def fault(self, *, anchored=True, blobs=None, **options):
        found = [inspect_entry(position, data) for position, data in sorted(self.stored.items())]
        return first_fault(RUN, found, blobs or {}, self.anchor if anchored else None, **options)

    def edit_header(self, position, **fields):
        header, body = split(self.stored[position])
        self.stored[position] = b"%b\n%b\n" % (json.dumps(json.loads(header) | fields).encode(), body)

    def forge(self, position):
        """Change the body, and give the header a digest to match."""
        header, body = split(self.stored[position])
        forged = body.replace(b"true", b"fake")
        self.stored[position] = b"%b\n%b\n" % (header.replace(digest(body).encode(), digest(forged).encode()), forged)


def notice(position):
    return Notice(topic="t", text=f"true {position}")


def write(moves, *, finish=True, event=notice):
    """A move of 0 takes a slot; any other writes one of the slots that are in flight."""
    chain, flying, stored = Chain(head=RUN), [], {}

    def land(slot):
        stored[slot.position] = compose(slot, Body(salt="s", input="i", event=event(slot.position)), NOW)
        chain.settle(slot.position, digest(split(stored[slot.position])[0]))

    for move in moves:
        if move and flying:
            land(flying.pop(move % len(flying)))
        else:
            place = {"position": chain.take(), "settled": chain.settled, "head": chain.head}
            flying.append(Slot(journal=JournalId(session="s", run=RUN), window=0, turn=1, step=0, **place))
    while finish and flying:
        land(flying.pop())
    return Written(stored, Anchor(entries=chain.settled, head=chain.head, final=finish))


def in_order(length, **options):
    return write([0, 1] * length, **options)


schedules = st.lists(st.integers(0, 3), min_size=1, max_size=40)


@st.composite
def victims(draw):
    journal = write(draw(schedules))
    return journal, draw(st.integers(0, len(journal.stored) - 1))


@given(schedules, st.booleans(), st.booleans())
def test_an_honest_journal_verifies_whatever_is_in_flight(moves, finish, anchored):
    journal = write(moves, finish=finish)
    assert journal.fault(anchored=anchored) is None
    links = {position: inspect_entry(position, data).link for position, data in journal.stored.items()}
    assert anchor_of(RUN, links) == journal.anchor.model_copy(update={"final": False})


@given(victims(), st.data())
def test_any_changed_byte_is_found_at_its_entry(victim, data):
    journal, position = victim
    changed = bytearray(journal.stored[position])
    changed[data.draw(st.integers(0, len(changed) - 1))] ^= data.draw(st.integers(1, 255))
    journal.stored[position] = bytes(changed)
    fault = journal.fault()
    assert fault.position <= position <= fault.last


@given(victims(), st.booleans())
def test_an_edited_body_is_named_exactly(victim, anchored):
    journal, position = victim
    journal.stored[position] = journal.stored[position].replace(b"true", b"fake")
    fault = journal.fault(anchored=anchored)
    assert (fault.problem, fault.position, fault.last) == ("body", position, position)


@given(victims(), st.data())
def test_the_first_of_any_removed_entries_is_named_exactly(victim, data):
    journal, position = victim
    for gone in {position} | data.draw(st.sets(st.integers(position, len(journal.stored) - 1))):
        del journal.stored[gone]
    fault = journal.fault()
    assert (fault.problem, fault.position, fault.last) == ("removed", position, position)


@given(victims())
def test_a_missing_body_needs_a_tombstone(victim):
    journal, position = victim
    journal.stored[position] = split(journal.stored[position])[0] + b"\n"
    assert (journal.fault().problem, journal.fault().position) == ("body_removed", position)
    assert journal.fault(erased=True) is None


@given(victims(), st.data())
def test_the_first_of_any_forged_entries_is_among_those_named(victim, data):
    journal, position = victim
    for forged in {position} | data.draw(st.sets(st.integers(position, len(journal.stored) - 1))):
        journal.forge(forged)
    fault = journal.fault()
    assert fault.position <= position <= fault.last


@given(st.integers(1, 12), st.data())
def test_a_forged_entry_that_was_written_alone_is_named_exactly(length, data):
    journal, position = in_order(length), data.draw(st.integers(0, length - 1))
    journal.forge(position)
    assert (journal.fault().position, journal.fault().last) == (position, position)


@given(victims(), st.sampled_from([{"head": "0" * 64}, {"settled": -1}, {"settled": 10**9}, {"audit": {"by": "x"}}]))
def test_an_edited_header_is_found_even_after_erasure(victim, fields):
    journal, position = victim
    journal.edit_header(position, **fields)
    journal.stored = {at: split(data)[0] + b"\n" for at, data in journal.stored.items()}
    fault = journal.fault(erased=True)
    assert fault.position <= position <= fault.last


@given(victims())
def test_entries_that_changed_places_are_found(victim):
    journal, position = victim
    assume(position + 1 in journal.stored)
    journal.stored |= {position: journal.stored[position + 1], position + 1: journal.stored[position]}
    assert journal.fault().position == position


@given(schedules)
def test_only_the_anchor_shows_a_wholly_rewritten_chain(moves):
    forgery = write(moves, event=lambda position: Notice(topic="t", text="fake"))
    forgery.anchor = write(moves).anchor
    assert forgery.fault().problem == "rewritten" and forgery.fault(anchored=False) is None


def test_a_truncated_tail_shows_against_the_anchor_or_a_known_length():
    journal = in_order(5)
    del journal.stored[3], journal.stored[4]
    assert journal.fault().detail == journal.fault(anchored=False, at_least=5).detail == "Entry 3 was removed."
    assert journal.fault(anchored=False) is None


def test_nothing_may_follow_a_final_anchor():
    journal = in_order(4)
    journal.anchor = in_order(3).anchor
    assert (journal.fault().problem, journal.fault().position) == ("added", 3)


def test_a_temporary_blob_may_be_gone_only_if_a_close_came_after_it():
    def result(**fields):
        return Returned(call="c", tool="t", status="ok", effect="read", **fields)

    events = [
        result(content=Content(whole="blobs/kept")),
        result(content=Content(), private="temporary/early"),
        Closed(status=Status(id="s", agent="a", state="closed", started_at=NOW, root="s", run=RUN)),
        result(content=Content(), private="temporary/late"),
    ]
    journal = in_order(4, event=events.__getitem__)

    def found(name, condition):
        blobs = dict.fromkeys(["blobs/kept", "temporary/early", "temporary/late"], "intact") | {name: condition}
        return (fault := journal.fault(blobs=blobs)) and (fault.position, fault.problem)

    assert found("blobs/kept", "absent") == (0, "blob_removed") and found("blobs/kept", "altered") == (0, "blob")
    assert found("temporary/early", "absent") is None and found("temporary/early", "altered") == (1, "blob")
    assert found("temporary/late", "absent") == (3, "blob_removed")
    assert journal.fault(blobs=defaultdict(lambda: "absent", {"blobs/kept": "absent"}), erased=True) is None


def test_an_entry_with_an_edited_body_is_never_read():
    [stored] = in_order(1).stored.values()
    assert decode(stored).event.text == "true 0"
    with pytest.raises(Unreadable, match="does not match its digest"):
        decode(stored.replace(b"true", b"fake"))
