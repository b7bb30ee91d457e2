"""Whether a call may run: its schema, the grants, the hooks and its approval.

The same check runs when a reply arrives, so that its requests open together, and again just before each
call, on its final arguments. Approvals are read from the journal, so none can exist without its record.
"""

import asyncio
from copy import deepcopy
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from temporalio.exceptions import ApplicationError

from sojourn.agent import calling
from sojourn.agent.rules import Approval
from sojourn.agent.tools import BaseTool, ToolContext
from sojourn.core import grants
from sojourn.core.contracts import Planned
from sojourn.core.errors import Refused
from sojourn.core.events import Decided
from sojourn.core.requests import Gate, RequestKind, may_decide
from sojourn.core.text import clean_json, clip, fingerprint, label, line
from sojourn.core.wire import Json

from .built_ins import Inside
from .content import previewed
from .hooks import RULE_SECONDS, guard
from .scene import Scene
from .toolbox import find_tool

SHORTEST_VALIDITY = timedelta(seconds=3)
"""However soon a request expires, an approved call has this long to reach a worker."""


@dataclass(frozen=True)
class ToolCall:
    """One of the last reply's calls, with the arguments that it would run with now."""

    scene: Scene
    id: str
    name: str
    arguments: Json
    approval: Decided | None
    edited: bool

    @classmethod
    def named(cls, scene: Scene, call_id: str) -> "ToolCall":
        assert scene.view.reply is not None
        block = next(call for call in scene.view.reply.calls if call["id"] == call_id)
        approvals = scene.view.approvals(call_id)
        edits = [approval.arguments for approval in approvals if approval.arguments is not None]
        arguments = edits[-1] if edits else block["input"]
        latest = approvals[-1] if approvals else None
        return cls(scene, call_id, line(block["name"], 128), arguments, latest, arguments != block["input"])

    @property
    def key(self) -> str:
        return fingerprint(self.scene.slot.journal.run, self.scene.view.step[0].position, self.id, length=32)

    def context(self, tool: BaseTool) -> ToolContext:
        scene, boundary = self.scene, self.scene.view.boundary
        if tool.built_in:
            return Inside(scene=scene, idempotency_key=self.key)
        return ToolContext(
            session_id=boundary.session_id,
            owner=boundary.owner,
            purpose=boundary.purpose,
            facts=deepcopy(boundary.facts),
            idempotency_key=self.key,
            deps=scene.deployment.deps(scene.agent),
        )

    async def gate(self, kind: RequestKind, approval: Approval, terms: str | None = None) -> Gate:
        gate = await gate_for(self.scene, kind, approval, self.arguments)
        return gate.model_copy(update={"tool": self.name, "call": self.id, "terms": terms})


async def gate_for(scene: Scene, kind: RequestKind, approval: Approval, arguments: Json) -> Gate:
    shown, whole = await previewed(scene, arguments)
    return Gate(
        kind=kind,
        reason=approval.reason and clip(scene.clean(approval.reason), 1_000),
        approvers=approval.approvers and clean_json(approval.approvers),
        expires=approval.expires,
        arguments=shown,
        whole=whole,
    )


async def plan(scene: Scene, block: Json) -> Planned:
    call = ToolCall.named(scene, block["id"])
    frozen = scene.view.boundary.rules.tools.get(call.name)
    planned = Planned(
        id=call.id,
        tool=call.name,
        label=label(call.name) if frozen and frozen.classification == "sensitive" else _label(call),
        effect=frozen.effect if frozen else "read",
        digest=fingerprint(call.name, call.arguments, length=8),
    )
    try:
        if tool := await find_tool(scene, call.name):
            planned.effect, planned.role = tool.effect, tool.role
            planned.gate = await check(call, tool, running=False)
    except (Refused, ApplicationError):
        pass  # The check just before the call will find the same, and say so.
    return planned


async def check(call: ToolCall, tool: BaseTool, *, running: bool) -> Gate | None:
    """What a person must be asked first, or None if the call may run. Raises Refused if it never may."""
    scene, boundary = call.scene, call.scene.view.boundary
    tool.validate(call.arguments)
    if not tool.built_in:
        now = datetime.now(UTC)
        if objection := grants.objection(boundary.grants, tool.name, call.arguments, tool.validate, now):
            raise Refused(objection)
    gate = await _gate(call, tool)
    # Nobody is asked about a call that a hook would refuse anyway.
    if (running or gate) and scene.hooks():
        arguments = tool.validate(call.arguments)
        if objection := await guard(scene, "before_tool", call.key, tool=tool.name, arguments=arguments):
            raise Refused(f"This call was blocked: {objection}")
    return gate


async def _gate(call: ToolCall, tool: BaseTool) -> Gate | None:
    if tool.role == "question":
        return await call.gate("question", Approval())
    needed, suspect = await _approval_needed(call, tool), tool.name in call.scene.view.suspects
    if not (needed or suspect or call.approval):
        return None
    needed = needed or Approval()
    terms = fingerprint(tool.definition.get("input_schema"), call.scene.view.boundary.repurposed)
    lapsed = _lapsed(call, call.approval, needed, terms) if call.approval else None
    if call.approval and not lapsed:
        return None
    gate = await call.gate("tool", needed, terms)
    warning = suspect and f"An earlier call to {tool.name} may have taken effect without saying so."
    gate.reason = " ".join(filter(None, [warning or None, lapsed, gate.reason])) or f"{tool.name} needs approval."
    return gate


def _lapsed(call: ToolCall, given: Decided, needed: Approval, terms: str) -> str | None:
    """Why an approval no longer holds, if it does not."""
    # It is timed from when the session took it, so one that waited out an outage in Temporal still counts.
    step = call.scene.view.step
    taken_at = max(e.header.at for e in step if isinstance(e.event, Decided) and e.event.call == call.id)
    if given.terms != terms:
        why = "the tool or the session's purpose has changed since"
    elif not may_decide(needed.approvers, given.by, given.groups or ()):
        why = "it now needs someone else"
    elif datetime.now(UTC) > taken_at + max(needed.expires, SHORTEST_VALIDITY):
        why = "the approval expired before it could run"
    else:
        return None
    return f"{given.by} approved this call, but {why}."


async def _approval_needed(call: ToolCall, tool: BaseTool) -> Approval | None:
    if tool.approval is None or isinstance(tool.approval, Approval):
        return tool.approval
    try:
        async with asyncio.timeout(RULE_SECONDS):
            needed = await calling.call(tool.approval, call.context(tool), tool.validate(call.arguments))
        if needed is None or isinstance(needed, Approval):
            return needed
        raise TypeError(f"it returned {needed!r:.40}; return Approval(…) or None")
    except Exception as error:
        call.scene.log_failure(f"The approval rule of {tool.name} failed, so the call was refused.", error)
        raise Refused(f"This call was refused, as its approval rule failed: {call.scene.describe(error)}") from None


def _label(call: ToolCall) -> str:
    """As in `refund · order A-1`."""
    shown = [(name, value) for name, value in call.arguments.items() if isinstance(value, str | int | float)][:1]
    about = [f"{name.removesuffix('_id').replace('_', ' ')} {str(value)[:60]}" for name, value in shown]
    return label(" · ".join([call.name, *about]), 100)
