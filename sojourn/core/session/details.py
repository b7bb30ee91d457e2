"""A session's page in the Temporal UI, which renders Markdown without escaping it. All text is fenced."""

import json

from sojourn.core.operations import SETTLED_BY
from sojourn.core.status import Pending, Status
from sojourn.core.text import clip, fence, size
from sojourn.core.wire import Json

MAX_BYTES = 6_000
"""The UI carries the text in a URL, percent-encoded."""

_EXTRA_FIELDS: dict[str, Json] = {
    "question": {"text": "YOUR ANSWER"},
    "unknown": {"outcome": "happened OR retry"},
}


def details(status: Status, goal: str | None) -> str:
    parts = [f"**{status.stop_reason or status.state}** · {_progress(status)}"]
    for title, text in (("Detail", status.detail), ("Goal", goal), ("Purpose", status.purpose)):
        if text:
            parts.append(f"{title}\n{fence(clip(text, 400))}")
    if status.pending and status.pending[0].facts:
        parts.append(f"Facts\n{fence(clip(_pretty(status.pending[0].facts), 600))}")
    for shown, request in enumerate(status.pending):
        part = _request(request)
        if shown and size("".join([*parts, part])) > MAX_BYTES:
            parts.append(f"{len(status.pending) - shown} more requests are open: see `sojourn approvals`.")
            break
        parts.append(part)
    return "\n\n".join(parts)


def _progress(status: Status) -> str:
    limits, spent = status.limits, status.spent
    parts = [
        f"${spent.usd:.4f}" + (f" of ${limits.usd:g}" if limits and limits.usd is not None else ""),
        f"step {status.steps:,}" + (f" of {limits.steps:,}" if limits and limits.steps is not None else ""),
    ]
    if spent.unconfirmed_usd:
        parts.insert(1, f"${spent.unconfirmed_usd:.4f} unconfirmed")
    if limits and limits.tokens is not None:
        parts.append(f"{spent.tokens:,} of {limits.tokens:,} tokens")
    if status.deadline:
        parts.append(f"deadline {status.deadline:%Y-%m-%d %H:%M} UTC")
    return " · ".join(parts)


def _request(request: Pending) -> str:
    arguments = _pretty(request.arguments or {})
    subject = [request.reason, f"{request.tool or ''} {clip(arguments, 1_500)}".strip()]
    partial = " Part of it is shown; `sojourn approvals` has it all." * bool(request.whole or size(arguments) > 1_500)
    return (
        f"**Open {request.kind} request**, until {request.expires_at:%Y-%m-%d %H:%M} UTC.{partial}\n"
        f"{fence(chr(10).join(filter(None, subject)))}\n"
        f"Signal `{SETTLED_BY[request.kind]}` with this, or `deny` with its `id` and `by`:\n"
        f"{fence(json.dumps(_payload(request), ensure_ascii=False), 'json')}"
    )


def _payload(request: Pending) -> Json:
    by = request.approvers[0] if request.approvers else "YOUR NAME"
    if request.kind == "limit" and request.arguments:
        return {"by": by, "limits": {request.arguments["limit"]: request.arguments["value"] * 2}}
    return {"id": request.id, "by": by} | _EXTRA_FIELDS.get(request.kind, {})


def _pretty(values: Json) -> str:
    return json.dumps(values, ensure_ascii=False, indent=1 if len(values) > 3 else None)
