"""Reading one session a page at a time."""

from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass
from urllib.parse import quote

from sojourn.agent.files import File
from sojourn.core.boundary import Boundary
from sojourn.core.held import Forecast
from sojourn.core.status import Status
from sojourn.core.window.view import View
from sojourn.core.wire import Json
from sojourn.journal.checkpoints import Checkpoint
from sojourn.journal.journal import Journal
from sojourn.journal.survey import Survey
from sojourn.sessions import attachments, family, statuses
from sojourn.sessions.client import Sessions
from sojourn.sessions.files import FileContent, StoredFile, begun, opened_after
from sojourn.sessions.requests import RequestRecord
from sojourn.sessions.thread import Thread, TimelinePage
from sojourn.sessions.timeline import Item, item_of
from sojourn.sessions.updates import Update

SAMPLES, SAMPLE_LENGTH = 60, 4
"""A sample is a few entries long, so that it probably holds a reply."""


@dataclass(frozen=True)
class SessionReader:
    _sessions: Sessions
    published: Status

    @property
    def id(self) -> str:
        return self.published.id

    async def status(self) -> Status:
        return await self._sessions.status(self.id)

    async def status_and_held(self) -> tuple[Status, Forecast | None]:
        """The status and, if the session is open and no worker answered for it, what waits for one."""
        status = self.published if self.published.state == "closed" else await self._sessions.ask_worker(self.id)
        if status:
            return await self._sessions.restored(status), None
        held = await statuses.forecast(self._sessions, self.id)
        return await self._sessions.restored(held.status), None if held.status.state == "closed" else held

    async def thread(self, status: Status | None = None) -> Thread:
        return await Thread.of(self._sessions, status or self.published)

    async def timeline_page(self, start: int, size: int) -> TimelinePage:
        return await (await self.thread()).page(start, size)

    async def position_of(self, *, step: int | None = None, compaction: int | None = None) -> int:
        return await self._sessions.position_of(self.id, step=step, compaction=compaction)

    async def attachment(self, position: int, number: int) -> File:
        return await attachments.attachment(await self.thread(), position, number)

    async def whole_text(self, position: int) -> str:
        return await attachments.whole_text(await self.thread(), position)

    async def subagents(self, closed: int) -> family.Subagents:
        return await family.subagents(self._sessions, self.published.journal, closed)

    async def forked_from(self) -> str | None:
        card = await self._sessions.cards.get(self.published.journal)
        source = card.source.session if card and card.source and card.relation == "fork" else None
        return None if source == self.id else source

    def follow(self, start: int) -> AsyncGenerator[Update, None]:
        return self._sessions.follow(self.id, start=start)

    async def replies(self, status: Status) -> list[Item]:
        """All of them or, in a long journal, an even sample and the peaks."""
        last = max(0, status.entries - SAMPLE_LENGTH)
        starts = [last * sample // (SAMPLES - 1) for sample in range(SAMPLES)]
        positions = {start + offset for start in starts for offset in range(SAMPLE_LENGTH)}
        peaks = {peak.entry for peak in (status.peaks or {}).values()}
        entries = await self._journal.find_all(sorted(positions | peaks))
        return [item for entry in entries if entry and entry.header.kind == "reply" and (item := item_of(entry))]

    async def opening_boundary(self, status: Status) -> Boundary | None:
        """From one entry, so its grants and purpose may have been replaced since."""
        entry = await self._journal.find(status.window)
        return View([entry]).boundary if entry else None

    async def boundary(self, status: Status) -> Boundary | None:
        """From the live window."""
        entries = [entry async for entry in self._journal.scan(status.window)]
        return View(entries).boundary if entries else None

    async def request(self, request_id: str) -> RequestRecord:
        return await self._sessions.request(self.id, request_id)

    async def tool_schema(self, tool: str | None) -> Json:
        """Of its arguments, as the model was told it. Empty if that is not known."""
        entry = await self._journal.find(self.published.window)
        definitions = View([entry]).opening.tools if entry else []
        return next((each.get("input_schema", {}) for each in definitions if each.get("name") == tool), {})

    async def survey(self) -> Survey:
        return await self._sessions.boundary(self.id)

    async def checkpoints(self) -> list[Checkpoint]:
        return await self._sessions.checkpoints(self.id)

    async def files(self, at: int | None) -> list[StoredFile]:
        return await self._sessions.files(self.id, at=at)

    async def diff(self, at: int | None) -> AsyncIterator[bytes]:
        return await begun(self._sessions.diff(self.id, at=at, binary=True))

    async def open_file_after(self, position: int, path: str) -> FileContent:
        return await opened_after(*await (await self.thread()).entry(position), path)

    async def open_file(self, path: str, at: int | None) -> FileContent:
        return await self._sessions.open_file(self.id, path, at=at)

    def address_in(self, temporal_ui: str) -> str:
        namespace, workflow = quote(self._sessions.client.namespace, safe=""), quote(self.id, safe="")
        return f"{temporal_ui.rstrip('/')}/namespaces/{namespace}/workflows/{workflow}"

    @property
    def _journal(self) -> Journal:
        return self._sessions.journal(self.published.journal)
