"""A batch in the store. Its plan is written last, and the first plan to be written under an id stands for ever."""

import asyncio
import secrets
from bisect import bisect_right
from collections.abc import Iterator

from pydantic import TypeAdapter

from sojourn.agent import chat_ids, checks
from sojourn.agent.batch import Batch
from sojourn.agent.uploads import inline_or_upload
from sojourn.core.batches import BatchStatus, Progress
from sojourn.core.boundary import SharedBudget
from sojourn.core.entries import Unreadable
from sojourn.core.errors import Refused
from sojourn.core.inputs import Membership, SessionInput, Upload
from sojourn.core.wire import Wire
from sojourn.journal.documents import parse_document, read_document
from sojourn.store import Store, segment

PAGE_BYTES = 500_000


class Member(Wire):
    """A start. Its upload is made only as it starts."""

    input: SessionInput
    upload: Upload | None = None


_PAGE = TypeAdapter(list[Member])


class Plan(Wire):
    id: str
    agent: str
    starts: int
    usd: float | None = None
    running: int
    has_then: bool
    named: dict[int, str]
    """The ids that were given, by number."""
    token: str
    """Tells its pages from those of a rival for the id."""
    pages: list[int]
    """The number that each begins with."""

    @property
    def total(self) -> int:
        return self.starts + self.has_then

    def session(self, number: int) -> str:
        return self.named.get(number) or f"{self.id}.{number + 1 if number < self.starts else 'then'}"

    def status(self, progress: Progress) -> BatchStatus:
        return BatchStatus(
            id=self.id,
            agent=self.agent,
            state="closed" if progress.over else "running",
            detail=progress.stopped_by and f"Stopped by {progress.stopped_by}.",
            total=self.total,
            running=len(progress.open),
            closed=progress.closed,
            usd=progress.usd,
            unconfirmed_usd=progress.unconfirmed_usd,
            budget=self.usd,
            then=self.session(self.starts) if self.has_then else None,
        )


class StoredBatch:
    def __init__(self, store: Store, id: str) -> None:
        self._store, self._id, self._prefix = store, id, f"batches/{segment(id)}"

    async def plan(self) -> Plan | None:
        return await read_document(Plan, self._store, f"{self._prefix}/plan")

    async def save(self, agent: str, batch: Batch, by: str | None) -> bool:
        """False if another came first. Raises Refused, having written nothing, if any start is bad."""
        pages = await asyncio.to_thread(lambda: dict(_pages(self._id, agent, batch, by)))
        plan = Plan(
            id=self._id,
            agent=agent,
            starts=len(batch.starts),
            usd=batch.usd,
            running=batch.running,
            has_then=batch.then is not None,
            named={number: start.id for number, start in enumerate(batch.all_starts) if start.id},
            token=secrets.token_hex(8),
            pages=list(pages),
        )
        checks.unique(map(plan.session, range(plan.total)), "of the batch's sessions", "give each an id of its own")
        own = f"{self._prefix}/starts/{plan.token}"
        await asyncio.gather(*(self._store.create(f"{own}/{first}", page) for first, page in pages.items()))
        if await self._store.create(f"{self._prefix}/plan", plan.encode()) or await self.plan() == plan:
            return True
        await self._store.delete(own)
        return False

    async def page_with(self, plan: Plan, number: int) -> dict[int, Member]:
        first, key = self._page_of(plan, number)
        if (data := await self._store.get(key)) is None:
            raise self.missing()
        return dict(enumerate(await asyncio.to_thread(_PAGE.validate_json, data), first))

    async def erase_start(self, session: str) -> None:
        """Of a session that has run, and so will never be started again."""
        plan = await self.plan() if await self._store.list(f"{self._prefix}/starts", limit=1) else None
        if plan is None:
            return
        number = next(number for number in range(plan.total) if plan.session(number) == session)
        first, key = self._page_of(plan, number)

        def change(data: bytes | None) -> bytes | None:
            if data is None:
                return None
            members = _PAGE.validate_json(data)
            members[number - first] = Member(input=SessionInput(agent=plan.agent, message="Erased."))
            return _joined([member.encode() for member in members])

        await self._store.update(key, change)

    async def progress(self) -> Progress | None:
        """As last shown, for readers. None until a worker has taken the batch up."""
        return await read_document(Progress, self._store, f"{self._prefix}/progress")

    async def show(self, progress: Progress) -> None:
        """A worker that was given up on cannot take back the end."""
        key = f"{self._prefix}/progress"

        def change(data: bytes | None) -> bytes | None:
            old = parse_document(Progress, key, data)
            return None if old and old.over else progress.encode()

        await self._store.update(key, change)

    async def stop(self, by: str) -> None:
        """Its activity hears of the signal only at its next heartbeat, but looks here before each start."""
        await self._store.create(f"{self._prefix}/stopped", by.encode())

    async def stopped_by(self) -> str | None:
        by = await self._store.get(f"{self._prefix}/stopped")
        return by.decode() if by else None

    async def delete_starts(self) -> None:
        await self._store.delete(f"{self._prefix}/starts")

    def missing(self) -> Unreadable:
        return Unreadable(
            f"The store at {self._store.location} lacks the starts of batch {self._id}. "
            "Give the sender and the workers the same SOJOURN_STORE."
        )

    def _page_of(self, plan: Plan, number: int) -> tuple[int, str]:
        """The number that it begins with, and its key."""
        first = plan.pages[bisect_right(plan.pages, number) - 1]
        return first, f"{self._prefix}/starts/{plan.token}/{first}"


def _joined(members: list[bytes]) -> bytes:
    return b"[" + b",".join(members) + b"]"


def _pages(id: str, agent: str, batch: Batch, by: str | None) -> Iterator[tuple[int, bytes]]:
    membership = Membership(id=id, budget=None if batch.usd is None else SharedBudget(batch=id, usd=batch.usd))
    first, page, size = 0, [], 0
    for number, start in enumerate(batch.all_starts):
        try:
            message = inline_or_upload(start.message, start.files)
            text, upload = ("to come", message) if isinstance(message, Upload) else (message, None)
            given = start.as_input(agent, {"message": text, "by": by})
            chat_ids.require_own(start.id or id, given.owner, by)
        except Refused as problem:
            raise Refused(f"start {number + 1} of the batch: {problem}") from None
        given.batch = membership
        page.append(Member(input=given, upload=upload).encode())
        size += len(page[-1])
        if size >= PAGE_BYTES or number == len(batch.starts) + bool(batch.then) - 1:
            yield first, _joined(page)
            first, page, size = number + 1, [], 0
