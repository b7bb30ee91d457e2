"""The commands that look at sessions. They need no worker."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sojourn.cli.connection import connected
from sojourn.cli.options import AsJson, OnlyAgent, OnlyOwner, SessionId, Since
from sojourn.cli.output import err, local_time, out
from sojourn.cli.views.batches import follow_batch, show_batch
from sojourn.cli.views.records import show_tree
from sojourn.cli.views.requests import show_blockers, show_record
from sojourn.cli.views.status import show_status, state_label
from sojourn.cli.views.timeline import TimelinePrinter
from sojourn.core.batches import BatchStatus
from sojourn.core.errors import SojournError
from sojourn.core.status import Status
from sojourn.sessions.wording import ago, dollars

if TYPE_CHECKING:
    from sojourn.agent.files import File
    from sojourn.sessions.thread import Thread
    from sojourn.sessions.timeline import Item

LISTED = 100


async def ls(
    agent: OnlyAgent = None,
    owner: OnlyOwner = None,
    state: Annotated[
        str | None, Option(metavar="WORD", help="running, queued, waiting, idle, paused or closed.")
    ] = None,
    root: Annotated[str | None, Option(metavar="ID", help="Only a batch's, or a first session's family.")] = None,
    stop_reason: Annotated[
        str | None, Option(metavar="WORDS", help="Only those that closed so, such as budget or error,stuck.")
    ] = None,
    since: Since = None,
    id: Annotated[str | None, Option(metavar="TEXT", help="Only those whose id begins so.")] = None,
    limit: Annotated[int, Option(metavar="N", min=0, help="List at most this many; 0 lists all.")] = LISTED,
    as_json: AsJson = False,
) -> None:
    """List sessions: the open ones, then the newest."""
    found: list[Status] = []
    state = state and state.strip().lower()
    filters = {"agent": agent, "owner": owner, "state": state, "root": root, "stop_reason": stop_reason, "since": since}
    filters["id"] = id
    async with connected() as sessions:
        async for status in sessions.list(**filters):
            if limit and len(found) == limit:
                err.line((f"These are the first {limit:,}; --limit 0 lists them all.", "dim"))
                break
            found.append(status)
    if as_json:
        out.json(found)
    elif found:
        rows = [
            (s.id, s.agent, state_label(s), f"{s.steps:,}", dollars(s.spent.usd), s.owner or "-", ago(s.started_at))
            for s in found
        ]
        out.table(("id", "agent", "state", "steps", "spent", "owner", "started"), rows)
    else:
        err.line("No session matches." if any(filters.values()) else "No sessions yet; `sojourn run` starts one.")


async def show(
    session: SessionId,
    request: Annotated[
        str | None, Argument(metavar="[REQUEST]", help="Show only this request, and what came of its decision.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show where a session or a batch stands, and what it is waiting for."""
    async with connected() as sessions:
        if request is not None:
            record = await sessions.request(session, request)
            return out.json(record) if as_json else show_record(out, record)
        if await sessions.is_batch(session, or_firing=True):
            batch = await sessions.batch_status(session)
            return out.json(batch) if as_json else show_batch(out, batch)
        status = await sessions.status(session)
        if as_json:
            out.json(status)
        else:
            show_status(out, status)
            show_tree(out, await sessions.tree(status))
            show_blockers(out, (await sessions.subagents(session, closed=0)).requests)
    return None


async def watch(session: SessionId, as_json: AsJson = False) -> None:
    """Follow a session or a batch until it closes."""
    from sojourn.cli.live import watcher

    async with connected() as sessions:
        if await sessions.is_batch(session, or_firing=True):
            await _watch_batch(sessions.batch_changes(session), as_json=as_json)
            return
        if (await sessions.published(session)).state != "closed" and await sessions.ask_worker(session) is None:
            err.line(("No worker answered. ", "yellow"), "It goes on as soon as `sojourn worker APP` is running.")
        if as_json:
            async for update in sessions.follow(session):
                out.json({type(update).__name__.lower(): update}, indent=None)
        else:
            await watcher.watch(sessions, session, out)


async def _watch_batch(changes: AsyncIterator[BatchStatus], *, as_json: bool) -> None:
    if as_json:
        async for batch in changes:
            out.json({"batch": batch}, indent=None)
    else:
        await follow_batch(out, changes)


async def transcript(
    session: SessionId,
    step: Annotated[int | None, Option(metavar="N", help="Begin at this step.")] = None,
    compaction: Annotated[int | None, Option(metavar="N", help="Begin at this compaction.")] = None,
    save: Annotated[Path | None, Option(metavar="FOLDER", help="Write its images and PDFs into a folder.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print all that was said and done in a session, or in all the sessions of a thread."""
    from sojourn.sessions.attachments import attachment
    from sojourn.sessions.thread import Thread

    async with connected() as sessions:
        from_the_start = step is None and compaction is None
        start = 0 if from_the_start else await sessions.position_of(session, step=step, compaction=compaction)
        if save:
            _write(save)  # A folder that cannot be made is refused before anything is printed.
        printer, items = TimelinePrinter(out, in_full=True), list["Item"]()
        show = items.append if as_json else printer.show
        thread = await Thread.of(sessions, await sessions.published(session))
        async for item in _all_written(thread, start):
            show(item)
            if save:
                for number in range(1, item.files + 1):
                    _write(save, await attachment(thread, item.position, number))
        if as_json:
            out.json(items)


async def _all_written(thread: "Thread", start: int) -> AsyncIterator["Item"]:
    async for item in thread.items(start):
        start = item.position + 1
        yield item
    for item in await thread.ahead(start):
        yield item


def _write(folder: Path, *files: "File") -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file in files:
            (path := folder / str(file.name)).write_bytes(file.data)
            err.line((f"Saved {path}", "dim"))
    except OSError as error:
        raise SojournError(f"Cannot write to {folder}: {error.strerror}. Name a folder that you can.") from None


async def checkpoints(session: SessionId, as_json: AsJson = False) -> None:
    """List the points that a session can fork from or rewind to."""
    async with connected() as sessions:
        found = await sessions.checkpoints(session)
    if as_json:
        out.json(found)
    elif found:
        rows = [(str(c.number), str(c.turn), local_time(c.at), dollars(c.usd), c.what) for c in found]
        out.table(("number", "turn", "time", "spent", "after"), rows)
    else:
        err.line("No checkpoints yet: the session has not begun.")
