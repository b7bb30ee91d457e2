"""What an identity with the role `approver` has: the requests that it may decide, and no more of their sessions."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from sojourn.core.errors import NotFound, Refused
from sojourn.core.operations import Operation
from sojourn.core.rulings import account
from sojourn.core.status import Pending
from sojourn.sessions.operations import Closed
from sojourn.sessions.outcomes import Outcome
from sojourn.sessions.requests import RequestRecord
from sojourn.web.access import Access, Session
from sojourn.web.identity import Identity

_HIDDEN = "There is no such request that you may decide; check the address."
"""The same words whether the request is for others, or it or its session does not exist."""


class ApproverAccess(Access):
    def lists(self, request: Pending) -> bool:
        return super().lists(request) and self.identity.decides(request)

    async def session(self, session: str) -> Session:
        try:
            return _ApproverSession(**vars(await super().session(session)))
        except NotFound:
            return _NoSession(self.identity)


class _ApproverSession(Session):
    async def request(self, request_id: str) -> RequestRecord:
        if (record := await self._own(request_id)) is None:
            raise NotFound(_HIDDEN)
        decision = record.decision and record.decision.model_copy(update={"reason": _cause(record.decision.reason)})
        return replace(record, decision=decision, outcome=await self._outcome(record))

    async def request_to_decide(self, request_id: str) -> Pending:
        return (await self.request(request_id)).request

    async def operate(self, kind: type[Operation], **fields: Any) -> bool:
        """A refusal that comes too late tells an operator how the session ended. This tells only of the request."""
        try:
            return await super().operate(kind, **fields)
        except Refused as problem:
            record = await self.request(fields["id"])
            if record.is_pending and not isinstance(problem, Closed):
                raise
        decided = record.decision
        how = f"was already {account(decided)}. {decided.reason or ''}" if decided else "is no longer open."
        raise Refused(f"Request {record.request.id} {how}".strip())

    async def _own(self, request_id: str) -> RequestRecord | None:
        with suppress(NotFound):
            record = await super().request(request_id)
            return record if self.identity.decides(record.request) else None
        return None

    async def _outcome(self, record: RequestRecord) -> Outcome | None:
        """How the call went, without what it returned or a request that is for others."""
        if (outcome := record.outcome) is None:
            return None
        is_theirs = outcome.request and await self._own(outcome.request)
        is_an_answer = record.decision and record.decision.ruling == "answered" and outcome.kind == "done"
        return replace(
            outcome, text=outcome.text if is_an_answer else None, request=outcome.request if is_theirs else None
        )


class _NoSession(_ApproverSession):
    """It has no requests, so whatever is asked of it gets the same answer as from a session with none of theirs."""

    def __init__(self, identity: Identity) -> None:
        object.__setattr__(self, "identity", identity)

    async def _own(self, request_id: str) -> None:
        return None


def _cause(reason: str | None) -> str | None:
    """Of a withdrawal. What follows its first sentence is about the session: a limit, an error or a stop's note."""
    return reason and reason.partition(". ")[0].removesuffix(".") + "."
