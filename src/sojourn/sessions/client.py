"""`Sessions`: the async client behind the command line, the web page and the triggers."""

import builtins
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from temporalio.client import Client, WorkflowFailureError, WorkflowHandle
from temporalio.common import RawValue

from sojourn.agent.batch import Batch
from sojourn.agent.files import File
from sojourn.agent.later import Complete, Key
from sojourn.agent.start import Start, session_id
from sojourn.batches.plans import StoredBatch
from sojourn.core import operations as op
from sojourn.core.batches import BatchStatus
from sojourn.core.durations import DurationLike
from sojourn.core.entries import Entry, Unreadable
from sojourn.core.errors import AppError, NotFound, Refused
from sojourn.core.grants import Grant
from sojourn.core.inputs import JournalId, SessionInput
from sojourn.core.limits import Limits
from sojourn.core.status import Pending, Status
from sojourn.core.wire import Json, parse
from sojourn.journal.cards import Cards
from sojourn.journal.checkpoints import Checkpoint, checkpoints_of
from sojourn.journal.counts import recounted
from sojourn.journal.journal import Journal
from sojourn.journal.pools import Balance
from sojourn.journal.restore import restore
from sojourn.journal.result_keys import Completion
from sojourn.journal.survey import Survey
from sojourn.runtime import settings
from sojourn.runtime.connection import connect
from sojourn.sessions import (
    attachments,
    audit,
    batches,
    completion,
    delivery,
    erasure,
    erasure_plan,
    family,
    forks,
    inbox,
    index,
    operations,
    repeats,
    requests,
    starts,
    statuses,
    usage,
)
from sojourn.sessions import files as workspace
from sojourn.sessions.audit import Audit, Verification
from sojourn.sessions.backend import IsBatch, describe, handle, query_status, temporal_errors
from sojourn.sessions.dates import When, start_of
from sojourn.sessions.erasure_plan import CutoffLike, Erasure
from sojourn.sessions.files import FileContent, StoredFile
from sojourn.sessions.inbox import Rule
from sojourn.sessions.index import PAGE_SIZE, OneOrMore, Page
from sojourn.sessions.requests import RequestRecord
from sojourn.sessions.thread import Thread
from sojourn.sessions.timeline import Item
from sojourn.sessions.updates import Update, follow, publications
from sojourn.sessions.uploads import uploaded_if_large
from sojourn.usage import report
from sojourn.usage.report import Usage

Groups = Sequence[str] | None


