"""Reading a session's workspace from the store, with no worker."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from sojourn.core import entries
from sojourn.core.errors import NotFound, SojournError
from sojourn.core.wire import Wire
from sojourn.core.workspace import ROOT, Snapshot, spelled
from sojourn.journal.files import snapshot_at
from sojourn.journal.journal import Journal
from sojourn.sessions.backend import Backend
from sojourn.sessions.statuses import find_card, require_content
from sojourn.snapshots import Archive, Entry
from sojourn.snapshots.diff import diff


class StoredFile(Wire):
    path: str
    """Within /workspace. A byte that is not UTF-8 is written as in `\\xe9`."""
    size: int
    link: str | None = None
    """What it points to, if it is a symbolic link."""


@dataclass(frozen=True)
class FileContent:
    """Iterate over it for the bytes, a piece at a time."""

    size: int
    _pieces: AsyncIterator[bytes]

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._pieces

    async def read(self) -> bytes:
        return b"".join([piece async for piece in self])


async def listed(backend: Backend, session: str, at: int | None) -> list[StoredFile]:
    archive, [snapshot] = await _snapshots(backend, session, at)
    return [
        StoredFile(path=spelled(path), size=entry.size, link=spelled(entry.target) or None)
        for path, entry in sorted((await archive.entries(snapshot)).items())
        if entry.kind != "folder"
    ]


async def opened(backend: Backend, session: str, path: str, at: int | None) -> FileContent:
    archive, [snapshot] = await _snapshots(backend, session, at)
    return await _opened(archive, snapshot, path, session, "" if at is None else f" at checkpoint {at}")


async def opened_after(journal: Journal, entry: entries.Entry, path: str) -> FileContent:
    """As that entry left it."""
    position, session = entry.position, journal.name.session
    changes = getattr(entry.event, "changes", None)
    if not (changes and changes.snapshot):
        raise NotFound(f"Entry {position} of session {session} changed no files.")
    return await _opened(
        Archive(journal.store, journal.prefix), changes.snapshot, path, session, f" at entry {position}"
    )


async def _opened(archive: Archive, snapshot: Snapshot, path: str, session: str, when: str) -> FileContent:
    entry = _entry_at(await archive.entries(snapshot), path.removeprefix(f"{ROOT}/"))
    if entry is None or entry.kind != "file":
        found = "" if entry is None else f": that is a {entry.kind}"
        raise NotFound(f"Session {session} has no file {path!r:.300}{when}{found}. `sojourn files` lists them.")
    return FileContent(entry.size, await begun(archive.read(entry)))


async def begun(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """The same pieces, with the first already read, so that most errors come before a download has begun."""
    first = await anext(pieces, b"")

    async def all_pieces() -> AsyncIterator[bytes]:
        yield first
        async for piece in pieces:
            yield piece

    return all_pieces()


async def save(backend: Backend, session: str, folder: Path, at: int | None) -> None:
    archive, [snapshot] = await _snapshots(backend, session, at)
    try:
        await archive.extract(snapshot, folder)
    except OSError as error:
        raise SojournError(
            f"The files could not all be written to {folder}: {error}. Name a new folder that you can write to."
        ) from None


async def patches(backend: Backend, session: str, start: int, at: int | None, binary: bool) -> AsyncIterator[bytes]:
    archive, snapshots = await _snapshots(backend, session, start, at)
    before, after = [await archive.entries(snapshot) for snapshot in snapshots]
    async for patch in diff(archive, before, after, binary=binary):
        yield patch


async def _snapshots(backend: Backend, session: str, *checkpoints: int | None) -> tuple[Archive, list[Snapshot]]:
    card = await find_card(backend, session)
    await require_content(backend, card, "files")
    journal, snapshots = backend.journal(card.journal), []
    for checkpoint in checkpoints:
        if (snapshot := await snapshot_at(journal, checkpoint, card.entries)) is None:
            raise NotFound(
                f"Session {session} has no files: its agent had no `workspace`, or the setup did not finish."
            )
        snapshots.append(snapshot)
    return Archive(backend.store, journal.prefix), snapshots


def _entry_at(tree: Mapping[str, Entry], path: str) -> Entry | None:
    if path in tree or "\\x" not in path:
        return tree.get(path)
    return next((entry for name, entry in tree.items() if spelled(name) == path), None)
