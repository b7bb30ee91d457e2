"""What an identity with the role `user` has: the sessions that it started, as conversations."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

from sojourn.agent import chat_ids
from sojourn.agent.agent import Agent
from sojourn.agent.app import App
from sojourn.agent.files import File
from sojourn.agent.start import Start
from sojourn.agent.uploads import BadFiles, inline_or_upload
from sojourn.core.errors import NotFound, Refused
from sojourn.core.limits import Limits
from sojourn.core.operations import CLOSING, Operation, SendMessage
from sojourn.core.status import Status
from sojourn.core.wire import parse
from sojourn.journal.threads import Threads, message_id
from sojourn.sessions import attachments, conversation, repeats, statuses
from sojourn.sessions.backend import is_polled
from sojourn.sessions.client import Sessions
from sojourn.sessions.conversation import ChatPage, ChatStatus, ChatUpdate, Conversation
from sojourn.sessions.index import Page
from sojourn.sessions.thread import Thread
from sojourn.sessions.uploads import WORKSPACE_HINT
from sojourn.web.access import Access, no_such_session
from sojourn.web.errors import Forbidden, checking_input
from sojourn.web.identity import Identity

_ENDED = "This conversation has ended; start a new one."


@dataclass(frozen=True)
class Chats:
    _sessions: Sessions
    _app: App
    identity: Identity

    @property
    def agents(self) -> list[str]:
        """Those that it may start."""
        return [name for name in self.identity.agents or () if name in self._app.agents]

    async def session(self, session: str) -> "Chat":
        """One that it started, or that one of those handed off to. Never a subagent."""
        first = session.partition(".")[0]
        with suppress(NotFound):
            if chat_ids.is_of(first, self._owner, self.identity.name):
                found = await self._access.session(first)
                chain = [found.published]
                while chain[-1].id != session and (successor := chain[-1].successor):
                    chain.append(await self._sessions.published(successor))
                # A successor has no owner until it has opened. Once it is erased, its id may be another owner's.
                if chain[-1].id == session and all(status.owner in (None, self._owner) for status in chain):
                    agents = [self._app.agents.get(status.agent) for status in chain]
                    rules, may_send = Conversation.with_last_of(agents), chain[0].agent in self.agents
                    return Chat(self._sessions, chain[-1], self.identity, rules, self._owner, may_send, _limits(agents))
        raise no_such_session(session)

    async def page(self, *, id: str | None = None, after: str | None = None, **options: Any) -> Page[ChatStatus]:
        """`options` are those of `Sessions.page`. The index also lists subagents, and each turn of a thread."""
        prefix, found = chat_ids.prefix(self._owner, self.identity.name), list[Status]()
        while not found:
            page = await self._access.page(id=prefix, after=after, **options)
            listed = [status for status in page.items if "." not in status.id and status.id.startswith(id or "")]
            ids = list({status.id for status in listed})
            latest = {status.run: status for status in await asyncio.gather(*map(self._latest, ids)) if status}
            found = [latest[status.run] for status in listed if status.run in latest]
            if not (after := page.next):
                break
        return Page([Conversation.with_last_of([self._app.agents.get(s.agent)]).status(s) for s in found], after)

    async def first_message(self, session: str) -> str:
        """Of a session that `page` gave. Empty until a worker has opened it."""
        cards = [card for card in await self._sessions.cards.of(session) if not card.erased_at]
        entry = await self._sessions.journal(cards[0].journal).find(0) if cards else None
        item = entry and conversation.said(entry)
        return item.text if item else ""

    async def start(
        self, agent: str, message: str, *, files: Sequence[File] = (), token: str | None = None, **options: Any
    ) -> str:
        name = self.identity.name
        if refused := [key for key, value in options.items() if (key, value) != ("owner", self._owner)]:
            raise Forbidden(f"{name} starts a session with a message and files only; leave out {', '.join(refused)}.")
        if agent not in self.agents:
            choices = f"choose one of {', '.join(self.agents)}" if self.agents else "ask to be given one"
            raise Forbidden(f"{name} may not start the agent {agent!r:.80}; {choices}.")
        session = chat_ids.new(self._owner, name, repeats.bound(token, agent, message, files=files))
        with checking_input(), _without_hint():
            return await self._sessions.start(
                agent, message, id=session, owner=self._owner, files=files, by=name, token=token
            )

    async def _latest(self, session: str) -> Status | None:
        """None if it was erased, which leaves it with no owner. The index may not know that yet."""
        with suppress(NotFound):
            status = await self._sessions.published(session)
            return status if status.owner == self._owner else None
        return None

    @property
    def _owner(self) -> str:
        [owner] = self.identity.owners or ()
        return owner

    @property
    def _access(self) -> Access:
        return Access(self._sessions, self._app, self.identity)


@dataclass(frozen=True)
class Chat:
    _sessions: Sessions
    _published: Status
    identity: Identity
    _conversation: Conversation
    _owner: str
    _may_send: bool
    """False once the agent that it began with is no longer one of the user's."""
    _limits: Limits | None

    @property
    def id(self) -> str:
        return self._published.id

    @property
    def published(self) -> ChatStatus:
        return self._conversation.status(self._published)

    @property
    def takes_messages(self) -> bool:
        status = self._published
        return self._may_send and (_is_continued(status) or not (status.state == "closed" or status.closing))

    async def status(self) -> ChatStatus:
        return self._conversation.status(await self._sessions.status(self.id))

    async def held(self) -> Literal["stop", "message"] | None:
        """What Temporal holds that no worker has put in the journal."""
        held = await statuses.forecast(self._sessions, self.id)
        if held.status.state == "closed":
            return None
        return "stop" if held.stop else "message" if held.messages or not held.status.entries else None

    async def is_erased(self) -> bool:
        return await self._sessions.cards.is_erased(self._published.journal)

    async def timeline_page(self, start: int, size: int) -> ChatPage:
        return await self._conversation.page(await self._thread(), start, size)

    async def extent(self) -> range:
        """The positions that it has, as last published."""
        thread = await self._thread()
        return range(thread.first, thread.offset + self._published.entries)

    def follow(self, start: int) -> AsyncGenerator[ChatUpdate, None]:
        updates = self._sessions.follow(self.id, start=start)
        return self._conversation.follow(self._sessions, updates, self._published, start)

    async def attachment(self, position: int, number: int) -> File:
        """Of a message, and never of a result."""
        with suppress(NotFound):
            thread = await self._thread()
            _, entry = await thread.entry(position)
            if conversation.said(entry):
                return await attachments.attachment(thread, position, number)
        raise NotFound(f"No message at position {position} has a file {number}; take both from the transcript.")

    async def operate(self, kind: type[Operation], *, files: Sequence[File] = (), **fields: Any) -> bool:
        """A message or a stop. False if Temporal holds it until a worker is running."""
        if kind is SendMessage:
            with _without_hint():
                return await self._send(files=files, **fields)
        with checking_input():
            parse(kind, fields | {"by": self.identity.name})
        try:
            return await self._sessions.operate(self.id, kind, by=self.identity.name, **fields)
        except Refused:  # Its words are for an operator.
            if successor := self._published.successor:
                raise Refused(f"This conversation goes on in {successor}; stop it there.") from None
            raise Refused("There is nothing to stop: the agent has already finished, or been stopped.") from None

    async def _send(
        self, text: str, files: Sequence[File] = (), id: str | None = None, token: str | None = None
    ) -> bool:
        """It is an event of the thread, so a repeat counts once whichever of the thread's sessions it reaches."""
        agent, by = self._published.agent, self.identity.name
        if not self._may_send:
            raise Forbidden(f"{by} may no longer chat with this agent; start a new chat.")
        event = f"{self.id}/{id or repeats.bound(token, text, files=files) or secrets.token_hex(16)}"
        with checking_input():
            inline_or_upload(text, files)
            start = Start(
                text,
                id=self.id,
                owner=self._owner,
                files=files,
                if_running="send",
                if_closed="continue",
                limits=self._limits,
            )
        if await Threads(self._sessions.store).taker(known_as := message_id(agent, event)):
            return True
        status = self._published
        if status.state != "closed":
            try:
                return await self._sessions.send(self.id, text, files=files, by=by, id=known_as)
            except Refused as problem:
                status = await self._sessions.published(self.id)
                if not (status.state == "closed" or status.closing or str(problem).startswith(CLOSING)):
                    raise
        if not _is_continued(status):
            raise Refused(
                f"This conversation goes on in {status.successor}; send it there." if status.successor else _ENDED
            )
        has_worker = await is_polled(self._sessions)
        await self._sessions.deliver(agent, start, event_id=event, by=by)
        return has_worker

    async def _thread(self) -> Thread:
        return await Thread.of(self._sessions, self._published)


@contextmanager
def _without_hint() -> Iterator[None]:
    """A user can change a file, but not the agent."""
    try:
        yield
    except BadFiles as problem:
        raise BadFiles(str(problem).removesuffix(WORKSPACE_HINT)) from None


def _limits(agents: Sequence[Agent | None]) -> Limits | None:
    """For each turn with the last of them, which has no more than those that handed off to it."""
    each = [agent.limits.spelled_out() for agent in reversed(agents) if agent]
    return reduce(Limits.within, each) if len(each) > 1 else None


def _is_continued(closed: Status) -> bool:
    """By a message: if it finished or turned its own message down, and not if it was stopped, failed or met a limit.

    Nor if it is a successor that was refused or erased, whose agent would start afresh without the first one's hooks.
    """
    turned_down = closed.stop_reason == "refused" and not (closed.steps or closed.parent)
    return closed.owner is not None and (closed.finished or turned_down)
