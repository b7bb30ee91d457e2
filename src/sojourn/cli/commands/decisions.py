"""The inbox, and the commands that decide a request."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typer import Argument, Option

from sojourn.cli import parsing
from sojourn.cli.commands.operations import Actor
from sojourn.cli.connection import connected
from sojourn.cli.options import AsJson, Note, OnlyOwner, SessionId
from sojourn.cli.output import err, out
from sojourn.cli.views.requests import show_choices, show_request
from sojourn.core import operations as op
from sojourn.core.status import Pending
from sojourn.core.wire import parse
from sojourn.sessions.parsing import json_object

RequestId = Annotated[str, Argument(metavar="REQUEST", help="The request's id, from `sojourn approvals`.")]


@dataclass
class Decider(Actor):
    groups: Annotated[
        list[str] | None, Option("--group", metavar="NAME", help="A group that you are in, to match the approvers.")
    ] = None

    async def decide(self, session: str, kind: type[op.Decision], done: str, **fields: Any) -> None:
        async with connected() as sessions:
            before = await sessions.published(session)
            carried_out = await sessions.operate(session, kind, by=self.by, groups=self.groups, **fields)
            decision = parse(kind, fields)
            asked = next((request for request in before.pending if request.id == decision.id), None)
            if carried_out and asked and asked.count and op.approves(decision):
                done += _still_needed(decision, asked, (await sessions.status(session)).pending)
        self.report(session, done, carried_out=carried_out)


def _still_needed(decision: op.Decision, asked: Pending, open_now: list[Pending]) -> str:
    if request := next((request for request in open_now if request.id == asked.id), None):
        return f" That is {len(request.approved_by or ())} of {request.count}, so it stays open."
    if op.edit_in(decision, asked) is not None:
        return " The others must approve your edit in a new request; see `sojourn approvals`."
    return ""


async def approvals(owner: OnlyOwner = None, as_json: AsJson = False) -> None:
    """List every request that is open for a person, the most urgent first."""
    async with connected() as sessions:
        requests = [request async for request in sessions.inbox(owner=owner)]
    if as_json:
        out.json(requests)
        return
    for request in requests:
        if request is not requests[0]:
            out.line()
        show_request(out, request)
        show_choices(out, request)
    if not requests:
        err.line("Nothing is waiting for a person.")


async def approve(
    session: SessionId,
    request: RequestId,
    *,
    arguments: Annotated[
        str | None, Option(metavar="JSON", help="Replace all of the call's arguments; - reads stdin.")
    ] = None,
    note: Note = None,
    actor: Decider,
) -> None:
    """Approve a tool call, or a reply that is in review."""
    edited = None if arguments is None else json_object(parsing.message(arguments), "--arguments")
    done = f"Approved {request} as {actor.by}."
    await actor.decide(session, op.Approve, done, id=request, note=note, arguments=edited)


async def deny(session: SessionId, request: RequestId, *, note: Note = None, actor: Decider) -> None:
    """Deny any request. The model sees the note."""
    await actor.decide(session, op.Deny, f"Denied {request} as {actor.by}.", id=request, note=note)


async def answer(
    session: SessionId,
    request: RequestId,
    text: Annotated[str, Argument(metavar="TEXT", help="The answer, or - to read it from stdin.")],
    actor: Decider,
) -> None:
    """Answer the agent's question, or give a waiting call its result."""
    text = parsing.message(text)
    await actor.decide(session, op.Answer, f"Answered {request} as {actor.by}.", id=request, text=text)


async def resolve(
    session: SessionId,
    request: RequestId,
    outcome: Annotated[
        Literal["happened", "retry"],
        Argument(metavar="OUTCOME", help="happened, or retry if it did not.", case_sensitive=False),
    ],
    *,
    note: Note = None,
    actor: Decider,
) -> None:
    """Settle a call whose outcome is unknown."""
    done = f"Resolved {request} ({outcome}) as {actor.by}."
    await actor.decide(session, op.Resolve, done, id=request, outcome=outcome, note=note)
