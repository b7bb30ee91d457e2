"""How a status reads on a terminal."""

import json

from sojourn.cli.output import Screen, local_time, suggest
from sojourn.cli.views.requests import show_choices, show_request
from sojourn.core.limits import UNLIMITED
from sojourn.core.status import Status
from sojourn.sessions.wording import ago, counted, dollars, time_left

_STATE_STYLES = {"running": "cyan", "queued": "yellow", "waiting": "yellow", "paused": "yellow", "idle": "blue"}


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
            ("spent", usd + unconfirmed(spent.unconfirmed_usd)),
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
    totals = f"{counted(status.steps, 'step')} · {dollars(status.spent.usd)}{unconfirmed(status.spent.unconfirmed_usd)}"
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


def unconfirmed(usd: float) -> str:
    return f", and up to {dollars(usd)} unconfirmed" if usd else ""


def _against(used: int | str, limit: int | str | None) -> str:
    amounts = (amount for amount in (used, limit) if amount is not None)
    return " of ".join(amount if isinstance(amount, str) else f"{amount:,}" for amount in amounts)