class Sessions:
    """Start, list, read, steer, fork, audit and erase sessions. Give it your own Temporal client, or use `connect`."""

    def __init__(
        self, client: Client, *, store: settings.StoreLike | None = None, task_queue: str | None = None
    ) -> None:
        """The store and the task queue must be the workers'. They default to the environment's settings."""
        self.client = client
        self.store = settings.store(store)
        self.task_queue = settings.task_queue(task_queue)
        self.cards = Cards(self.store)

    @classmethod
    @asynccontextmanager
    async def connect(cls) -> AsyncIterator[Self]:
        """With the environment's settings. If they name no Temporal server, this folder's embedded one."""
        async with connect() as connection:
            yield cls(connection.client)

    def handle(self, session: str) -> WorkflowHandle[None, RawValue]:
        return handle(self.client, session)

    def journal(self, name: JournalId) -> Journal:
        return Journal(self.store, name)

    # Starting. Each returns once Temporal has the session or the event, worker or no worker.

    async def start(
        self, agent: str, message: str | Start, *, by: str | None = None, token: str | None = None, **options: Any
    ) -> str:
        """Return the session's id. `options` are those of `Start`, or changes to one. `token` is as in `operate`.

        With `if_running` or `if_closed`, this is `deliver` of an event that will not come again.
        """
        if isinstance(message, Start):
            start = replace(message, **options) if options else message
        else:
            start = Start(message, **options)
        token = repeats.bound(token, agent, by, vars(start) | {"files": None}, files=start.files)
        if start.id is not None and not start.if_running == start.if_closed == "ignore":
            return (await self.deliver(agent, start, event_id=token or uuid.uuid4().hex, by=by)).session
        session = start.id or starts.new_id(agent, token)

        async def launch() -> None:
            async with uploaded_if_large(self, agent, start.message, start.files) as (text, upload):
                given = start.as_input(agent, {"message": text, "upload": upload, "by": by})
                await starts.launch(self, session, given, token=token)

        return await starts.once(self, session, token, launch)

    async def deliver(self, agent: str, start: Start, *, event_id: str, by: str | None = None) -> delivery.Delivery:
        """Hand an event to its session, once. After `Unavailable`, deliver it again.

        `event_id` tells the event from all of the agent's others. Without `start.id`, it names the session too.
        """
        return await delivery.deliver(self, agent, start, event_id, by)

    async def complete(
        self, key: Key, result: object, *, owner: str | None = None, error: bool = False, by: str | None = None
    ) -> Completion:
        """Give its result to the call whose tool returned `Later(key)`, in a session of that owner.

        The first result stands. If no call has the key yet, it is kept for 24 hours. Raises Refused if the call no
        longer waits. After `Unavailable`, send it again.
        """
        try:
            given = Complete(key, result, owner=owner, error=error)
        except AppError as problem:
            raise Refused(str(problem)) from None
        return await completion.complete(self, given, by, [])

    async def fork(
        self,
        session: str,
        *,
        at: int | None = None,
        before: int | None = None,
        id: str | None = None,
        message: str = "",
        files: Sequence[File] = (),
        clean: bool = False,
        limits: Limits | Mapping[str, Any] | None = None,
        keep_open: bool | DurationLike = False,
        by: str | None = None,
        token: str | None = None,
    ) -> str:
        """Start an independent session from checkpoint `at`, or the latest, and return its id.

        With `before`, it starts from what that step was sent: after any message, compaction or rewind since the
        checkpoint. With `clean`, it keeps only the task, facts and notes. `token` is as in `operate`.
        """
        source = await statuses.last_begun(self, session)
        given = {"agent": source.agent, "owner": source.owner, "limits": limits, "keep_open": keep_open, "by": by}
        token = repeats.bound(token, session, at, before, message, clean, given, files=files)
        fork = starts.new_id(source.agent, token) if id is None else session_id(id)

        async def launch() -> None:
            origin = await forks.origin(self, source, at, before, clean)
            async with uploaded_if_large(self, source.agent, message, files) as (text, upload):
                first = {"origin": origin, "message": text, "upload": upload}
                await starts.launch(self, fork, parse(SessionInput, given | first), token=token)

        return await starts.once(self, fork, token, launch)

    # Batches. `stop` takes a batch's id too.

    async def batch(self, agent: str, batch: Batch, *, by: str | None = None) -> str:
        """Return its id, once Temporal has it. If a batch has had that id, this starts nothing."""
        await batches.start(self, agent, batch, id := batch.id or starts.new_id(f"{agent}-batch"), by)
        return id

    async def is_batch(self, id: str, *, or_firing: bool = False) -> bool:
        """With `or_firing`, also a schedule's firing that has no batch. `batch_status` then raises, saying why."""
        return bool(await StoredBatch(self.store, id).plan() or (or_firing and await batches.run_of(self, id)))

    async def batch_status(self, id: str) -> BatchStatus:
        return await batches.status(self, id)

    def batch_changes(self, id: str) -> AsyncIterator[BatchStatus]:
        """Its status now, and again whenever it changes, until it has closed."""
        return batches.changes(self, id)

    async def batch_results(self, id: str) -> builtins.list[Status]:
        """Wait for it to close, and give a status for each start, in order. One that handed off has its successor's."""
        return await batches.results(self, id)

    # Reading one session. All of it works with no worker running, and after Temporal has forgotten the session.

    async def status(self, session: str, *, live: bool = True) -> Status:
        """With its whole reply and arguments. Without `live`, no worker is asked, so progress may lag."""
        forecast = await statuses.forecast(self, session)
        status = forecast.status
        if live and status.state != "closed":
            status.detail = " ".join(filter(None, [forecast.summary, status.detail])) or None
            status = await self.ask_worker(session) or status
        return await self.restored(status)

    async def published(self, session: str) -> Status:
        """The status as last published, with previews in place of long values."""
        return (await statuses.forecast(self, session)).status

    async def request(self, session: str, id: str) -> RequestRecord:
        """A request, open or not, with its decision and what came of that."""
        status = await self.published(session)
        if record := await requests.find_in_thread(self, status, id):
            return record
        raise NotFound(f"Session {status.id} has no request {id!r:.80}; its timeline has them all.")

    async def ask_worker(self, session: str) -> Status | None:
        return await query_status(self.client, session)

    async def restored(self, status: Status) -> Status:
        """A reader with another store, or none of its own, still gets the previews."""
        status = await recounted(self.store, status)
        with suppress(Unreadable):
            return await restore(self.journal(status.journal), status)
        return status

    async def is_elsewhere(self, session: str) -> bool:
        """Whether it runs on another task queue, and so belongs to another app."""
        known = await describe(self.client, session) or await self.cards.latest(session)
        return known is not None and known.task_queue not in (None, self.task_queue)

    async def result(self, session: str) -> Status:
        """Wait for the session to close, for whatever reason."""
        with suppress(NotFound, WorkflowFailureError), temporal_errors(session):
            await self.handle(session).result()
        return await self.status(session)

    async def changes(self, session: str) -> AsyncIterator[Status]:
        """The status now, and again whenever the session publishes it, until it has closed."""
        async with aclosing(publications(self.client, session)) as published:
            async for _ in published:
                yield (status := await self.status(session, live=False))
                if status.state == "closed":
                    return

    async def entries(self, session: str, *, start: int = 0, stop: int | None = None) -> AsyncIterator[Entry]:
        """The journal so far. Scratch and sensitive results are not in it."""
        journal = await statuses.journal_of(self, await statuses.last_begun(self, session))
        async for entry in journal.scan(start, stop):
            yield entry

    async def timeline(self, session: str, *, start: int = 0, stop: int | None = None) -> AsyncIterator[Item]:
        """The items so far, between those positions. A thread's are those of all its sessions."""
        async for item in (await self._thread(session)).items(start, stop):
            yield item

    async def ahead(self, session: str, *, start: int) -> builtins.list[Item]:
        """The items from `start`, where `timeline` ended. They follow a call that is still running."""
        return await (await self._thread(session)).ahead(start)

    async def position_of(self, session: str, *, step: int | None = None, compaction: int | None = None) -> int:
        """Where the step or the compaction with that number is in the timeline."""
        return await (await Thread.of(self, await self.status(session))).position_of(step=step, compaction=compaction)

    async def attachment(self, session: str, position: int, number: int = 1) -> File:
        """An image or a PDF of the item at that position."""
        return await attachments.attachment(await self._thread(session), position, number)

    async def whole_text(self, session: str, position: int) -> str:
        """Of the item at that position, which may hold only its start."""
        return await attachments.whole_text(await self._thread(session), position)

    async def _thread(self, session: str) -> Thread:
        return await Thread.of(self, await self.published(session))

    def follow(self, session: str, *, start: int = 0) -> AsyncGenerator[Update, None]:
        """Every item from position `start`, the status as it changes, and drafts. It ends with the closed status.

        A status comes after the items that led to it. A draft is the text so far of the reply at its position,
        and is replaced by the next draft or by the item at that position.
        """
        return follow(self, self.changes(session), start)

    async def checkpoints(self, session: str) -> builtins.list[Checkpoint]:
        return await checkpoints_of(await statuses.journal_of(self, await statuses.last_begun(self, session)))

    async def tree(self, session: str | Status) -> family.Tree:
        """The session, its subagents and its successor, and theirs. Pass its status if you have it already."""
        if isinstance(session, str):
            session = await recounted(self.store, await self.published(session))
        return await family.tree(self, session)

    async def subagents(self, session: str, *, closed: int = 20) -> family.Subagents:
        """All that are open, with the requests that hold them up, and the latest few that have closed."""
        return await family.subagents(self, (await self.published(session)).journal, closed)

    # Its workspace, as it is now or was at checkpoint `at`. These too need no worker.

    async def files(self, session: str, *, at: int | None = None) -> builtins.list[StoredFile]:
        """Every file and symbolic link, in order of path."""
        return await workspace.listed(self, session, at)

    async def open_file(self, session: str, path: str, *, at: int | None = None) -> FileContent:
        """For a file of any size. `path` is as `files` gives it, and a link is not followed."""
        return await workspace.opened(self, session, path, at)

    async def read_file(self, session: str, path: str, *, at: int | None = None) -> bytes:
        return await (await self.open_file(session, path, at=at)).read()

    async def save_files(self, session: str, folder: str | PathLike[str], *, at: int | None = None) -> None:
        """Write them all into a folder that is missing or empty."""
        await workspace.save(self, session, Path(folder), at)

    def diff(
        self, session: str, *, start: int = 0, at: int | None = None, binary: bool = False
    ) -> AsyncIterator[bytes]:
        """A unified diff from checkpoint `start`, a file at a time.

        A line that starts with "# " stands for a file that is too large or, without `binary`, is binary.
        """
        return workspace.patches(self, session, start, at, binary)

    # Finding sessions, in Temporal's index. It may lag by a moment.

    def list(
        self,
        *,
        agent: OneOrMore = None,
        owner: OneOrMore = None,
        state: str | None = None,
        root: OneOrMore = None,
        stop_reason: OneOrMore = None,
        since: When | None = None,
        id: str | None = None,
    ) -> AsyncIterator[Status]:
        """This task queue's sessions, open ones first and then the newest, with previews of long values.

        `since` is a date or an age, and keeps those that started then or later. `id` keeps those whose id
        begins so.
        """
        since = None if since is None else start_of(since, datetime.now(UTC))  # An age must not move between pages.
        page = partial(
            self.page, agent=agent, owner=owner, state=state, root=root, stop_reason=stop_reason, since=since, id=id
        )
        return index.all_pages(lambda after: page(after=after))

    async def page(
        self,
        *,
        agent: OneOrMore = None,
        owner: OneOrMore = None,
        state: str | None = None,
        root: OneOrMore = None,
        stop_reason: OneOrMore = None,
        since: When | None = None,
        id: str | None = None,
        size: int = PAGE_SIZE,
        after: str | None = None,
    ) -> Page[Status]:
        states = None if state is None else [state]
        return await index.search(
            self, states, agent, owner, root, size, after, stop_reason=stop_reason, since=since, id=id
        )

    def inbox(self, *, owner: OneOrMore = None) -> AsyncIterator[Pending]:
        """Every request for a person, the most urgent first, with its whole arguments and facts."""
        return inbox.everything(self, owner)

    async def inbox_page(
        self,
        *,
        owner: OneOrMore = None,
        size: int = PAGE_SIZE,
        after: str | None = None,
        first: Rule | None = None,
        only: Rule | None = None,
    ) -> Page[Pending]:
        """Up to `size` of those for which `only` holds. Those for which `first` holds come before all others."""
        return await inbox.page(self, owner, size, after, first, only)

    # Operations. Each is a call of `operate`.

    async def operate(self, session: str, kind: type[op.Operation], *, token: str | None = None, **fields: Any) -> bool:
        """True if a worker has carried it out, and False if Temporal holds it until one is running.

        Sent again with the same `token` and the same fields, it succeeds and does nothing.
        Raises Refused if the session will not take it, and Unavailable if it cannot just now.
        """
        operation = parse(kind, {name: value for name, value in fields.items() if value is not None})
        operation.token = repeats.bound(token, kind.name, operation)
        if isinstance(operation, op.Decision):
            operation.at = datetime.now(UTC)
        try:
            return await operations.submit(self, session, operation)
        except IsBatch:
            if not isinstance(operation, op.Stop):
                raise
        return await batches.stop(self, session, operation)

    async def approve(
        self,
        session: str,
        request: str,
        *,
        by: str,
        note: str | None = None,
        arguments: Json | None = None,
        groups: Groups = None,
    ) -> bool:
        """`arguments` replaces the call's."""
        return await self.operate(session, op.Approve, id=request, by=by, note=note, arguments=arguments, groups=groups)

    async def deny(
        self, session: str, request: str, *, by: str, note: str | None = None, groups: Groups = None
    ) -> bool:
        return await self.operate(session, op.Deny, id=request, by=by, note=note, groups=groups)

    async def answer(self, session: str, request: str, text: str, *, by: str, groups: Groups = None) -> bool:
        return await self.operate(session, op.Answer, id=request, by=by, text=text, groups=groups)

    async def resolve(
        self,
        session: str,
        request: str,
        outcome: Literal["happened", "retry"],
        *,
        by: str,
        note: str | None = None,
        groups: Groups = None,
    ) -> bool:
        return await self.operate(session, op.Resolve, id=request, by=by, outcome=outcome, note=note, groups=groups)

    async def send(
        self,
        session: str,
        text: str,
        *,
        by: str | None = None,
        id: str | None = None,
        files: Sequence[File] = (),
        token: str | None = None,
    ) -> bool:
        """A message of up to 10 MB. One whose `id` the session has already had is dropped, whatever it says.

        With a `token` in its place, only one that says the same is dropped.
        """
        agent = (await self.published(session)).agent if files else ""
        async with uploaded_if_large(self, agent, text, files) as (inline, key):
            id = id or repeats.bound(token, text, by, files=files) or uuid.uuid4().hex
            return await self.operate(session, op.SendMessage, text=inline, upload=key, id=id, by=by)

    async def set_limits(self, session: str, limits: Limits | Mapping[str, Any], *, by: str | None = None) -> bool:
        """New totals, for the fields that are given."""
        return await self.operate(session, op.SetLimits, limits=limits, by=by)

    async def pause(self, session: str, *, by: str | None = None) -> bool:
        return await self.operate(session, op.Pause, by=by)

    async def resume(self, session: str, *, by: str | None = None) -> bool:
        return await self.operate(session, op.Resume, by=by)

    async def compact(self, session: str, *, by: str | None = None) -> bool:
        return await self.operate(session, op.Compact, by=by)

    async def rewind(self, session: str, checkpoint: int, *, by: str | None = None) -> bool:
        return await self.operate(session, op.Rewind, checkpoint=checkpoint, by=by)

    async def stop(self, session: str, *, by: str | None = None, note: str | None = None) -> bool:
        return await self.operate(session, op.Stop, by=by, note=note)

    async def authorize(
        self,
        session: str,
        grants: Sequence[Grant | Mapping[str, Any]],
        *,
        by: str | None = None,
        purpose: str | None = None,
    ) -> bool:
        return await self.operate(session, op.Authorize, grants=grants, purpose=purpose, by=by)

    async def usage(
        self,
        *,
        by: str | Sequence[str] = "owner",
        since: When | None = None,
        until: When | None = None,
        owner: OneOrMore = None,
        agent: OneOrMore = None,
    ) -> builtins.list[Usage]:
        """What all of the store's sessions spent, by any of owner, agent, model and day.

        `since` and `until` are days in UTC, and both are included.
        """
        grouped_by = report.groupings(by)
        return report.rows(await usage.lines(self.store, since, until, owner, agent), grouped_by)

    async def quotas(self, *, owner: OneOrMore = None, agent: OneOrMore = None) -> builtins.list[Balance]:
        """What is left just now of each quota that a session has drawn on."""
        return await usage.quotas(self.store, owner, agent)

    # Records. `run` picks an earlier session that had the same id.

    async def boundary(self, session: str) -> Survey:
        """As of the journal's latest entry. It names results, facts and secrets, and shows none of them."""
        return await audit.boundary(self, await statuses.find_card(self, session))

    async def audit(self, session: str, *, run: str | None = None) -> Audit:
        return await audit.audit(self, await statuses.find_card(self, session, run))

    async def verify(self, session: str, *, run: str | None = None) -> Verification:
        """The audit, and the first entry that was altered or removed, if any was."""
        return await audit.verify(self, await statuses.find_card(self, session, run))

    async def plan_erasure(
        self,
        session: str | None = None,
        *,
        run: str | None = None,
        owner: str | None = None,
        before: CutoffLike | None = None,
    ) -> Erasure:
        """For one session, or for all of an owner's, all that closed before a time, or those that are both.

        One session that cannot be erased is refused; among several, it is skipped.
        """
        return await erasure_plan.plan(self, session, run, owner, before)

    async def erase(
        self,
        what: str | Erasure | None = None,
        *,
        by: str,
        run: str | None = None,
        owner: str | None = None,
        before: CutoffLike | None = None,
    ) -> Erasure:
        """Carry out a plan from `plan_erasure`, or the one that these arguments give. It cannot be undone."""
        if isinstance(what, Erasure) and (run, owner, before) != (None, None, None):
            raise Refused("Nothing was erased: a plan is carried out whole. Give run, owner or before to plan_erasure.")
        plan = what if isinstance(what, Erasure) else await self.plan_erasure(what, run=run, owner=owner, before=before)
        return await erasure.erase(self, plan, by)
