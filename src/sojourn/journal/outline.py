"""A long journal in short, so that what must go over all of it takes a few reads.

The outline is a row of stretches from the first entry on. Each has a mark for each of its entries, and a sieve of their
words. It follows from the entries and may be deleted at any time: readers take what it lacks from the entries.

A stretch is one gzipped line, and an object is one or more of them, named for the positions that it covers. A new
stretch swallows the objects before it that are not much larger, so their number is a logarithm of the journal's length.
"""

import asyncio
import gzip
import re
import zlib
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from itertools import takewhile

from pydantic import ValidationError

from sojourn.core.entries import Entry
from sojourn.core.marks import Mark, mark_of
from sojourn.core.sieve import Sieve, SieveMaker
from sojourn.core.wire import Model, Wire
from sojourn.journal.cards import Cards
from sojourn.journal.items import items_in
from sojourn.journal.journal import READ_AHEAD, Journal

FEWEST_ENTRIES = 64
"""A shorter journal has no outline."""
STRETCH_ENTRIES, STRETCH_CHARACTERS = 1_024, 1_000_000
"""A stretch ends once it has either."""
OBJECT_ENTRIES = 65_536
"""Objects are not joined beyond this, so that a worker holds only a few megabytes at once."""
SIFTED_CHARACTERS = 100_000
"""A longer text would hold up the event loop."""
TRIES = 3

_KEY = re.compile(r".*/outline/(\d{9})-(\d{9})")


class _Stretch(Wire):
    start: int
    stop: int


class _Marked(_Stretch):
    marks: list[Mark]


class _Sifted(_Stretch):
    sieve: Sieve
    unsifted: list[int]
    """The entries with more to them than the sieve has: a blob, files, or a very long text."""


class _Whole(_Marked, _Sifted):
    pass


async def marks(journal: Journal) -> list[Mark]:
    """Of the entries from the first on, as far as the outline goes."""
    return [mark async for stretch in _stretches(journal, _Marked) for mark in stretch.marks]


async def candidates(journal: Journal, stop: int, words: list[str]) -> list[int]:
    """In order, the positions before `stop` of all the entries that may have every word, in their text or their id."""
    positions, outlined = list[int](), 0
    if stop >= FEWEST_ENTRIES:
        async for stretch in _stretches(journal, _Sifted):
            may_have = all(map(stretch.sieve.may_have, words))
            positions += range(stretch.start, stretch.stop) if may_have else stretch.unsifted
            outlined = stretch.stop
    return [*(position for position in positions if position < stop), *range(outlined, stop)]


async def extend(journal: Journal, stop: int, at_hand: Mapping[int, Entry]) -> None:
    """Take it on as far as `stop`, or an entry that is yet to be written. Those `at_hand` are not read."""
    store, written = journal.store, await _written(journal)
    row = _row(written)
    while stretch := await _stretch(journal, range(_end(row), stop)[:STRETCH_ENTRIES], at_hand):
        span, data = range(stretch.start, stretch.stop), gzip.compress(stretch.encode() + b"\n", 6, mtime=0)
        while row and len(row[-1]) <= 2 * len(span) and len(row[-1]) + len(span) <= OBJECT_ENTRIES:
            if not _lines(earlier := await store.get(_key(journal, row[-1])) or b""):
                break  # It is damaged, or another worker has swallowed it.
            span, data = range(row.pop().start, span.stop), earlier + data
        await store.put(_key(journal, span), data)
        # An erasure marks the card and then deletes; this writes and then reads the card. So one sees the other.
        if await Cards(store).is_erased(journal.name):
            await store.delete(_folder(journal))
            return
        row.append(span)
        swallowed = {old for old in written if old.stop <= span.stop and old not in row}
        await asyncio.gather(*(store.delete(_key(journal, old)) for old in swallowed))
        written = written - swallowed | {span}


async def _stretch(journal: Journal, positions: range, at_hand: Mapping[int, Entry]) -> _Whole | None:
    """Of as many of the first of those entries as are written, and fit in one."""
    made, words, unsifted, characters = list[Mark](), SieveMaker(), list[int](), 0
    read: dict[int, Entry | None] = {}
    for index, position in enumerate(positions):
        if position not in at_hand and position not in read:
            wanted = [each for each in positions[index : index + READ_AHEAD] if each not in at_hand]
            read = dict(zip(wanted, await journal.find_all(wanted), strict=True))
        if (entry := at_hand.get(position) or read[position]) is None or characters >= STRETCH_CHARACTERS:
            break
        made.append(mark_of(entry.header, entry.event))
        for item in items_in(entry, journal):
            if item.private or item.content.whole or item.content.files or len(item.content.text) > SIFTED_CHARACTERS:
                unsifted += [] if position in unsifted[-1:] else [position]
            else:
                words.add(f"{item.id} {item.content.text}")
                characters += len(item.content.text)
                await asyncio.sleep(0)
    span = positions[: len(made)]
    return (
        _Whole(start=span.start, stop=span.stop, marks=made, sieve=words.sieve(), unsifted=unsifted) if made else None
    )


async def _stretches(journal: Journal, part: type[Model]) -> AsyncIterator[Model]:
    """Up to the first object that is damaged."""
    for _ in range(TRIES):
        row = _row(await _written(journal))
        found = await asyncio.gather(*(journal.store.get(_key(journal, span)) for span in row))
        if None not in found:  # Otherwise one was swallowed since it was listed.
            break
    with suppress(ValidationError):
        for lines in takewhile(bool, (_lines(data or b"") for data in found)):
            for line in lines:
                yield part.model_validate_json(line)
                await asyncio.sleep(0)


def _lines(data: bytes) -> list[bytes]:
    """Empty if the object is damaged."""
    try:
        return gzip.decompress(data).splitlines()
    except (OSError, EOFError, zlib.error):
        return []


async def _written(journal: Journal) -> set[range]:
    found = map(_KEY.fullmatch, await journal.store.list(_folder(journal)))
    return {range(int(match[1]), int(match[2])) for match in found if match}


def _row(written: set[range]) -> list[range]:
    """The longest objects that follow one another from the first entry."""
    longest, row = {span.start: span for span in sorted(written, key=len)}, list[range]()
    while span := longest.get(_end(row)):
        row.append(span)
    return row


def _end(row: list[range]) -> int:
    return row[-1].stop if row else 0


def _folder(journal: Journal) -> str:
    return f"{journal.prefix}/outline"


def _key(journal: Journal, span: range) -> str:
    return f"{_folder(journal)}/{span.start:09d}-{span.stop:09d}"
