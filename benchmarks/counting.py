"""A store that counts the requests made of another."""

import builtins
from collections import Counter

from sojourn.store.base import Change, Store


class CountingStore(Store):
    def __init__(self, inner: Store) -> None:
        self.location, self._inner = inner.location, inner
        self.requests: Counter[str] = Counter()

    async def get(self, key: str) -> bytes | None:
        self.requests.update(["reads"])
        return await self._inner.get(key)

    async def create(self, key: str, data: bytes) -> bool:
        self.requests.update(["writes"])
        return await self._inner.create(key, data)

    async def put(self, key: str, data: bytes) -> None:
        self.requests.update(["writes"])
        await self._inner.put(key, data)

    async def update(self, key: str, change: Change) -> None:
        self.requests.update(["reads", "writes"])
        await self._inner.update(key, change)

    async def list(self, prefix: str, *, after: str = "", limit: int | None = None) -> builtins.list[str]:
        self.requests.update(["lists"])
        return await self._inner.list(prefix, after=after, limit=limit)

    async def delete(self, prefix: str) -> None:
        self.requests.update(["lists", "deletes"])
        await self._inner.delete(prefix)
