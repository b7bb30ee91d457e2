"""What one identity may do with sessions. Routes have this, and never `Sessions` itself."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from sojourn.agent.agent import Agent
from sojourn.agent.app import App
from sojourn.agent.calling import call
from sojourn.agent.files import File
from sojourn.agent.tools import BaseTool
from sojourn.core.errors import NotFound, Refused
from sojourn.core.grants import Grant
from sojourn.core.operations import Approve, Authorize, Decision, Operation, SendMessage
from sojourn.core.status import Pending, Status
from sojourn.core.text import fingerprint
from sojourn.core.wire import Json, parse
from sojourn.journal.pools import Balance
from sojourn.journal.threads import is_event
from sojourn.sessions import usage
from sojourn.sessions.client import Sessions
from sojourn.sessions.index import Page
from sojourn.usage import report
from sojourn.usage.days import Line
from sojourn.web.errors import Forbidden, Invalid, checking_input
from sojourn.web.identity import Identity
from sojourn.web.session_reader import SessionReader


@dataclass(frozen=True)
class Access:
    _sessions: Sessions
    _app: App
    identity: Identity

    @property
    def agents(self) -> Mapping[str, Agent]:
        return self._app.agents

    async def session(self, session: str) -> "Session":
        """Another owner's session, or another app's, cannot be told from one that does not exist."""
        try:
            status = None if await self._sessions.is_elsewhere(session) else await self._sessions.published(session)
        except (NotFound, Refused):
            status = None
        if status is None or not self.identity.sees(status.owner):
            raise no_such_session(session)
        return Session(self._sessions, status, self.identity, self._app)

    async def page(self, *, owner: str | None = None, after: str | None = None, **options: Any) -> Page[Status]:
        """`options` are those of `Sessions.page`."""
        with checking_input():
            page = await self._sessions.page(owner=self._owners(owner), after=_without_checksum(after), **options)
        return Page([status for status in page.items if self.identity.sees(status.owner)], _with_checksum(page.next))

    async def inbox(self, *, owner: str | None = None, size: int, after: str | None = None) -> Page[Pending]:
        with checking_input():
            page = await self._sessions.inbox_page(
                owner=self._owners(owner),
                size=size,
                after=_without_checksum(after),
                first=self.identity.decides,
                only=self.lists,
            )
        return Page(page.items, _with_checksum(page.next))

    def lists(self, request: Pending) -> bool:
        """Whether it is in this identity's inbox."""
        return self.identity.sees(request.owner)

    async def usage(
        self, since: str | None, until: str | None, owner: str | None, agent: str | None
    ) -> dict[date, list[Line]]:
        with checking_input():
            return await usage.lines(self._sessions.store, since, until, self._owners(owner), agent)

    async def quotas(self, owner: str | None, agent: str | None) -> list[Balance]:
        return await self._sessions.quotas(owner=self._owners(owner), agent=agent)

    async def usage_caveat(self) -> str | None:
        return await report.caveat(self._sessions.store)

    def require_operator(self) -> None:
        _require_operator(self.identity)

    async def start(
        self, agent: str, message: str, *, owner: str | None = None, typed: bool = False, **options: Any
    ) -> str:
        """`typed` is for a form, where a grant for no tool is taken for a slip."""
        self.require_operator()
        if not self.identity.sees(owner):
            owners = ", ".join(self.identity.owners or ()) or "none"
            raise Forbidden(f"{self.identity.name} starts sessions only for certain owners; give one of: {owners}.")
        if agent not in self.agents:
            raise Invalid(f"There is no agent {agent!r:.80}; choose one of {', '.join(self.agents)}.")
        with checking_input():
            _check_grants(self._app, agent, parse(Authorize, {"grants": options.get("grants") or []}).grants, typed)
            return await self._sessions.start(agent, message, owner=owner, by=self.identity.name, **options)

    def _owners(self, wanted: str | None) -> Collection[str] | None:
        return self.identity.owners if wanted is None else [wanted] * self.identity.sees(wanted)


