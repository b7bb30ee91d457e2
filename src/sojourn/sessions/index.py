"""Searching Temporal's index of sessions, a page at a time."""

import asyncio
import base64
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import takewhile
from typing import Generic, TypeVar, get_args

from temporalio.client import WorkflowExecution

from sojourn.core import visibility
from sojourn.core.errors import Refused
from sojourn.core.inputs import WORKFLOW_TYPE
from sojourn.core.status import SessionState, Status, StopReason
from sojourn.sessions.backend import Backend, temporal_errors
from sojourn.sessions.dates import When, start_of
from sojourn.sessions.statuses import status_in, with_all_requests

Item = TypeVar("Item")
OneOrMore = str | Collection[str] | None

PAGE_SIZE = 100
_EPOCH = datetime.fromtimestamp(0, UTC)
_ENDED_BY_TEMPORAL = {"stopped": ("Terminated", "Canceled"), "error": ("Failed", "TimedOut")}
"""Such a workflow could not publish a stop reason, and `status_in` gives it these."""


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    next: str | None
    """Pass it as `after` for the next page."""


async def all_pages(page_after: Callable[[str | None], Awaitable[Page[Item]]]) -> AsyncIterator[Item]:
    after = None
    while True:
        page = await page_after(after)
        for item in page.items:
            yield item
        if not (after := page.next):
            return


async def search(
    backend: Backend,
    states: list[str] | None = None,
    agent: OneOrMore = None,
    owner: OneOrMore = None,
    root: OneOrMore = None,
    size: int = PAGE_SIZE,
    after: str | None = None,
    *,
    stop_reason: OneOrMore = None,
    since: When | None = None,
    id: str | None = None,
) -> Page[Status]:
    """`states` are open ones, or else only "closed". An empty list is any open one, or none yet.

    `id` is the start of one.
    """
    reasons = None if stop_reason is None else _stop_reasons(stop_reason)
    earliest = None if since is None else max(start_of(since, datetime.now(UTC)), _EPOCH)
    if reasons == [] or (earliest and earliest > datetime.now(UTC)):
        return Page([], None)
    if (terms := terms_for(backend, states, agent=agent, owner=owner, root=root)) is None:
        return Page([], None)
    if reasons:
        endings = [ending for reason in reasons for ending in _ENDED_BY_TEMPORAL.get(reason, ())]
        either = [_among(visibility.STOP_REASON.name, reasons), *[_among("ExecutionStatus", endings)] * bool(endings)]
        terms.append(f"({' OR '.join(either)})")
    if earliest:
        terms.append(f"StartTime >= '{earliest.isoformat()}'")
    if quotable := "".join(takewhile(lambda letter: visibility.keyword(letter) == letter, id or "")):
        terms.append(f"WorkflowId STARTS_WITH '{quotable}'")
    try:
        token = base64.urlsafe_b64decode(after) if after else None
    except ValueError:
        raise Refused("That is not a page token; pass the `next` of the page before.") from None
    runs: Sequence[WorkflowExecution] = ()
    with unless_unregistered():
        runs, token = await _fetch(backend, " AND ".join(terms), size, token)
    statuses = [await status_in(run) for run in runs if run.id.startswith(id or "")]
    # The index has the start of the latest run, and a session may have published its close before Temporal ended it.
    statuses = [status for status in statuses if not earliest or status.started_at >= earliest]
    statuses = [status for status in statuses if not reasons or status.stop_reason in reasons]
    items = await asyncio.gather(*(with_all_requests(backend, status) for status in statuses))
    return Page(items, base64.urlsafe_b64encode(token).decode() if token and runs else None)


def terms_for(
    backend: Backend, states: list[str] | None, *, agent: OneOrMore = None, owner: OneOrMore, root: OneOrMore = None
) -> list[str] | None:
    """Of a list filter, or None if nothing could match."""
    for state in set(states or ()).difference(known := get_args(SessionState)):
        raise Refused(f"{state!r:.80} is not a state; choose one of {', '.join(known)}")
    terms = [f"WorkflowType = '{WORKFLOW_TYPE}'"]
    where = {visibility.AGENT.name: agent, visibility.OWNER.name: owner, visibility.ROOT.name: root}
    if states in (None, ["closed"]):
        terms += ["ExecutionStatus != 'ContinuedAsNew'", *["ExecutionStatus != 'Running'"] * bool(states)]
    else:
        terms.append("ExecutionStatus = 'Running'")
        where[visibility.STATE.name] = states or None
    if visibility.keyword(backend.task_queue) == backend.task_queue:
        terms.append(f"TaskQueue = '{backend.task_queue}'")
    for name, wanted in where.items():
        if wanted is not None:
            if not (values := [wanted] if isinstance(wanted, str) else wanted):
                return None
            terms.append(_among(name, values))
    return terms


@contextmanager
def unless_unregistered() -> Iterator[None]:
    """Leave the block if it asks about an attribute that no worker has registered, and that nothing can have."""
    try:
        with temporal_errors():
            yield
    except Refused as problem:
        if "Sojourn" not in str(problem):
            raise


async def _fetch(
    backend: Backend, query: str, size: int, token: bytes | None
) -> tuple[Sequence[WorkflowExecution], bytes | None]:
    """Temporal gives a token with every full page, even the last, so this looks for one more."""
    found = backend.client.list_workflows(query, page_size=size, next_page_token=token)
    await found.fetch_next_page()
    runs, token = found.current_page or (), found.next_page_token
    if token:
        await found.fetch_next_page(page_size=1)
    return runs, token if found.current_page else None


def _among(name: str, values: Collection[str]) -> str:
    return f"{name} IN ({', '.join(map(visibility.literal, values))})"


def _stop_reasons(given: str | Collection[str]) -> list[str]:
    """Text may name several, as in "error, goal-unmet"."""
    words = given.split(",") if isinstance(given, str) else given
    reasons = ["_".join(word.lower().replace("-", " ").split()) for word in words]
    for reason in set(reasons).difference(known := get_args(StopReason)):
        raise Refused(f"{reason!r:.80} is not a stop reason; choose from {', '.join(known)}")
    return reasons
