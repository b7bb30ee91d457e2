"""The store's interface, the rules for its keys, and the part that the folder and S3 share."""

import asyncio
import builtins
import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

from sojourn.core.errors import Unavailable

T = TypeVar("T")
Change = Callable[[bytes | None], bytes | None]

THREADS = 32
MAX_KEY_LENGTH = 700  # S3 allows 1,024 bytes, the store's own prefix included.

# No segment starts with a dot, which rules out ".." and leaves such names to the stores themselves.
_SEGMENT = r"[A-Za-z0-9_-][A-Za-z0-9_.-]{0,199}"
_KEY = re.compile(rf"{_SEGMENT}(?:/{_SEGMENT})*")


class StoreUnavailable(Unavailable):
    """The store could not be read or written. A write that raises this may still have happened."""


def segment(text: str) -> str:
    """Any text as one key segment: a readable hint of it, then a digest that tells it from all others.

    The result is lower-case ASCII, so a file system that folds case or Unicode forms merges nothing.
    """
    hint = "-".join(re.findall("[a-z0-9]+", text.lower()))[:40].rstrip("-")
    digest = hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:24]
    return f"{hint}-{digest}" if hint else digest


def is_key(text: str) -> bool:
    return len(text) <= MAX_KEY_LENGTH and _KEY.fullmatch(text) is not None


class Store(ABC):
    """Bytes under keys, shared by every process of a deployment.

    A key is segments joined by "/", each of ASCII letters, digits, "_", "-" and, after the first
    character, "."; `segment` makes one from any text. Any other key raises `ValueError`. Keys are like
    files: one that holds data must not have others under it. A write is all or nothing, and durable
    once it returns. Any failure of I/O raises `StoreUnavailable`.
    """

    location: str

    @abstractmethod
    async def get(self, key: str) -> bytes | None:
        """The data at `key`, or None if there is none."""

    @abstractmethod
    async def create(self, key: str, data: bytes) -> bool:
        """Write `data` unless `key` exists, and say whether it was written. The first writer wins.

        A write whose response was lost is sent again and then meets itself, so False does not prove
        that someone else won. After False, read the key back and go on with what it holds.
        """

    @abstractmethod
    async def put(self, key: str, data: bytes) -> None:
        """Write `data`, replacing whatever is at `key`."""

    @abstractmethod
    async def update(self, key: str, change: Change) -> None:
        """Replace the data at `key` with `change(data)`, losing no other process's write.

        `change` runs in another thread. It returns None to leave things as they are, or raises to
        abort. It is called again after a conflict, which after a lost response is a conflict with its
        own write: a change that must apply only once has to recognise its work.
        """

    @abstractmethod
    async def list(self, prefix: str, *, after: str = "", limit: int | None = None) -> builtins.list[str]:
        """The first `limit` keys greater than `after`, at any depth under `prefix/`, in order.

        An empty prefix stands for the whole store.
        """

    @abstractmethod
    async def delete(self, prefix: str) -> None:
        """Remove that key, or everything under `prefix/`. It is no error if nothing is there."""


class ThreadedStore(Store):
    """A store made of blocking calls. It checks the keys and keeps the calls off the event loop."""

    def __init__(self, location: str) -> None:
        self.location = location
        # Not the loop's default pool, which slow tools could fill.
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="sojourn-store")
        self._queues: WeakValueDictionary[tuple[object, str], asyncio.Lock] = WeakValueDictionary()

    async def get(self, key: str) -> bytes | None:
        return await self._in_thread(self._get, _checked(key))

    async def create(self, key: str, data: bytes) -> bool:
        return await self._in_thread(self._create, _checked(key), data)

    async def put(self, key: str, data: bytes) -> None:
        await self._in_thread(self._put, _checked(key), data)

    async def update(self, key: str, change: Change) -> None:
        # Updates of one key queue here, so that they neither fill the pool nor conflict with each other.
        async with self._queues.setdefault((asyncio.get_running_loop(), key), asyncio.Lock()):
            wanted = True
            try:
                await self._in_thread(self._update, _checked(key), lambda data: change(data) if wanted else None)
            finally:
                wanted = False  # A thread that has been given up on must not make its change afresh, after later ones.

    async def list(self, prefix: str, *, after: str = "", limit: int | None = None) -> builtins.list[str]:
        return await self._in_thread(self._list, f"{_checked(prefix)}/" if prefix else "", after, limit)

    async def delete(self, prefix: str) -> None:
        await self._in_thread(self._delete, _checked(prefix))

    def _in_thread(self, call: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._threads, call, *arguments)

    def _unavailable(self, cause: object, remedy: str) -> StoreUnavailable:
        summary = " ".join(str(cause).split()).rstrip(".")
        return StoreUnavailable(f"The store at {self.location} is unavailable: {summary}. {remedy}")

    @abstractmethod
    def _get(self, key: str) -> bytes | None: ...

    @abstractmethod
    def _create(self, key: str, data: bytes) -> bool: ...

    @abstractmethod
    def _put(self, key: str, data: bytes) -> None: ...

    @abstractmethod
    def _update(self, key: str, change: Change) -> None: ...

    @abstractmethod
    def _list(self, under: str, after: str, limit: int | None) -> builtins.list[str]:
        """`under` is empty or ends with a slash."""

    @abstractmethod
    def _delete(self, prefix: str) -> None: ...


def _checked(key: str) -> str:
    if not is_key(key):
        raise ValueError(f"{key[:100]!r} is not a store key. Make each part of it with segment().")
    return key
