"""Staying with a session until it closes: what `watch` and `run` have in common."""

import asyncio
from typing import TYPE_CHECKING

from rich.console import Group
from rich.live import Live
from rich.spinner import Spinner

from sojourn.agent.calling import task_group
from sojourn.cli.output import READABLE_WIDTH, Screen, styled
from sojourn.cli.views.requests import show_choices, show_request
from sojourn.cli.views.status import show_close, show_why_waiting
from sojourn.cli.views.timeline import TimelinePrinter
from sojourn.core.status import Pending, Status
from sojourn.journal.journal import Draft
from sojourn.sessions.client import Sessions
from sojourn.sessions.thread import Thread
from sojourn.sessions.timeline import Item
from sojourn.sessions.updates import Update
from sojourn.sessions.wording import dollars

if TYPE_CHECKING:
    from sojourn.cli.live.prompter import Prompter

PAST_ENTRIES = 20
"""How much of its past is shown on joining a session."""
SUBAGENT_POLL_SECONDS = 1
BACKLOG = 1_000
DRAFT_LINES = 8


async def watch(sessions: Sessions, session: str, screen: Screen, prompter: "Prompter | None" = None) -> Status:
    """The closing status: after a handoff, the successor's. With a prompter, a person is asked what is needed."""
    while True:
        status = await _Watcher(sessions, await sessions.published(session), screen, prompter).watch()
        if status.successor is None:
            return status
        session = status.successor
        screen.line()


class _Watcher:
    """Two tasks fetch updates, and one shows them, so that nothing is printed across a question."""

    def __init__(self, sessions: Sessions, status: Status, screen: Screen, prompter: "Prompter | None") -> None:
        self._sessions, self._status, self._screen, self._prompter = sessions, status, screen, prompter
        self._printer, self._footer = TimelinePrinter(screen), _Footer(screen)
        self._updates: asyncio.Queue[Update] = asyncio.Queue(BACKLOG)
        self._first_shown = status.entries - PAST_ENTRIES
        self._delegating = asyncio.Event()
        self._requests: set[object] = set()
        self._parents: dict[str, Status] = {}
        self._summaries: dict[str, object] = {}

    async def watch(self) -> Status:
        self._screen.line(("Session ", "dim"), (self._status.id, "bold"))
        if self._first_shown > 0:
            self._screen.line(("Its latest steps follow; `sojourn transcript` has them all.", "dim"))
        try:
            async with task_group() as tasks:
                tasks.create_task(self._follow())
                subagents = tasks.create_task(self._follow_subagents())
                await self._show_updates()
                subagents.cancel()
        finally:
            self._footer.hide()
        show_close(self._screen, self._status)
        return self._status

    async def _follow(self) -> None:
        """Of a thread, only the latest session."""
        start = (await Thread.of(self._sessions, self._status)).offset
        self._first_shown += start
        async for update in self._sessions.follow(self._status.id, start=start):
            await self._updates.put(update)

    async def _follow_subagents(self) -> None:
        """A subagent's requests and faults are its own, so its parent's status never shows them."""
        while await self._delegating.wait():
            for state in ("waiting", "paused"):
                async for status in self._sessions.list(root=self._status.root, state=state):
                    if status.id != self._status.id and self._has_changed(status) and await self._is_below(status):
                        await self._updates.put(await self._sessions.restored(status))
            await asyncio.sleep(SUBAGENT_POLL_SECONDS)

    async def _is_below(self, status: Status) -> bool:
        """A batch's sessions share a root, and are nothing to each other."""
        while self._status.id not in (status.root, status.parent):
            if status.parent is None:
                return False
            if status.parent not in self._parents:
                self._parents[status.parent] = await self._sessions.published(status.parent)
            status = self._parents[status.parent]
        return True

    async def _show_updates(self) -> None:
        while True:
            update = await self._updates.get()
            if isinstance(update, Item):
                self._show_item(update)
            elif isinstance(update, Status):
                if update.id == self._status.id:
                    self._status = update
                    if update.state == "closed":
                        return
                await self._show_status(update)
            if self._updates.empty():
                doing = f"{self._status.state} · {dollars(self._printer.usd)}"
                self._footer.show(doing, update.text if isinstance(update, Draft) else "")

    def _show_item(self, item: Item) -> None:
        if item.kind == "reply":
            delegates = any(call.tool == "delegate" for call in item.calls)
            (self._delegating.set if delegates else self._delegating.clear)()
        if item.position < self._first_shown or item.kind in ("request", "close"):  # The status says more of these.
            self._printer.skip(item)
        else:
            self._printer.show(item)

    def _has_changed(self, status: Status) -> bool:
        unseen = any(_standing(request) not in self._requests for request in status.pending)
        return unseen or self._summaries.get(status.id) != _summary(status)

    async def _show_status(self, status: Status) -> None:
        changed = self._summaries.get(status.id) != _summary(status)
        self._summaries[status.id] = _summary(status)
        if changed and status.state == "idle" and self._prompter:
            self._footer.hide()
            await self._prompter.ask_for_message(status)
        elif (
            changed and status.state in ("paused", "idle", "queued") and (status.id == self._status.id or status.detail)
        ):
            self._screen.line()
            show_why_waiting(self._screen, status)
        for request in status.pending:
            if _standing(request) not in self._requests:
                self._requests.add(_standing(request))
                await self._show_request(request)

    async def _show_request(self, request: Pending) -> None:
        self._footer.hide()
        self._screen.line()
        show_request(self._screen, request)
        if self._prompter and request.kind != "event" and not request.decision:
            await self._prompter.decide(request)
        else:
            show_choices(self._screen, request)
            self._screen.line()


def _standing(request: Pending) -> object:
    """A request is shown again after each approval that leaves it open."""
    return request.id, len(request.approved_by or ())


def _summary(status: Status) -> object:
    return status.state, status.turns, status.detail


class _Footer:
    """What stays below the timeline on a terminal, and nowhere else: the reply as it is written, and a sign of life."""

    def __init__(self, screen: Screen) -> None:
        self._console = screen.console
        self._spinner = Spinner("dots", style="cyan")
        self._live: Live | None = None

    def show(self, doing: str, draft: str = "") -> None:
        if not self._console.is_interactive:
            return
        if self._live is None:
            self._live = Live(console=self._console, transient=True, refresh_per_second=8)
            self._live.start()
            self._console.show_cursor()  # A kill would leave it hidden.
        width = max(1, min(self._console.width, READABLE_WIDTH) - 2)
        tail = draft[-2 * DRAFT_LINES * width :].splitlines()
        lines = [styled("  ") + piece for text in tail for piece in styled(text).wrap(self._console, width)]
        self._spinner.update(text=styled((doing, "dim")))
        self._live.update(Group("", self._spinner, *lines[-DRAFT_LINES:]), refresh=True)

    def hide(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None
