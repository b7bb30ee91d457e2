"""A journal as it lies in the store, whatever state that is in: with gaps, damaged, or erased."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import suppress

from pydantic import ValidationError

from sojourn.core.audit import Condition, StoredEntry, inspect_entry
from sojourn.core.entries import Entry, Unreadable, split
from sojourn.core.pricing import Claim
from sojourn.core.slices import sliced
from sojourn.core.text import digest
from sojourn.journal.journal import READ_AHEAD, Journal

LATEST_ENTRIES = 1_024

_ENTRY_KEY = re.compile(r".*/entries/(\d{9})\.jsonl")
_CONTENT_FOLDERS = ("blobs", "temporary", "files", "outline")
_BLOB_NAME = re.compile(r"(?:blobs|temporary)/[0-9a-f]{64}")


async def entries(journal: Journal, start: int = 0) -> AsyncIterator[Entry]:
    """Unlike `Journal.scan`, this goes on past an entry that is still in flight."""
    async for entry in journal.written(await positions(journal, start)):
        yield entry


async def readable(journal: Journal, written: list[int]) -> AsyncIterator[list[Entry]]:
    """Those at the positions, a batch at a time, less any that is damaged."""

    async def find(position: int) -> Entry | None:
        with suppress(Unreadable):
            return await journal.find(position)
        return None

    for batch in sliced(written, READ_AHEAD):
        yield list(filter(None, await asyncio.gather(*map(find, batch))))


async def latest(journal: Journal, settled: int, count: int | None = LATEST_ENTRIES) -> AsyncIterator[Entry]:
    """The last `count`, or all, newest first. The journal is known to have `settled` entries, and may have more."""
    end = max(await positions(journal, settled), default=settled - 1)
    async for entry in journal.written(range(end, -1 if count is None else max(end - count, -1), -1)):
        yield entry


async def inspect_entries(journal: Journal) -> list[StoredEntry]:
    return [inspect_entry(*found) for batch in await _batches(journal) for found in await _raw(journal, batch)]


async def blob_condition(journal: Journal, name: str) -> Condition:
    """A private result may cite a blob of its own, which then counts as part of it."""
    data = await journal.store.get(f"{journal.prefix}/{name}") if _BLOB_NAME.fullmatch(name) else None
    if data is None:
        return "absent"
    if not name.endswith(digest(data)):
        return "altered"
    whole = name.startswith("temporary/") and json.loads(data)["value"].get("whole")
    return await blob_condition(journal, whole) if whole else "intact"


async def temporary_blobs(journal: Journal) -> set[str]:
    return {key.removeprefix(f"{journal.prefix}/") for key in await journal.store.list(f"{journal.prefix}/temporary")}


async def holds_content(journal: Journal) -> bool:
    """Whether `erase_content` would find anything to remove."""
    for folder in _CONTENT_FOLDERS:
        if await journal.store.list(f"{journal.prefix}/{folder}", limit=1):
            return True
    for batch in await _batches(journal):
        if await _with_bodies(journal, batch):
            return True
    return await journal.inheritance.is_held()


async def erase_content(journal: Journal) -> None:
    """Leave only the headers, the claims, and what forks hold. Running it again finishes what was begun."""
    for batch in await _batches(journal):
        headers = await _with_bodies(journal, batch)
        await asyncio.gather(*(journal.store.put(journal.key(position), kept) for position, kept in headers.items()))
    for folder in _CONTENT_FOLDERS:
        await journal.store.delete(f"{journal.prefix}/{folder}")
    await journal.inheritance.release()


async def positions(journal: Journal, start: int = 0, limit: int | None = None) -> list[int]:
    """Of the entries that are written, from `start` on."""
    keys = await journal.store.list(
        f"{journal.prefix}/entries", after=journal.key(start - 1) if start else "", limit=limit
    )
    return [int(match[1]) for match in map(_ENTRY_KEY.fullmatch, keys) if match]


async def unsealed_claims(journal: Journal, written: Collection[int]) -> dict[int, Claim]:
    """By position, those of the model calls that have no entry."""
    keys = {int(key.rpartition("/")[2]): key for key in await journal.store.list(f"{journal.prefix}/claims")}
    found = {}
    for position in keys.keys() - written:
        with suppress(ValidationError):  # It is a tool's, a sealing's or a declined attempt's.
            found[position] = Claim.model_validate_json(await journal.store.get(keys[position]) or b"")
    return found


async def _with_bodies(journal: Journal, batch: list[int]) -> dict[int, bytes]:
    """Those that are more than a header, each with what may stay of it. A line that is no header may be content."""
    return {
        position: kept
        for position, data in await _raw(journal, batch)
        if data != (kept := (split(data)[0] if inspect_entry(position, data).header else b"") + b"\n")
    }


async def _batches(journal: Journal) -> Iterator[list[int]]:
    return sliced(await positions(journal), READ_AHEAD)


async def _raw(journal: Journal, batch: list[int]) -> list[tuple[int, bytes]]:
    found = await asyncio.gather(*(journal.store.get(journal.key(position)) for position in batch))
    return [(position, data) for position, data in zip(batch, found, strict=True) if data is not None]
