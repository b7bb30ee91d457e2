"""How a request reads on a terminal once it is decided, or when it is a subagent's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sojourn.cli.output import Screen, local_time, suggest
from sojourn.cli.views import show_choices, show_request
from sojourn.core.rulings import account
from sojourn.core.status import Pending
from sojourn.core.text import to_json

if TYPE_CHECKING:
    from sojourn.sessions.requests import RequestRecord

_OUTCOME_STYLES = {"done": "green", "failed": "red", "waiting": "yellow"}


def show_record(screen: Screen, record: RequestRecord) -> None:
    request, decided, outcome = record.request, record.decision, record.outcome
    show_request(screen, request, is_pending=record.is_pending)
    if record.is_pending:
        show_choices(screen, request)
    elif decided is None:
        screen.fields([("decision", "It is no longer open, and the journal has no decision for it.")])
    else:
        screen.fields(
            [
                ("decision", (f"{account(decided)}, {local_time(decided.at)}", "bold")),
                ("because", decided.reason),
                ("edited to", None if decided.arguments is None else to_json(decided.arguments)),
                ("note", decided.note),
            ]
        )
    if outcome:
        screen.fields([("outcome", (outcome.summary, _OUTCOME_STYLES[outcome.kind])), ("", outcome.text)])
        if outcome.request:
            screen.command("see", suggest("show", request.session, outcome.request))


def show_blockers(screen: Screen, requests: Sequence[Pending]) -> None:
    """The requests that hold up a session's subagents."""
    for request in requests:
        screen.line()
        screen.line((f"Its subagent {request.agent} waits:", "dim"))
        show_request(screen, request)
        show_choices(screen, request)
