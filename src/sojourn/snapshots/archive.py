"""One session's stored files."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import closing
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

from sojourn.core.entries import Unreadable
from sojourn.core.errors import Refused, SojournError
from sojourn.core.workspace import Snapshot
from sojourn.snapshots import objects
from sojourn.snapshots.folder import Folder
from sojourn.snapshots.objects import Manifest
from sojourn.snapshots.restore import PACKS_AT_ONCE, Restore
from sojourn.snapshots.tasks import in_thread, side_by_side
from sojourn.snapshots.tree import Chunk, Entry, Layer, Pack, Tree, digest_of, parent_of
from sojourn.store import Store

T = TypeVar("T")


class Archive:
    """Whatever reads from it raises `Unreadable`, naming the key, if an object is missing or damaged."""

    def __init__(self, store: Store, prefix: str) -> None:
        self._store, self.prefix = store, prefix

    async def entries(self, snapshot: Snapshot) -> Mapping[str, Entry]:
        """Every file, folder and link, by its path."""
        return (await self.tree(snapshot)).entries

    async def read(self, entry: Entry) -> AsyncIterator[bytes]:
        """A file's bytes, with one pack in memory at a time."""
        for pack, run in groupby(entry.chunks, attrgetter("pack")):
            chunks = list(run)
            content = await self._chunks(pack, chunks)
            for chunk in chunks:
                yield bytes(content[chunk])

    async def read_all(self, entries: Collection[Entry]) -> dict[Entry, bytes]:
        """For files that fit in memory together. Each pack is downloaded once."""
        wanted: dict[str, list[Chunk]] = defaultdict(list)
        for entry in entries:
            for chunk in entry.chunks:
                wanted[chunk.pack].append(chunk)
        content: dict[Chunk, bytes] = {}
        for pack, chunks in wanted.items():
            content |= {chunk: bytes(data) for chunk, data in (await self._chunks(pack, chunks)).items()}
        return {entry: b"".join(content[chunk] for chunk in entry.chunks) for entry in entries}

    async def extract(self, snapshot: Snapshot, folder: Path) -> None:
        """Write the tree into a folder that is missing or empty."""
        tree = await self.tree(snapshot)
        await in_thread(_make_empty, folder)
        with closing(Folder(folder)) as target:
            await Restore(target, tree).fill(self.unpack)

    async def problems(self, snapshots: Iterable[Snapshot]) -> list[str]:
        """One sentence for each object that those snapshots are made of, and that is missing or damaged."""
        problems: list[str] = []
        seen: set[Snapshot] = set()
        packs: dict[str, Pack] = {}

        async def check_chain(snapshot: Snapshot | None) -> None:
            while snapshot and snapshot not in seen:
                seen.add(snapshot)
                try:
                    manifest, _ = await self._manifest(snapshot)
                except Unreadable as error:
                    problems.append(str(error))
                    return
                packs.update(manifest.packs)
                snapshot = manifest.parent

        async def check_pack(pack: str) -> None:
            try:
                await self.unpack(pack, packs[pack])
            except Unreadable as error:
                problems.append(str(error))

        async with side_by_side(PACKS_AT_ONCE) as start:
            for snapshot in snapshots:
                await start(check_chain(snapshot))
        async with side_by_side(PACKS_AT_ONCE) as start:
            # A snapshot's digest has covered the pack that shares its object.
            for pack in packs.keys() - {snapshot.name for snapshot in seen}:
                await start(check_pack(pack))
        return sorted(problems)

    async def tree(self, snapshot: Snapshot) -> Tree:
        chain: list[tuple[Manifest, Layer]] = []
        below: Snapshot | None = snapshot
        while below:
            chain.append(await self._manifest(below))
            below = chain[-1][0].parent
        try:
            return await in_thread(_stacked, chain[::-1])
        except ValueError:
            raise self._unreadable(snapshot.name, "is damaged") from None

    async def unpack(self, name: str, pack: Pack) -> memoryview:
        """Checked as a whole. A digest for each chunk would keep taking the GIL from the thread that writes files."""
        return await self._get(name, lambda data: objects.pack_in(data, pack))

    async def create(self, name: str, data: bytes) -> None:
        key = f"{self.prefix}/{name}"
        if not await self._store.create(key, data) and await self._store.get(key) != data:
            raise SojournError(f"{key} already holds other files. Give each save a stem of its own.")

    async def _chunks(self, pack: str, chunks: Iterable[Chunk]) -> dict[Chunk, memoryview]:
        """Those of one pack, each checked against its digest."""

        def decode(data: bytes) -> dict[Chunk, memoryview]:
            content = objects.pack_in(data, None)
            return {chunk: objects.chunk_in(content, chunk) for chunk in set(chunks)}

        return await self._get(pack, decode)

    async def _manifest(self, snapshot: Snapshot) -> tuple[Manifest, Layer]:
        def decode(data: bytes) -> tuple[Manifest, Layer]:
            if digest_of(data) != snapshot.digest:
                raise ValueError
            manifest = objects.manifest_in(data)
            return manifest, Layer(snapshot, frozenset(manifest.entries), objects.manifest_bytes(data))

        return await self._get(snapshot.name, decode)

    async def _get(self, name: str, decode: Callable[[bytes], T]) -> T:
        data = await self._store.get(f"{self.prefix}/{name}")
        if data is None:
            raise self._unreadable(name, "is missing")
        try:
            return await in_thread(decode, data)
        except objects.LaterFormat:
            raise self._unreadable(name, "is damaged or from a later release", ", or upgrade Sojourn") from None
        except ValueError:
            raise self._unreadable(name, "is damaged") from None

    def _unreadable(self, name: str, fault: str, other_remedy: str = "") -> Unreadable:
        return Unreadable(
            f"{self.prefix}/{name}, which holds workspace files, {fault}. Restore it from a backup{other_remedy}."
        )


def _stacked(chain: list[tuple[Manifest, Layer]]) -> Tree:
    latest: dict[str, Entry | None] = {}
    packs: dict[str, Pack] = {}
    for manifest, _ in chain:
        latest |= manifest.entries
        if any(packs.setdefault(name, pack) != pack for name, pack in manifest.packs.items()):
            raise ValueError
    entries = {path: entry for path, entry in latest.items() if entry}
    folders = {"", *(path for path, entry in entries.items() if entry.kind == "folder")}
    if not all(parent_of(path) in folders for path in entries):
        raise ValueError  # It would be written through a link.
    return Tree(entries, packs, tuple(layer for _, layer in chain))


def _make_empty(folder: Path) -> None:
    if not folder.is_symlink() and not folder.exists():
        folder.mkdir(parents=True)
    elif not folder.is_dir() or any(folder.iterdir()):
        raise Refused(f"{folder} is not an empty folder. Name one that is empty or does not exist yet.")
