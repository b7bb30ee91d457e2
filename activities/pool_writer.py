"""Changing pools. All the changes that a worker's sessions have for one pool share a compare-and-swap.

A write that was shared is followed by a pause, in which more changes gather and other workers get their turn.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

from temporalio import activity
from temporalio.service import RPCError, RPCStatusCode

from sojourn.core import contracts
from sojourn.core.contracts import KEEPER, SWEEP_SECONDS, SessionOpen
from sojourn.core.inputs import JournalId
from sojourn.core.pools import TURN, Pool, PoolId
from sojourn.journal.pools import key_of, pool_in

from .retrying_store import HangDetector, RetryingStore
from .session_check import check_session

logger = logging.getLogger("sojourn.session")

T = TypeVar("T")
LONGEST_PAUSE_SECONDS = 0.25


class Workflows:
    """What pools need of Temporal."""

    async def is_open(self, session: JournalId) -> bool:
        return isinstance(await check_session(activity.client(), session), SessionOpen)

    async def wake(self, session: JournalId) -> bool:
        """Have it ask again. False if it has closed."""
        try:
            await activity.client().get_workflow_handle(session.session).signal(TURN, contracts.pack(session))
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return False
        return True

    async def keep(self, pool: PoolId) -> None:
        """Have the task queue's keeper sweep the pool, until it finds nobody waiting."""
        queue = activity.info().task_queue
        await activity.client().start_workflow(
            KEEPER,
            contracts.pack(contracts.SweepTask(pools=[])),
            id=f"sojourn-keeper-{queue}",
            task_queue=queue,
            start_signal="keep",
            start_signal_args=[contracts.pack(pool)],
        )


@dataclass
class _Change:
    apply: Callable[[Pool], Any]
    done: asyncio.Future[Any]


class PoolWriter:
    def __init__(self, detector: HangDetector, in_background: Callable[..., object]) -> None:
        self.workflows = Workflows()
        self._detector, self._in_background = detector, in_background
        self._due: dict[PoolId, list[_Change]] = {}
        self._writing: set[asyncio.Task[None]] = set()
        self._kept_at: dict[PoolId, float] = {}

    async def change(self, pool: PoolId, apply: Callable[[Pool], T]) -> T:
        """Those whose turn it brings are told. `apply` runs in another thread, and perhaps more than once."""
        change = _Change(apply, asyncio.get_running_loop().create_future())
        if pool not in self._due:
            self._writing.add(writing := asyncio.create_task(self._write_all(pool)))
            writing.add_done_callback(self._writing.discard)
        self._due.setdefault(pool, []).append(change)
        result: T = await change.done
        return result

    async def keep(self, pool: PoolId) -> None:
        """Call this after joining its line. The keeper stays for longer than this holds back a second reminder."""
        now = asyncio.get_running_loop().time()
        self._kept_at = {each: at for each, at in self._kept_at.items() if now - at < SWEEP_SECONDS * 0.8}
        if pool not in self._kept_at:
            await self.workflows.keep(pool)
            self._kept_at[pool] = now

    async def wake(self, pool: PoolId, sessions: Iterable[JournalId]) -> None:
        async def tell(session: JournalId) -> None:
            try:
                if not await self.workflows.wake(session):
                    await self.change(pool, lambda found: found.leave(session))
            except Exception as error:
                logger.warning("Session %s will hear of its turn at the next sweep: %s", session.session, error)

        await asyncio.gather(*map(tell, sessions))

    async def _write_all(self, pool: PoolId) -> None:
        clock = asyncio.get_running_loop().time
        try:
            while changes := [change for change in self._due[pool] if not change.done.done()]:
                self._due[pool], began = [], clock()
                try:
                    results = await self._write(pool, changes)
                except Exception as error:
                    results = [error] * len(changes)
                for change, result in zip(changes, results, strict=True):
                    with suppress(asyncio.InvalidStateError):  # Its activity was cancelled.
                        (change.done.set_exception if isinstance(result, Exception) else change.done.set_result)(result)
                saved = (clock() - began) * (len(changes) - 1)
                await asyncio.sleep(min(saved, LONGEST_PAUSE_SECONDS))
        finally:
            del self._due[pool]

    async def _write(self, id: PoolId, changes: list[_Change]) -> list[Any]:
        results: list[Any] = []
        called: dict[str, JournalId] = {}  # Over every try, since one whose response was lost did count.

        def changed(data: bytes | None) -> bytes | None:
            pool = pool_in(data, id, datetime.now(UTC))
            before = data or pool.encode()
            results[:] = [change.apply(pool) for change in changes]
            called.update({session.run: session for session in pool.advance()})
            return None if (after := pool.encode()) == before else after

        await RetryingStore(self._detector).update(key_of(id), changed)
        if called:
            self._in_background(self.wake(id, called.values()))
        return results
