"""Starting a session, from nothing or from another's checkpoint."""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from weakref import WeakSet

from temporalio.client import Client
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from sojourn.agent import chat_ids
from sojourn.core import contracts, visibility
from sojourn.core.errors import NotFound, Refused
from sojourn.core.inputs import WORKFLOW_TYPE, JournalId, Origin, SessionInput
from sojourn.core.status import Status
from sojourn.core.text import label
from sojourn.journal.cards import Cards
from sojourn.journal.checkpoints import end_of
from sojourn.runtime.attributes import register_search_attributes
from sojourn.sessions.backend import Backend, describe, query_status, temporal_errors
from sojourn.sessions.statuses import forecast

TOKEN_MEMO = "sojourn_token"

_registered: WeakSet[Client] = WeakSet()
"""The clients whose namespace is known to have the search attributes."""


class AlreadyStarted(Refused):
    """A session has, or once had, that id."""


async def fork_origin(backend: Backend, source: Status, at: int | None, before: int | None, clean: bool) -> Origin:
    """With no checkpoint, a closed session is taken from its very end, unanswered messages included."""
    if at is not None and before is not None:
        raise Refused("A fork starts at a checkpoint or before a step; give one of `at` and `before`.")
    if source.state != "closed":
        await _until_grants_are_recorded(backend, source.id)
    end = await end_of(backend.journal(source.journal), source.entries)
    if not end.origin.entries and source.entries:
        raise backend.journal(source.journal).missing(0)
    if not end.origin.entries:
        raise NotFound(f"Session {source.id} has not begun, so it has no checkpoint to fork from.")
    if at is not None and not 0 <= at <= end.last_checkpoint:
        raise NotFound(f"Session {source.id} has no checkpoint {at}; they run from 0 to {end.last_checkpoint}.")
    if before is not None:
        if not 1 <= before <= end.steps:
            raise NotFound(f"Session {source.id} has no step {before}; it has taken {end.steps}.")
        at = before - 1
    checkpoint = at if at is not None or source.state == "closed" else end.current_checkpoint
    return end.origin.model_copy(update={"checkpoint": checkpoint, "before": before, "clean": clean})


async def _until_grants_are_recorded(backend: Backend, session: str) -> None:
    """A fork reads them from the journal."""
    while (live := await query_status(backend.client, session)) and live.unrecorded:  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    if live is None and (await forecast(backend, session)).changes_grants:
        raise Refused(f"Session {session} has new grants that no worker has recorded; start one, and then fork it.")


async def once(backend: Backend, session: str, token: str | None, start: Callable[[], Awaitable[object]]) -> str:
    """Start a session with an id that none has had, unless one has it that began with the same token."""
    try:
        await unused(backend.cards, session)
        await start()
    except AlreadyStarted:
        if token is None or token != await _token_of(backend.client, session):
            raise
    return session


async def _token_of(client: Client, session: str) -> str | None:
    with suppress(NotFound, Refused), temporal_errors(session):
        if run := await describe(client, session):
            first = await client.get_workflow_handle(session, run_id=run.raw_info.first_run_id).describe()
            return await first.memo_value(TOKEN_MEMO, None, type_hint=str)
    return None


async def launch(
    backend: Backend, session: str, given: SessionInput, *, reuse_id: bool = False, token: str | None = None
) -> JournalId:
    """With `reuse_id`, the session may take the id of one that has closed."""
    if not reuse_id:
        chat_ids.require_own(session, given.owner, given.by)
    if backend.client not in _registered:
        await register_search_attributes(backend.client)
        _registered.add(backend.client)
    policies = WorkflowIDReusePolicy
    try:
        with temporal_errors():
            handle = await backend.client.start_workflow(
                WORKFLOW_TYPE,
                contracts.pack(given),
                id=session,
                task_queue=backend.task_queue,
                id_reuse_policy=policies.ALLOW_DUPLICATE if reuse_id else policies.REJECT_DUPLICATE,
                search_attributes=visibility.first_attributes(given),
                memo={TOKEN_MEMO: token} if token else None,
                priority=visibility.fair_share(given.owner),
                static_summary=label(given.agent),
            )
    except WorkflowAlreadyStartedError:
        raise _taken(session) from None
    assert handle.result_run_id is not None
    return JournalId(session=session, run=handle.result_run_id)


async def unused(cards: Cards, session: str) -> str:
    """The id, unless it is taken. Temporal refuses an id only until its retention ends; the store remembers."""
    if await cards.latest(session):
        raise _taken(session)
    return session


def new_id(agent: str, token: str | None = None) -> str:
    name = re.sub(r"[^A-Za-z0-9_]+", "-", agent)[:64].strip("-") or "session"
    return f"{name}-{token[:10] if token else secrets.token_hex(5)}"


def _taken(session: str) -> AlreadyStarted:
    return AlreadyStarted(
        f"The id {session} is taken. Look at that session first, and choose another id only to run one more."
    )