@dataclass(frozen=True)
class Session(SessionReader):
    """A session that the identity may see. Each change is made in the identity's name."""

    identity: Identity
    _app: App

    def require_operator(self) -> None:
        _require_operator(self.identity)

    async def request_to_decide(self, request_id: str) -> Pending:
        """It may no longer be open. `Sessions` tells a repeat from a second decision, and says who was first."""
        try:
            request = (await self.request(request_id)).request
        except NotFound:
            raise Refused(f"No request {request_id!r:.80} is open: it was decided, or it expired.") from None
        if not self.identity.decides(request):
            deciders = " or ".join(request.approvers or ["an operator"])
            raise Forbidden(f"{self.identity.name} may not decide this request; ask {deciders}.")
        return request

    async def operate(
        self, kind: type[Operation], *, files: Sequence[File] = (), typed: bool = False, **fields: Any
    ) -> bool:
        """False if Temporal holds the operation until a worker is running. `typed` is as in `Access.start`."""
        fields["by"] = self.identity.name
        if issubclass(kind, Decision):
            request = await self.request_to_decide(fields["id"])
            if kind is Approve and request.whole:
                raise Refused("This server cannot read the whole request; set its SOJOURN_STORE to the workers'.")
            fields["groups"] = self.identity.groups_for(request) or None
            await self._check_edit(request, fields.get("arguments"))
        else:
            self.require_operator()
        is_message = kind is SendMessage
        if is_message and is_event((fields.get("id") or "").strip()):
            raise Invalid("id: those that begin with event: are kept for triggers; choose another")
        with checking_input():
            # `send` takes a longer text than the operation does, and checks its length itself.
            brief = {"text": "files" if files else fields["text"].strip()[:1]} if is_message else {}
            operation = parse(kind, fields | brief)
        if isinstance(operation, Authorize):
            await self._check_new_grants(operation.grants, typed)
        if is_message:
            return await self._sessions.send(self.id, files=files, **fields)
        return await self._sessions.operate(self.id, kind, **fields)

    async def fork(self, **options: Any) -> str:
        self.require_operator()
        with checking_input():
            return await self._sessions.fork(self.id, by=self.identity.name, **options)

    async def _check_edit(self, request: Pending, arguments: Json | None) -> None:
        """The worker checks too, but by then the request is spent. Only it can check an MCP server's tools."""
        agent = self._app.agents.get(self.published.agent)
        for tool in agent.tools if agent and arguments is not None else ():
            if isinstance(tool, BaseTool) and tool.name == request.tool:
                with checking_input():
                    await call(tool.validate, arguments)

    async def _check_new_grants(self, grants: list[Grant], typed: bool) -> None:
        """Those in force may stay, whatever they name: a subagent has its parent's."""
        boundary = await self.boundary(self.published)
        in_force = {grant.tool for grant in (boundary and boundary.grants) or ()}
        _check_grants(self._app, self.published.agent, [each for each in grants if each.tool not in in_force], typed)


def _check_grants(app: App, agent: str, grants: list[Grant], typed: bool) -> None:
    if agent in app.agents and (objection := app.objection_to_grants(app.agents[agent], grants, typed=typed)):
        raise Invalid(f"grants: {objection}")


def no_such_session(session: str) -> NotFound:
    return NotFound(f"There is no session {session!r:.300} that you can see; check the address.")


def _require_operator(identity: Identity) -> None:
    if not identity.operator:
        raise Forbidden(f"{identity.name} is not an operator; ask one to do this.")


def _with_checksum(token: str | None) -> str | None:
    """Temporal takes a damaged page token for a fault of its own, so each carries a checksum."""
    return token and f"{token}.{fingerprint(token, length=8)}"


def _without_checksum(given: str | None) -> str | None:
    token = given and given.rpartition(".")[0]
    if given and given != _with_checksum(token):
        raise Invalid("That is not a page token; pass the whole `next` of the page before.")
    return token
