"""Whether a call may run: its schema, the grants, the hooks and its approval.

The same check runs when a reply arrives, so that its requests open together, and again just before each
call, on its final arguments. Approvals are read from the journal, so none can exist without its record.
"""

import asyncio
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from datetime import UTC, datetime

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


async def plan(scene: Scene, block: Json, suspects: Sequence[str]) -> Planned:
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
            planned.gate = await check(call, tool, suspect=call.name in suspects, running=False)
    except (Refused, ApplicationError):
        pass  # The check just before the call will find the same, and say so.
    return planned


async def check(call: ToolCall, tool: BaseTool, *, suspect: bool, running: bool) -> Gate | None:
    """What a person must be asked first, or None if the call may run. Raises Refused if it never may."""
    scene, boundary = call.scene, call.scene.view.boundary
    tool.validate(call.arguments)
    if not tool.built_in:
        now = datetime.now(UTC)
        if objection := grants.objection(boundary.grants, tool.name, call.arguments, tool.validate, now):
            raise Refused(objection)
    gate = await _gate(call, tool, suspect)
    # Nobody is asked about a call that a hook would refuse anyway.
    if (running or gate) and scene.hooks():
        arguments = tool.validate(call.arguments)
        if objection := await guard(scene, "before_tool", call.key, tool=tool.name, arguments=arguments):
            raise Refused(f"This call was blocked: {objection}")
    return gate


async def _gate(call: ToolCall, tool: BaseTool, suspect: bool) -> Gate | None:
    if tool.role == "question":
        return await call.gate("question", Approval())
    needed, given = await _approval_needed(call, tool), call.approval
    if needed is None and suspect:
        needed = Approval(reason=f"An earlier call to {tool.name} may have taken effect without saying so.")
    if needed is None and given is None:
        return None
    needed = needed or Approval()
    terms = fingerprint(tool.definition.get("input_schema"), call.scene.view.boundary.repurposed)
    approvers = needed.approvers and list(needed.approvers)
    if given and given.terms == terms and may_decide(approvers or None, given.by, given.groups or ()):
        return None
    gate = await call.gate("tool", needed, terms)
    if given:
        changed = "the tool or the session's purpose has" if given.terms != terms else "its approvers have"
        gate.reason = f"{given.by} approved this call, but {changed} changed since. {gate.reason or ''}".strip()
    gate.reason = gate.reason or f"{tool.name} needs approval."
    return gate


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
