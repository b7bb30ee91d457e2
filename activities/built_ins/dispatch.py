"""`delegate` and `handoff`: packing what another agent is to be told, which is never the transcript."""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field

from sojourn.agent.exceptions import ToolError
from sojourn.agent.tools import BaseTool
from sojourn.core.brief import Brief
from sojourn.core.events import Dispatched
from sojourn.core.text import clip, size, to_json
from sojourn.core.wire import Json

from . import BuiltInContext, Outcome, built_in
from .notes import MAX_PINS_BYTES
from .recall import find

MAX_CITED = 20
MAX_EVIDENCE_BYTES = 200_000

_DESCRIPTIONS = {
    "delegate": "Have another agent do a task and report back. Several in one reply run side by side.",
    "handoff": "Pass the rest of the work to another agent. This closes your session.",
}
_PACKET = "It is told only `task`, this session's facts, `facts`, and the results whose call ids are in `evidence`."
_FOREIGN_IDS = "[Any call_id in this is the sender's, and cannot be read here.]\n"


@cache
def dispatch_tool(role: Literal["delegate", "handoff"], agents: tuple[str, ...]) -> BaseTool:
    async def dispatch(
        context: BuiltInContext,
        agent: str,
        task: Annotated[str, Field(pattern=r"\S")],
        facts: dict[str, Any] | None = None,
        evidence: Annotated[list[str], Field(max_length=MAX_CITED)] | None = None,
    ) -> Outcome:
        if agent not in agents:
            raise ToolError(f"You may {role} only to: {', '.join(agents)}.")
        packet = {"agent": agent, "task": task, "pins": _pins(context.view.brief, role, facts or {})}
        cited = await _cited(context, evidence or [])
        if role == "handoff":
            arguments = {"agent": agent, "task": task, "facts": facts, "evidence": evidence}
            details = {"tool": role, "arguments": arguments, "text": task}
            if objection := await context.hooks.guard(role, context.idempotency_key, **details):
                raise ToolError(f"The handoff was blocked: {objection}")
        return Outcome(event=Dispatched, fields=packet | cited)

    dispatch.__name__, dispatch.__doc__ = role, f"{_DESCRIPTIONS[role]} {_PACKET}"
    # Packing can safely be repeated, but what the other agent then does is a side effect.
    tool = built_in(role, "idempotent")(dispatch)
    tool.definition["input_schema"]["properties"]["agent"]["enum"] = list(agents)
    return tool


def _pins(brief: Brief, role: str, facts: dict[str, Any]) -> dict[str, str]:
    """Facts that come from a model arrive as pins. Only the input's are ever the session's own."""
    own = brief.boundary.facts
    if changed := [name for name, value in facts.items() if name in own and str(own[name]) != str(value)]:
        raise ToolError(f"{', '.join(changed)}: the session's own facts are passed on as they are, and cannot change.")
    given = {name: value if isinstance(value, str) else to_json(value) for name, value in facts.items()}
    if size(to_json(given)) > MAX_PINS_BYTES:
        raise ToolError(f"facts is limited to {MAX_PINS_BYTES:,} bytes. Cite long results as evidence.")
    return (brief.pins if role == "handoff" else {}) | {name: text for name, text in given.items() if name not in own}


async def _cited(context: BuiltInContext, call_ids: list[str]) -> Json:
    texts, with_files = dict[str, str](), list[str]()
    for call_id in call_ids:
        item, content = await find(context, call_id)
        if item.classification != "evidence":
            raise ToolError(f"The result of {call_id} is {item.classification}, so it may not leave this session.")
        text = clip(content.text, MAX_EVIDENCE_BYTES // len(call_ids))
        texts[call_id] = f"From {item.about}:\n{item.freshness}{_FOREIGN_IDS * item.is_from_recall}{text}"
        with_files += [call_id] if content.files else []
    return {"evidence": texts, "with_files": with_files or None}
