"""Finding a call by the key that its tool chose, and keeping a result that comes before any call has that key.

A call writes its claim and then looks for a result. A sender writes its result and then looks for a claim. So one of
the two sees the other, and moves the result to the call's mailbox. Paths hold digests, never a key or an owner.
"""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from sojourn.core.text import fingerprint
from sojourn.journal.documents import read_document
from sojourn.journal.mailbox import Address, Mailbox, Result, Wake
from sojourn.store import Store

KEPT_FOR = timedelta(hours=24)
UNCLAIMED = "unclaimed"
_PAGE = 1_000

Outcome = Literal["delivered", "kept", "duplicate"]


@dataclass(frozen=True)
class Completion:
    session: str | None
    """None while no call has the key."""
    outcome: Outcome


@dataclass(frozen=True)
class ResultKey:
    store: Store
    owner: str | None
    key: str

    async def claim(self, address: Address, now: datetime) -> bool:
        """Give the key to the call, with any result that is waiting under it. False if another call has had it."""
        if not await self.store.create(self._claim, address.encode()) and await self._claimant() != address:
            return False
        if early := await self._unclaimed(now):
            await Mailbox(self.store, address).put(early, if_earlier=True)
            await self._forget()
        return True

    async def complete(self, result: Result, wake: Wake) -> Completion:
        """Raises Gone if the call that has the key can no longer take a result."""
        if (address := await self._claimant()) is None:
            if not (repeated := await self._unclaimed(result.at)):
                # Each has a path of its own, so that a sweep never deletes one that has just replaced a stale one.
                name = f"{self._digest}.{_stamp(result.at)}.{result.id}"
                await self.store.put(f"{unclaimed_of(self.owner)}/{name}", result.encode())
            if (address := await self._claimant()) is None:
                return Completion(None, "duplicate" if repeated else "kept")
        early = await self._unclaimed(result.at)
        outcome = await Mailbox(self.store, address).deliver(early or result, wake, if_earlier=early is not None)
        if early:
            await self._forget()
        return Completion(address.journal.session, outcome if (early or result).id == result.id else "duplicate")

    @property
    def _digest(self) -> str:
        return fingerprint(self.owner, self.key, length=40)

    @property
    def _claim(self) -> str:
        return f"keys/{self._digest}"

    async def _claimant(self) -> Address | None:
        return await read_document(Address, self.store, self._claim)

    async def _paths(self, since: str = "") -> list[str]:
        """Oldest first. There is more than one only if senders raced, or one is stale."""
        start = f"{unclaimed_of(self.owner)}/{self._digest}."
        listed = await self.store.list(unclaimed_of(self.owner), after=start + since, limit=100)
        return [path for path in listed if path.startswith(start)]

    async def _unclaimed(self, now: datetime) -> Result | None:
        paths = await self._paths(_stamp(now - KEPT_FOR))
        return await read_document(Result, self.store, paths[0]) if paths else None

    async def _forget(self) -> None:
        for path in await self._paths():
            await self.store.delete(path)


def unclaimed_of(owner: str | None) -> str:
    return f"{UNCLAIMED}/{fingerprint(owner, length=24)}"


async def sweep(store: Store, now: datetime) -> None:
    """Delete the results that no call has claimed in time."""
    async for path in unclaimed(store, UNCLAIMED, now - KEPT_FOR):
        await store.delete(path)


async def unclaimed(store: Store, prefix: str, before: datetime | None) -> AsyncIterator[str]:
    after = ""
    while paths := await store.list(prefix, after=after, limit=_PAGE):
        for path in paths:
            if before is None or path.partition(".")[2] < _stamp(before):
                yield path
        after = paths[-1]


def _stamp(at: datetime) -> str:
    return f"{round(at.timestamp() * 1e6):017d}"
