"""Making a folder hold a tree, by changing only what differs."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from stat import S_IMODE, S_IRWXU, S_ISDIR

from sojourn.snapshots.folder import Folder, Stamp, file_stamp, folder_stamp
from sojourn.snapshots.tasks import in_thread, side_by_side
from sojourn.snapshots.tree import CHUNK_BYTES, Chunk, Entry, Pack, Tree, digest_of, parent_of

PACKS_AT_ONCE = 8
WRITERS = 2
"""One runs Python while the other is in the kernel. More would spend their time handing each other the GIL."""
_ZEROS = digest_of(bytes(CHUNK_BYTES))
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL

Unpack = Callable[[str, Pack], Awaitable[memoryview]]


class Restore:
    def __init__(self, folder: Folder, tree: Tree) -> None:
        self._folder, self._fd, self._wanted, self._packs = folder, folder.fd, tree.entries, tree.packs
        self._stamps: dict[str, Stamp] = {}
        self._missing: list[str] = []
        self._touched: set[str] = set()
        self._pieces: dict[str, list[tuple[Chunk, str, int]]] = defaultdict(list)
        """For each pack, its chunks with the path and the position at which each belongs."""

    def keep(self, found: Mapping[str, Stamp], stamps: Mapping[str, Stamp], known: Mapping[str, Entry]) -> None:
        """Keep what is right of all that was `found`, and remove the rest.

        A path whose stamp is still the one in `stamps` holds what `known` says.
        """
        for path, stamp in found.items():
            entry = self._wanted.get(path)
            if entry and stamp == stamps.get(path) and entry.same_as(known[path]):
                self._stamps[path] = stamp
            elif entry and entry.kind == "folder" and S_ISDIR(stamp[0]):
                self._stamps[path] = stamp
                self._touched.add(path)
            else:
                # A file is replaced and never changed in place, since it may have other names.
                self._folder.remove(path)
                self._touched.add(parent_of(path))

    async def fill(self, unpack: Unpack) -> dict[str, Stamp]:
        """Write all that was not kept, and return the stamps of the whole tree."""
        prepared, writing = asyncio.Event(), asyncio.Semaphore(WRITERS)

        async def prepare() -> None:
            await in_thread(self._prepare)
            prepared.set()

        async def restore(pack: str, pieces: list[tuple[Chunk, str, int]]) -> None:
            content = await unpack(pack, self._packs[pack])
            await prepared.wait()
            async with writing:
                await in_thread(self._write, pieces, content)

        await in_thread(self._plan)
        async with side_by_side(PACKS_AT_ONCE) as start:
            await start(prepare())  # While the first packs are on their way.
            for pack, pieces in self._pieces.items():
                await start(restore(pack, pieces))
        await in_thread(self._finish)
        return self._stamps

    def _plan(self) -> None:
        self._missing = sorted(self._wanted.keys() - self._stamps.keys())
        for path in self._missing:
            position = 0
            for chunk in self._wanted[path].chunks:
                if chunk.digest != _ZEROS:  # Left as a hole.
                    self._pieces[chunk.pack].append((chunk, path, position))
                position += chunk.size

    def _prepare(self) -> None:
        for path in self._missing:
            entry = self._wanted[path]
            self._touched.add(parent_of(path))
            if entry.kind == "folder":
                os.mkdir(path, S_IRWXU, dir_fd=self._fd)
                self._touched.add(path)
            elif entry.kind == "file" and not _in_one_piece(entry):
                os.close(os.open(path, _NEW_FILE, 0o600, dir_fd=self._fd))

    def _write(self, pieces: list[tuple[Chunk, str, int]], content: memoryview) -> None:
        for chunk, path, position in pieces:
            entry, data = self._wanted[path], content[chunk.offset : chunk.offset + chunk.size]
            whole = _in_one_piece(entry)
            fd = os.open(path, _NEW_FILE if whole else os.O_WRONLY | os.O_NOFOLLOW, entry.mode, dir_fd=self._fd)
            try:
                while data:
                    written = os.pwrite(fd, data, position)
                    data, position = data[written:], position + written
                if whole:
                    self._seal(fd, path, entry)
            finally:
                os.close(fd)

    def _seal(self, fd: int, path: str, entry: Entry) -> None:
        os.utime(fd, ns=(entry.mtime_ns, entry.mtime_ns))
        if S_IMODE((status := os.fstat(fd)).st_mode) != entry.mode:
            os.fchmod(fd, entry.mode)
            status = os.fstat(fd)
        self._stamps[path] = file_stamp(status)

    def _finish(self) -> None:
        for path in self._missing:
            entry = self._wanted[path]
            if entry.kind == "file" and not _in_one_piece(entry):
                fd = os.open(path, os.O_WRONLY | os.O_NOFOLLOW, dir_fd=self._fd)
                try:
                    os.ftruncate(fd, entry.size)
                    self._seal(fd, path, entry)
                finally:
                    os.close(fd)
            elif entry.kind == "link":
                # After every file and folder: where two names can mean the same, nothing is made through a link.
                os.symlink(entry.target, path, dir_fd=self._fd)
                os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns), dir_fd=self._fd, follow_symlinks=False)
                self._stamps[path] = file_stamp(os.lstat(path, dir_fd=self._fd))
        # Children first, since a folder's mode may shut the worker out of it.
        for path in sorted({*self._touched, *self._folder.unlocked} - {""}, reverse=True):
            entry = self._wanted[path]
            os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns), dir_fd=self._fd)
            os.chmod(path, entry.mode, dir_fd=self._fd)
            self._stamps[path] = folder_stamp(file_stamp(os.lstat(path, dir_fd=self._fd)))


def _in_one_piece(entry: Entry) -> bool:
    return len(entry.chunks) == 1 and entry.chunks[0].digest != _ZEROS
