"""How a status and a request read on a terminal."""

import json

from sojourn.cli.output import Part, Screen, local_time, suggest
from sojourn.core.approvers import next_approver, tally
from sojourn.core.limits import UNLIMITED
from sojourn.core.rulings import account
from sojourn.core.status import WAITING, Pending, Status
from sojourn.core.text import to_json
from sojourn.core.wire import Json
from sojourn.sessions.wording import ago, counted, dollars, doubled, time_left

_STATE_STYLES = {"running": "cyan", "queued": "yellow", "waiting": "yellow", "paused": "yellow", "idle": "blue"}
_HEADLINES = {
    "tool": "Approve {tool}?",
    "review": "Accept this reply?",
    "question": "The agent has a question",
    "unknown": "Did {tool} happen?",
    "limit": "Raise the limit?",
    "event": "Waiting for the result of {tool}",
}


def state_label(status: Status) -> tuple[str, str]:
    """Its state or, once closed, the reason."""
    if status.state != "closed":
        return status.state, _STATE_STYLES.get(status.state, "")
    well = status.finished or status.stop_reason == "handed_off"
    return status.stop_reason or "closed", "green" if well else "red"


def show_status(screen: Screen, status: Status) -> None:
    limits, spent, is_open = status.limits or UNLIMITED, status.spent, status.state != "closed"
    usd = _against(dollars(spent.usd), None if limits.usd is None else dollars(limits.usd))
    cached = f" ({spent.cache_read_tokens:,} read from the cache)" if spent.cache_read_tokens else ""
    compactions = f", {counted(status.compactions, 'compaction')}" if status.compactions else ""
    screen.line((status.id, "bold"), "  " if is_open else "  closed: ", state_label(status))
    screen.fields(
        [
            ("detail", status.detail),
            ("agent", status.agent),
            ("owner", status.owner),
            ("purpose", status.purpose),
            ("parent", status.parent),
            ("successor", status.successor),
            ("started", f"{local_time(status.started_at)}, {ago(status.started_at)}"),
            ("deadline", time_left(status.deadline) if is_open and status.deadline else None),
            ("spent", usd + _unconfirmed(status)),
            ("tokens", _against(spent.tokens, limits.tokens) + cached),
            ("steps", f"{_against(status.steps, limits.steps)}, in {counted(status.turns, 'turn')}{compactions}"),
            ("reply", status.reply if status.output is None else None),
            ("output", None if status.output is None else json.dumps(status.output, indent=2, ensure_ascii=False)),
        ]
    )
    _show_next_command(screen, status)
    for request in status.pending:
        screen.line()
        show_request(screen, request)
        show_choices(screen, request)
    if status.unlisted:
        screen.line()
        more = counted(status.unlisted, "more open request")
        screen.line((f"This store lacks {more}; check SOJOURN_STORE, and that a worker is running.", "yellow"))


def show_close(screen: Screen, status: Status) -> None:
    totals = f"{counted(status.steps, 'step')} · {dollars(status.spent.usd)}{_unconfirmed(status)}"
    reason, style = state_label(status)
    screen.line()
    screen.line(("■ ", style), (reason, f"bold {style}"), (f"  {totals}", "dim"))
    if status.detail:
        screen.block(status.detail, indent=2)


def show_why_waiting(screen: Screen, status: Status) -> None:
    """Why an open session is not getting on."""
    screen.line((f"{status.id} is {status.state}", "bold yellow"))
    screen.fields([("detail", status.detail)])
    _show_next_command(screen, status)


def _show_next_command(screen: Screen, status: Status) -> None:
    """The command that moves a paused or idle session on."""
    if status.state == "paused":
        screen.command("to go on", suggest("resume", status.id))
    elif status.state == "idle":
        screen.command("to go on", suggest("send", status.id, "MESSAGE"))


def show_request(screen: Screen, request: Pending, *, is_pending: bool = True) -> None:
    """All that a person needs to decide it, with nothing cut short."""
    headline = _HEADLINES.get(request.kind, "A decision is needed").format(tool=request.tool)
    expiry = f", expires {time_left(request.expires_at)}" + ", at the session's deadline" * bool(request.at_deadline)
    screen.line((headline, "bold yellow"), (f"  {request.id}{expiry * (is_pending and not request.decision)}", "dim"))
    arguments = request.arguments or {}
    about: list[tuple[str, Part | None]]
    if request.kind in ("review", "question"):
        about = [(name, (str(value), "bold")) for name, value in arguments.items()]
    elif request.kind == "event":
        about = [("key", request.key), ("arguments", _listed(arguments))]
    else:
        about = [] if request.kind == "limit" else [("arguments", (_listed(arguments) or "none", "bold"))]
    screen.fields(
        [
            *about,
            ("warning", request.whole and ("This is a preview. Set SOJOURN_STORE to see the whole.", "red")),
            ("reason", request.reason),
            ("facts", _listed(request.facts)),
            ("purpose", request.purpose),
            ("owner", request.owner),
            ("session", f"{request.session} ({request.agent})"),
            ("root", request.root if request.root != request.session else None),
            ("approvers", ", ".join(request.approvers or ())),
            ("excluded", ", ".join(request.excluded or ())),
            ("approved", tally(request) if is_pending else None),
            ("decision", (f"{account(request.decision)}, {WAITING}", "bold") if request.decision else None),
        ]
    )


def show_choices(screen: Screen, request: Pending) -> None:
    """The commands that decide it, unless someone has."""
    if request.decision:
        return
    address, (by, group) = (request.session, request.id), next_approver(request)
    match request.kind:
        case "tool" | "review":
            screen.command("to approve", suggest("approve", *address, by=by, group=group))
        case "question":
            screen.command("to answer", suggest("answer", *address, "ANSWER", by=by))
        case "event":
            screen.command("to answer", suggest("answer", *address, "RESULT"))
        case "unknown":
            screen.command("if it did", suggest("resolve", *address, "happened", by=by, group=group))
            screen.command("to retry", suggest("resolve", *address, "retry", by=by, group=group))
        case "limit" if reached := request.arguments:
            screen.command("to raise", suggest("set-limits", request.session, **{reached["limit"]: doubled(reached)}))
    screen.command("to deny", suggest("deny", *address, by=by, group=group))


def _listed(values: Json) -> str:
    """One to a line and as JSON, so that no value can pass for another."""
    return "\n".join(f"{name if name.isidentifier() else to_json(name)}: {to_json(v)}" for name, v in values.items())


def _unconfirmed(status: Status) -> str:
    return f", and up to {dollars(usd)} unconfirmed" if (usd := status.spent.unconfirmed_usd) else ""


def _against(used: int | str, limit: int | str | None) -> str:
    amounts = (amount for amount in (used, limit) if amount is not None)
    return " of ".join(amount if isinstance(amount, str) else f"{amount:,}" for amount in amounts)
