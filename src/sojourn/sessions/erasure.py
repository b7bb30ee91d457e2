"""Erasing closed sessions, down to a tombstone and the headers that their audit needs.

Descendants go first, and each tombstone is written before anything is deleted and finished afterwards. So whatever
selected a session still selects all that is left of it, should the work be cut short.
"""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

from sojourn.batches.plans import StoredBatch
from sojourn.core.audit import anchor_of
from sojourn.core.entries import Unreadable
from sojourn.core.errors import Refused
from sojourn.core.wire import Name, Wire, parse
from sojourn.journal import stored
from sojourn.journal.cards import LATE_WRITE_SECONDS, Card, Counts
from sojourn.journal.counts import recounted
from sojourn.sessions.audit import anchor_in_temporal
from sojourn.sessions.backend import Backend, Run
from sojourn.sessions.erasure_plan import Erasure, SessionSummary, closed_at
from sojourn.sessions.runs import Runs
from sojourn.sessions.statuses import status_of
from sojourn.usage.ledger import Ledger

DELETION_SECONDS = 10
"""How long to wait for Temporal, which deletes in the background. An embedded server stops when its users do."""


class _Actor(Wire):
    by: Name


async def erase(backend: Backend, plan: Erasure, by: str) -> Erasure:
    by, clock = parse(_Actor, {"by": by}).by, asyncio.get_running_loop().time
    cards = [await _erase(backend, session, by) for session in plan.sessions]
    await asyncio.gather(*map(backend.store.delete, plan.unclaimed))
    began = clock()
    deadline = began + DELETION_SECONDS
    lingering = [s.id for s in plan.sessions if not await Runs(backend.client, s.journal).are_gone(deadline)]
    await asyncio.sleep(began + LATE_WRITE_SECONDS - clock() if cards else 0)
    for card in cards:
        await stored.erase_content(backend.journal(card.journal))
        card.owner = card.erasing = None
        await backend.cards.replace(card)
    return plan.model_copy(update={"done": True, "lingering": lingering})


async def _erase(backend: Backend, session: SessionSummary, by: str) -> Card:
    runs, card = Runs(backend.client, session.journal), await backend.cards.get(session.journal)
    card = card or Card(
        journal=session.journal, agent=session.agent, owner=session.owner, started_at=session.started_at
    )
    if card.erased_at is None:
        await _write_tombstone(backend, card, await runs.latest(), by)
    await stored.erase_content(backend.journal(card.journal))
    if card.batch:
        await StoredBatch(backend.store, card.batch).erase_start(card.journal.session)
    if upload := await runs.first_upload():
        await backend.store.delete(upload)
    await runs.delete()
    return card


async def _write_tombstone(backend: Backend, card: Card, run: Run | None, by: str) -> None:
    with suppress(Unreadable):
        status = await recounted(backend.store, await status_of(backend, card))
        if status.state != "closed":
            raise Refused(f"Session {status.id} is open again; stop it, and erase once more.")
        card.stop_reason, card.counts = status.stop_reason, Counts.model_validate(status, from_attributes=True)
    card.closed_at = await closed_at(backend, card)  # A terminated session never set it.
    await Ledger(backend.store).close_account(card, card.closed_at)
    if run:
        card.anchor = await anchor_in_temporal(run)
    else:
        entries = await stored.inspect_entries(backend.journal(card.journal))
        card.anchor = anchor_of(card.journal.run, {entry.position: entry.link for entry in entries})
    card.erased_at, card.erased_by, card.erasing = datetime.now(UTC), by, True
    await backend.cards.replace(card)
