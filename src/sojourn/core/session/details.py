"""A session's page in the Temporal UI.

The UI renders Markdown and HTML as they come, so all text from outside is fenced. It does not wrap a fenced
line, so that is done here: nothing that an approver should read may lie beyond the edge of the panel.
"""

import json
import textwrap
from collections.abc import Mapping
from datetime import UTC, datetime

from sojourn.core.approvers import next_approver, tally
from sojourn.core.operations import SETTLED_BY
from sojourn.core.status import Pending, Status
from sojourn.core.text import fence, size, to_json
from sojourn.core.wire import Json

MAX_BYTES = 6_000
"""Requests after the first are left out beyond this, since the UI carries the text in a URL."""

LABEL_COLUMNS, TEXT_COLUMNS = 10, 46
TEXT_LINES, VALUES_LINES = 6, 24
CUT = "[cut short]"

_TITLES = {
    "tool": "Approve this call",
    "review": "Review this reply",
    "question": "Answer this question",
    "unknown": "Say whether this call happened",
    "limit": "Raise this limit",
    "event": "Waiting for this call's result from outside",
}
_EXTRA_FIELDS: dict[str, Json] = {
    "question": {"text": "YOUR ANSWER"},
    "event": {"text": "THE RESULT"},
    "unknown": {"outcome": "happened OR retry"},
}


def details(status: Status, goal: str | None) -> str:
    """Where the session stands, then what it needs from a person, then what it is for."""
    about = {
        "Detail": _text(status.detail),
        "Goal": _text(goal),
        "Purpose": _text(status.purpose),
        "Owner": _text(status.owner),
        "Facts": _values(status.pending[0].facts if status.pending else {}),
    }
    parts = [_progress(status)]
    ending = [f"**Session**\n\n{_table(about)}"] if any(about.values()) else []
    for shown, request in enumerate(status.pending):
        part = _request(request)
        if shown and size("".join([*parts, part, *ending])) > MAX_BYTES:
            parts.append(f"**{len(status.pending) - shown} more open**: see `sojourn show`.")
            break
        parts.append(part)
    return "\n\n".join([*parts, *ending])


def _progress(status: Status) -> str:
    limits, spent = status.limits, status.spent
    state = ": ".join(filter(None, [status.state.capitalize(), status.stop_reason]))
    parts = [
        f"**{state.replace('_', ' ')}**",
        f"step {status.steps:,}" + (f" of {limits.steps:,}" if limits and limits.steps is not None else ""),
        _dollars(spent.usd) + (f" of {_dollars(limits.usd)}" if limits and limits.usd is not None else ""),
    ]
    if spent.unconfirmed_usd:
        parts.append(f"{_dollars(spent.unconfirmed_usd)} unconfirmed")
    if limits and limits.tokens is not None:
        parts.append(f"{spent.tokens:,} of {limits.tokens:,} tokens")
    deadline = f"\nDeadline {_moment(status.deadline)}" if status.deadline and not status.stop_reason else ""
    return " · ".join(parts) + deadline


def _request(request: Pending) -> str:
    arguments = _values(request.arguments or {})
    rows = {
        "Reason": _text(request.reason),
        "Call" if request.tool else "About": _text(request.tool) + arguments,
        "Key": _text(request.key),
        "Who": [] if request.kind == "event" else _text(" or ".join(request.approvers or ["anyone"])),
        "Not": _text(" or ".join(request.excluded or ())),
        "Approved": _text(tally(request)),
        "Expires": [_moment(request.expires_at)],
    }
    partial = " Only a part is shown; `sojourn approvals` has it all." * bool(request.whole or CUT in arguments)
    partial = partial if request.kind != "event" else " Nobody need act, unless it will never come."
    denial = "or `stop`" if request.kind == "limit" else "or `deny` with its `id` and `by`"
    return (
        f"**{_TITLES[request.kind]}.**{partial}\n\n{_table(rows)}\n\n"
        f"Signal `{SETTLED_BY[request.kind]}` with this, {denial}:\n\n{fence(_payload(request), 'json')}"
    )


def _payload(request: Pending) -> str:
    name, group = next_approver(request)
    by = name or "YOUR NAME"
    payload: Json = {"id": request.id, "by": by} | ({"groups": [group]} if group else {})
    payload |= _EXTRA_FIELDS.get(request.kind, {})
    if request.kind == "limit" and request.arguments:
        value = request.arguments["value"]  # None if format 1 asked about a limit that had just been lifted.
        payload = {"by": by, "limits": {request.arguments["limit"]: value * 2 if value else "NEW TOTAL"}}
    fits = len(json.dumps(payload)) <= LABEL_COLUMNS + TEXT_COLUMNS
    return json.dumps(payload, indent=None if fits else 2)


def _table(rows: Mapping[str, list[str]]) -> str:
    """Only labels start at the margin, so no text can pass for a row of its own."""
    indent = "\n" + " " * LABEL_COLUMNS
    return fence("\n".join(label.ljust(LABEL_COLUMNS) + indent.join(lines) for label, lines in rows.items() if lines))


def _values(values: Json) -> list[str]:
    """Each is cut on its own, so that a long one cannot push the others out of sight."""
    lines = [line for name, value in values.items() for line in _text(f"{name}: {to_json(value)}", hanging="  ")]
    return _at_most(VALUES_LINES, lines)


def _text(text: str | None, hanging: str = "") -> list[str]:
    """Wrapped, with invisible characters spelled out: some would reorder what is shown."""
    start = " ".join((text or "").split())[: TEXT_COLUMNS * (TEXT_LINES + 1)]
    visible = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in start)
    return _at_most(TEXT_LINES, textwrap.wrap(visible, TEXT_COLUMNS, subsequent_indent=hanging, break_on_hyphens=False))


def _at_most(count: int, lines: list[str]) -> list[str]:
    return lines if len(lines) <= count else [*lines[:count], CUT]


def _dollars(usd: float) -> str:
    # Between two bare dollar signs, the UI sees mathematics.
    return f"\\${usd:,.4f}".removesuffix("00")


def _moment(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
