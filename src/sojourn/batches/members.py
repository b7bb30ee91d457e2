"""A batch's sessions, as Temporal has them or, once it has forgotten them, the store."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime

from temporalio.client import Client, WorkflowExecution, WorkflowFailureError, WorkflowHandle
from temporalio.common import RawValue
from temporalio.service import RPCError, RPCStatusCode

from sojourn.batches.plans import Plan
from sojourn.core import contracts, visibility
from sojourn.core.entries import Unreadable
from sojourn.core.status import CUT_SHORT, Status, cut_short
from sojourn.journal.cards import Card, Cards
from sojourn.journal.counts import recounted
from sojourn.journal.journal import Journal
from sojourn.journal.restore import restore, status_from_card
from sojourn.store import Store

READ_AT_ONCE = 32

Visit = Callable[[str], Awaitable[None]]


class Members:
    def __init__(self, client: Client, store: Store, plan: Plan) -> None:
        self._client, self._store, self._cards, self._plan = client, store, Cards(store), plan

    async def results(self) -> list[Status]:
        """One for each start, in order, with its whole reply. It waits for any that is open."""
        gate = asyncio.Semaphore(READ_AT_ONCE)

        async def whole(session: str) -> Status:
            async with gate:
                status = await self.result(session) or self._without_one(session, "stopped", "It was never started.")
                with suppress(Unreadable):
                    return await restore(Journal(self._store, status.journal), status)
                return status

        return await asyncio.gather(*(whole(self._plan.session(number)) for number in range(self._plan.starts)))

    async def result(self, session: str, visit: Visit | None = None, *, is_ours: bool = False) -> Status | None:
        """The last status of the session or, if it hands off, its successor, with all that they spent.

        None if there is no such session. `visit` is called with each of them before it is waited for.
        """
        status = await self._closed(session, visit, is_ours=is_ours)
        while status and status.successor and (last := await self._closed(status.successor, visit, after=status.id)):
            status = last.model_copy(update={"spent": status.spent + last.spent})
        return status

    async def _closed(
        self, session: str, visit: Visit | None, *, is_ours: bool = False, after: str | None = None
    ) -> Status | None:
        """Of the session with that id that the batch started, or that the session `after` handed off to."""
        handle, root, run = self._client.get_workflow_handle(session, result_type=RawValue), self._plan.id, None

        def is_its_run(run: WorkflowExecution) -> bool:
            is_successor = after is not None and run.parent_id == after  # It has no root until it has opened.
            return is_successor or run.typed_search_attributes.get(visibility.ROOT) == visibility.keyword(root)

        def is_its_card(card: Card) -> bool:
            return card.batch == root or (card.source is not None and card.source.session == after)

        try:
            if is_ours or is_its_run(run := await handle.describe()):
                if visit:
                    await visit(session)
                status = await self._last_status(handle)
                # Temporal deletes an erased session's history in the background.
                card = await self._cards.get(status.journal) if status.entries and not is_ours else None
                return await (self._recorded(card) if card and card.erased_at else recounted(self._store, status))
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
        # Temporal has forgotten it, or the id's latest session is not the batch's: someone may have continued it.
        cards = await self._cards.of(session)
        if card := next(filter(is_its_card, cards), None):
            return await self._recorded(card)
        taken = f"It was not started: the id {session} is another session's."
        return self._without_one(session, "error", taken) if run or cards else None

    async def _last_status(self, handle: WorkflowHandle[None, RawValue]) -> Status:
        try:
            return contracts.unpack_status(await handle.result())
        except WorkflowFailureError as failure:
            if status := contracts.status_in_failure(failure):
                return status
        run, ending = await handle.describe(), ("stopped", f"{CUT_SHORT}.")
        if run.close_time and (memo := await run.memo_value(visibility.MEMO, None, type_hint=RawValue)):
            return cut_short(contracts.unpack_status(memo), *ending)
        return self._without_one(handle.id, *ending)

    async def _recorded(self, card: Card) -> Status:
        """A damaged journal spoils only its own result."""
        try:
            status = await recounted(self._store, await status_from_card(self._store, card))
        except Unreadable as problem:
            status = card.as_status(f"Its result and spend are unknown. {problem}")
        if not status.entries:  # The card alone does not say these.
            successor = await self._cards.successor_of(card.journal)
            status.root, status.successor = self._plan.id, successor.journal.session if successor else None
        return status

    def _without_one(self, session: str, reason: str, detail: str) -> Status:
        about = {"id": session, "run": "", "root": self._plan.id, "agent": self._plan.agent}
        return Status.model_validate(
            about | {"state": "closed", "stop_reason": reason, "detail": detail, "started_at": datetime.now(UTC)}
        )
