"""A store in a folder, one file to a key.

Data is written to a hidden draft beside its file and synced, and only then takes the key's name: by a
hard link, which fails if the name is taken, or by a rename, which replaces it. Whatever replaces or
removes a file holds a lock, which the system releases if the process dies.

A folder that the store makes is private to the user. One made beforehand passes its permissions on.
"""

import os
import secrets
import shutil
import stat
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path

from filelock import FileLock

from sojourn.store.base import Change, ThreadedStore, is_key

# Removing a lock's file would race with taking it, so all keys share a fixed number of them.
LOCKS = 64
LOCK_TIMEOUT_SECONDS = 30


class FolderStore(ThreadedStore):
    def __init__(self, root: Path) -> None:
        super().__init__(str(root))
        self._root = root

    def _get(self, key: str) -> bytes | None:
        with self._reporting(), self._unless_absent(), suppress(IsADirectoryError):
            return (self._root / key).read_bytes()
        return None

    def _create(self, key: str, data: bytes) -> bool:
        path = self._root / key
        with self._reporting(), self._draft(path, data) as draft:
            try:
                os.link(draft, path)
            except FileExistsError:
                return False
            return True

    def _put(self, key: str, data: bytes) -> None:
        with self._locked(key):
            self._replace(key, data)

    def _update(self, key: str, change: Change) -> None:
        with self._locked(key):
            data = change(self._get(key))
            if data is not None:
                self._replace(key, data)

    def _list(self, under: str, after: str, limit: int | None) -> list[str]:
        with self._reporting():
            return list(islice(self._walk(under, after), limit))

    def _delete(self, prefix: str) -> None:
        path = self._root / prefix
        with self._reporting(), self._unless_absent():
            # A writer that was killed leaves its draft, and that holds the data too.
            for draft in path.parent.glob(f".{path.name}~*"):
                with self._locked(prefix):  # A put or an update that is still alive holds it.
                    draft.unlink(missing_ok=True)
            is_folder = stat.S_ISDIR(path.lstat().st_mode)
            with self._locked(prefix):
                if is_folder:
                    _remove_tree(path)
                else:
                    path.unlink()
            _sync_folder(path.parent)

    def _replace(self, key: str, data: bytes) -> None:
        path = self._root / key
        # The lock is held, so one name does for every draft, and the next write clears an abandoned one.
        with self._reporting(), self._draft(path, data, name="next") as draft:
            draft.replace(path)

    def _walk(self, under: str, after: str) -> Iterator[str]:
        names: list[str] = []
        with self._unless_absent(), os.scandir(self._root / under) as entries:
            # With its slash, a folder's name sorts just where the keys inside it do.
            names = [under + entry.name + "/" * entry.is_dir() for entry in entries if is_key(entry.name)]
        for name in sorted(names):
            if not name.endswith("/"):
                if name > after:
                    yield name
            elif name > after or after.startswith(name):
                yield from self._walk(name, after)

    @contextmanager
    def _draft(self, path: Path, data: bytes, *, name: str = "") -> Iterator[Path]:
        """A synced file holding `data`. The name that the caller gives it is synced on the way out."""
        folder = path.parent
        mode = self._prepare(folder)
        draft = folder / f".{path.name}~{name or secrets.token_hex(8)}"
        if name:
            draft.unlink(missing_ok=True)
        try:
            with _opened(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as file:
                os.fchmod(file, mode & 0o644)
                rest = memoryview(data)
                while rest:
                    rest = rest[os.write(file, rest) :]
                os.fsync(file)
            yield draft
        finally:
            draft.unlink(missing_ok=True)
        _sync_folder(folder)

    @contextmanager
    def _locked(self, key: str) -> Iterator[None]:
        path = self._root / ".locks" / str(zlib.crc32(key.encode()) % LOCKS)
        with ExitStack() as held:
            with self._reporting():
                lock = FileLock(path, mode=self._prepare(path.parent) & 0o666)
                held.enter_context(lock.acquire(LOCK_TIMEOUT_SECONDS, poll_interval=0.005))
            yield

    def _prepare(self, folder: Path) -> int:
        """Make `folder` if it is missing, and return its permissions, which come from the root's."""
        with suppress(FileNotFoundError):
            return stat.S_IMODE(folder.stat().st_mode)
        if folder == self._root:
            folder.parent.mkdir(parents=True, exist_ok=True)
            mode = 0o700
        else:
            mode = self._prepare(folder.parent)
        with suppress(FileExistsError):
            folder.mkdir(mode)
            folder.chmod(mode)  # mkdir's mode is narrowed by the umask.
        _sync_folder(folder.parent)
        return mode

    @contextmanager
    def _unless_absent(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            pass
        except NotADirectoryError:
            # Under a key there is nothing; but a root that is a file is a fault, not an empty store.
            if not self._root.is_dir():
                raise

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._unavailable(error, "Check that it is a writable folder with free space.") from error


def _remove_tree(folder: Path) -> None:
    with suppress(FileNotFoundError):
        while folder.lstat():  # From Python 3.14 on, `exists` takes any fault for absence.
            with suppress(FileNotFoundError):  # Someone else removed a part of it first.
                shutil.rmtree(folder)


def _sync_folder(folder: Path) -> None:
    with _opened(folder, os.O_RDONLY) as descriptor:
        os.fsync(descriptor)


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
