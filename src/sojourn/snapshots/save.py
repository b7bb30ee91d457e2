"""Storing what differs between a folder and the tree that it was made from."""

import os
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from functools import partial
from stat import S_ISDIR, S_ISGID, S_ISLNK, S_ISUID

from sojourn.core.workspace import Snapshot
from sojourn.snapshots import merging, objects
from sojourn.snapshots.archive import Archive
from sojourn.snapshots.folder import Folder, Stamp, file_stamp
from sojourn.snapshots.objects import PACK_BYTES, Manifest
from sojourn.snapshots.restore import PACKS_AT_ONCE
from sojourn.snapshots.tasks import in_thread, side_by_side
from sojourn.snapshots.tree import CHUNK_BYTES, MODE_BITS, Chunk, Entry, Layer, Pack, Tree, chunks_of, digest_of

INLINE_BYTES = 256 * 1024
"""A last pack no larger than this shares the manifest's object, so that most saves are one request."""

Filled = tuple[str, bytes]
"""A pack's name and content."""


class Save:
    """It reads and never changes `base`, and of the store's objects it refers only to those that `base` does."""

    def __init__(self, archive: Archive, stem: str, folder: Folder, base: Tree, stamps: dict[str, Stamp]) -> None:
        """`stamps` is what the folder holds now. Reading a locked file changes its stamp, there too."""
        self._archive, self._stem, self._folder, self._base, self._stamps = archive, stem, folder, base, stamps
        self._entries: dict[str, Entry] = {}
        self._chunks: dict[str, Chunk] = {}
        self._live: dict[str, int] = {}
        """The bytes still in use of each old pack."""
        self.changed: set[str] = set()
        """The paths that were added, changed or removed."""
        self.unfaithful: list[str] = []
        """Those with a setuid or setgid bit, which the tree does not have."""
        self._moved: set[str] = set()
        self._packs: dict[str, Pack] = {}
        self._closed = 0
        self._filling = bytearray()
        self._stored_bytes = 0

    async def run(self, earlier_stamps: Mapping[str, Stamp]) -> Tree:
        await self._store(self._read_changes(earlier_stamps))
        if not self.changed and self._base.layers:
            return self._base
        await self._store(self._merge_packs())
        if len(self._filling) > INLINE_BYTES:
            await self._store_pack(*self._close_pack())
        name, data, tree = await in_thread(self._compose)
        await self._archive.create(name, data)
        return tree

    async def _store(self, packs: Iterator[Filled]) -> None:
        async with side_by_side(PACKS_AT_ONCE) as start:
            while pack := await in_thread(lambda: next(packs, None)):
                await start(self._store_pack(*pack))

    async def _store_pack(self, name: str, content: bytes) -> None:
        self._packs[name], frame = await in_thread(objects.packed, content)
        data = objects.encode(None, frame)
        self._stored_bytes += len(data)
        await self._archive.create(name, data)

    def _read_changes(self, earlier_stamps: Mapping[str, Stamp]) -> Iterator[Filled]:
        before = self._base.entries
        self._entries = dict(before)
        self.changed = before.keys() - self._stamps.keys()
        for path in self.changed:
            del self._entries[path]
        suspects = [path for path, stamp in self._stamps.items() if stamp != earlier_stamps.get(path)]
        stored = dict(self._base.chunks or chunks_of(before)) if suspects else {}
        for path in suspects:
            mode, mtime_ns = self._stamps[path][:2]
            if mode & (S_ISUID | S_ISGID):
                self.unfaithful.append(path)
            if S_ISDIR(mode):
                entry = Entry("folder", mode & MODE_BITS, mtime_ns)
            elif S_ISLNK(mode):
                entry = Entry("link", 0o777, mtime_ns, os.readlink(path, dir_fd=self._folder.fd))
            else:
                chunks = []
                for data in self._contents(path):
                    if (digest := digest_of(data)) not in stored:
                        yield from self._make_room(len(data))
                        stored[digest] = self._add(digest, data)
                    chunks.append(stored[digest])
                entry = Entry("file", mode & MODE_BITS, mtime_ns, chunks=tuple(chunks))
            if not entry.same_as(before.get(path)):
                self._entries[path] = entry
                self.changed.add(path)

    def _merge_packs(self) -> Iterator[Filled]:
        """Copy what is still in use from some old packs. The bytes come from the folder, so it costs no request."""
        self._chunks = chunks_of(self._entries)
        used: dict[str, int] = defaultdict(int)
        for chunk in self._chunks.values():
            used[chunk.pack] += chunk.size
        self._live = live = {pack: size for pack, size in used.items() if pack in self._base.packs}
        if not live:
            return
        choose = partial(merging.packs_to_merge, self._entries, self._base.packs, live)
        closed, filled = self._closed, len(self._filling)
        moved = yield from self._copy(set(choose(self._spare(self._packed()))))
        if moved and self._closed == closed and self._spare(self._packed()) < 0:
            # Unlike kinds of data can take more room together than apart. Only what cannot wait is then merged.
            del self._filling[filled:]
            moved = yield from self._copy(set(choose(0)))
        for path in self._moved:
            entry = self._entries[path]
            self._entries[path] = entry._replace(chunks=tuple(moved.get(c.digest, c) for c in entry.chunks))
        self._chunks |= moved

    def _copy(self, packs: set[str]) -> Generator[Filled, None, dict[str, Chunk]]:
        """Returns where those packs' chunks now are, by digest."""
        moved: dict[str, Chunk] = {}
        self._moved.clear()
        for path, entry in self._entries.items() if packs else ():
            positions = {chunk.digest: index for index, chunk in enumerate(entry.chunks) if chunk.pack in packs}
            if not positions:
                continue
            with self._folder.reading(path, self._stamps[path][0]) as fd:
                self._stamps[path] = file_stamp(os.fstat(fd))
                for digest, index in positions.items():
                    if digest not in moved and digest_of(data := _chunk_at(fd, index)) == digest:
                        yield from self._make_room(len(data))
                        moved[digest] = self._add(digest, data)
            self._moved.add(path)
        return moved

    def _packed(self) -> Pack:
        return objects.packed(bytes(self._filling))[0]

    def _contents(self, path: str) -> Iterator[bytes]:
        with self._folder.reading(path, self._stamps[path][0]) as fd:
            size = self._stamps[path][2]
            self._stamps[path] = file_stamp(os.fstat(fd))
            for index in range(-(-size // CHUNK_BYTES)):
                if data := _chunk_at(fd, index):
                    yield data

    def _compose(self) -> tuple[str, bytes, Tree]:
        paths, layers = self.changed | self._moved, self._base.layers
        name, content = self._close_pack()
        self._packs[name], frame = objects.packed(content)
        keep = merging.layers_to_keep(layers, paths, len(self._entries), self._spare(self._packs[name]))
        paths = paths.union(*(layer.paths for layer in layers[keep:])) if keep else set(self._entries)
        listed = {path: self._entries.get(path) for path in sorted(paths)}
        known = {**self._base.packs, **self._packs}
        packs = {chunk.pack: known[chunk.pack] for entry in listed.values() if entry for chunk in entry.chunks}
        parent = layers[keep - 1].snapshot if keep else None

        data = objects.encode(Manifest(parent, packs, listed), frame)
        layer = Layer(Snapshot(name=name, digest=digest_of(data)), frozenset(paths), objects.manifest_bytes(data))
        in_use = {key: pack for key, pack in known.items() if key in self._live or key in self._packs}
        return name, data, Tree(self._entries, in_use, (*layers[:keep], layer), self._chunks)

    def _spare(self, last: Pack) -> int:
        """What will be left of the budget, after that pack and the list of changes."""
        changes = ((self._base.entries.get(path), self._entries.get(path)) for path in self.changed)
        listing = sum(merging.listing_bytes(path, self._entries.get(path)) for path in self.changed | self._moved)
        return merging.budget(changes) - self._stored_bytes - last.stored_bytes - listing - merging.HEADER_BYTES

    def _make_room(self, size: int) -> Iterator[Filled]:
        if len(self._filling) + size > PACK_BYTES:
            yield self._close_pack()

    def _add(self, digest: str, data: bytes) -> Chunk:
        chunk = Chunk(digest, len(data), self._next_name(), len(self._filling))
        self._filling += data
        return chunk

    def _close_pack(self) -> Filled:
        name, content = self._next_name(), bytes(self._filling)
        self._closed += 1
        self._filling.clear()
        return name, content

    def _next_name(self) -> str:
        return f"{self._stem}-{self._closed}"


def _chunk_at(fd: int, index: int) -> bytes:
    return os.pread(fd, CHUNK_BYTES, index * CHUNK_BYTES)
