"""Proving what a session may remember and do, and what it did."""

from datetime import UTC, datetime
from typing import Literal

from temporalio.client import WorkflowExecutionStatus

from sojourn.core.audit import Anchor, Fault, StoredEntry, first_fault
from sojourn.core.entries import Header
from sojourn.core.marks import Mark
from sojourn.core.status import has_whole_journal
from sojourn.core.wire import Wire
from sojourn.journal import outline, stored
from sojourn.journal.cards import Card
from sojourn.journal.journal import Journal
from sojourn.journal.survey import Survey
from sojourn.journal.survey_builder import build_survey
from sojourn.sessions.backend import Backend, Run
from sojourn.sessions.runs import Runs
from sojourn.sessions.statuses import require_content, status_in, status_of
from sojourn.snapshots import Archive


class Audit(Wire):
    """The header of every entry that has a readable one."""

    session: str
    run: str
    erased_at: datetime | None = None
    erased_by: str | None = None
    entries: list[Header]


class Verification(Audit):
    ok: bool
    fault: Fault | None = None
    anchor: Anchor | None = None
    anchored_in: Literal["temporal", "tombstone"] | None = None
    """With none, only the journal's consistency with itself was checked."""


async def boundary(backend: Backend, card: Card) -> Survey:
    await require_content(backend, card, "boundary")
    status = await status_of(backend, card)
    return await build_survey(backend.journal(card.journal), status, datetime.now(UTC))


async def audit(backend: Backend, card: Card) -> Audit:
    return _audit(card, await stored.inspect_entries(backend.journal(card.journal)))


async def verify(backend: Backend, card: Card) -> Verification:
    suspected = None
    # An open session writes, and deletes at its close, while it is read. A true fault is found twice.
    while (found := await _verify(backend, card)).fault not in (None, suspected):
        card, suspected = await backend.cards.get(card.journal) or card, found.fault
    return found


async def _verify(backend: Backend, card: Card) -> Verification:
    journal, erased = backend.journal(card.journal), card.erased_at is not None
    run = await Runs(backend.client, card.journal).latest()  # First, so that all its anchor covers is there to be read.
    anchor = await anchor_in_temporal(run) if run else card.anchor if erased else None
    outlined, entries = await outline.marks(journal), await stored.inspect_entries(journal)
    if erased and await stored.holds_content(journal):
        fault: Fault | None = Fault.not_erased(len(entries))
    else:
        blobs = {name: await stored.blob_condition(journal, name) for name in {n for e in entries for n in e.blobs}}
        blobs |= {e.inherited.key: await journal.inheritance.condition(e.inherited) for e in entries if e.inherited}
        fault = first_fault(
            card.journal.run,
            entries,
            blobs,
            anchor,
            erased=erased,
            cleaned_up=card.closed_without_entry,
            at_least=card.entries,
        )
        fault = fault or await _fault_in_files(journal, entries) or _fault_in_outline(outlined, entries)
    anchored_in = "temporal" if run else "tombstone" if anchor else None
    return Verification(
        **dict(_audit(card, entries)), ok=not fault, fault=fault, anchor=anchor, anchored_in=anchored_in
    )


async def _fault_in_files(journal: Journal, entries: list[StoredEntry]) -> Fault | None:
    stored_files = {entry.position: entry.snapshot for entry in entries if entry.snapshot}
    if not (problems := await Archive(journal.store, journal.prefix).problems(stored_files.values())):
        return None
    # A piece is named after the entry that stored it.
    named = (at for at, snapshot in stored_files.items() if any(snapshot.stem in problem for problem in problems))
    return Fault.in_files(next(named, min(stored_files)), problems)


def _fault_in_outline(outlined: list[Mark], entries: list[StoredEntry]) -> Fault | None:
    """`boundary` and `checkpoints` take the outline's word. An entry from a later release has no mark to compare."""
    marks = {entry.position: entry.mark for entry in entries}
    wrong = (at for at, mark in enumerate(outlined) if at not in marks or marks[at] not in (mark, None))
    return next((Fault.at(position, "outline") for position in wrong), None)


async def anchor_in_temporal(run: Run) -> Anchor:
    """The audit head that the workflow last published."""
    status = await status_in(run)
    final = run.status == WorkflowExecutionStatus.COMPLETED and has_whole_journal(status)
    return Anchor(entries=status.entries, head=status.audit_head or status.run, final=final)


def _audit(card: Card, entries: list[StoredEntry]) -> Audit:
    return Audit(
        session=card.journal.session,
        run=card.journal.run,
        erased_at=card.erased_at,
        erased_by=card.erased_by,
        entries=[entry.header for entry in entries if entry.header],
    )
