"""A call as the journal has it: what the model wrote, and what people have made of that since."""

from dataclasses import dataclass, replace

from sojourn.agent.tools import BaseTool, ToolContext, context_for
from sojourn.agent.workspace_handle import WorkspaceHandle
from sojourn.core.boundary import Boundary
from sojourn.core.brief import Content
from sojourn.core.events import Decided
from sojourn.core.text import clip, fingerprint, line, to_json
from sojourn.core.window.view import View
from sojourn.core.wire import Json


@dataclass(frozen=True)
class ToolCall:
    """One of the last reply's calls, with the arguments that it would run with now."""

    id: str
    name: str
    arguments: Json
    approval: Decided | None
    """The latest."""
    editor: str | None
    """Who changed the model's arguments, if anyone did."""
    idempotency_key: str
    decoded: bool = False

    @classmethod
    def named(cls, view: View, run: str, call_id: str) -> "ToolCall":
        assert view.reply is not None
        block = next(call for call in view.reply.calls if call["id"] == call_id)
        approvals = view.approvals(call_id)
        edits = [(approval.by, approval.arguments) for approval in approvals if approval.arguments is not None]
        editor, arguments = edits[-1] if edits else (None, block["input"])
        latest, key = approvals[-1] if approvals else None, fingerprint(run, view.step[0].position, call_id, length=32)
        editor = editor if arguments != block["input"] else None
        return cls(call_id, line(block["name"], 128), arguments, latest, editor, key)

    def decoded_for(self, tool: BaseTool) -> "ToolCall":
        """With the arguments that were sent as JSON text read. Raises Refused if they do not fit."""
        arguments = tool.decoded(self.arguments)
        return self if arguments == self.arguments else replace(self, arguments=arguments, decoded=True)

    def noting_edit(self, result: Content, max_bytes: int) -> Content:
        """The model takes a result to be about the arguments that it wrote, unless it is told."""
        if not self.editor:
            return result
        shown = clip(to_json(self.arguments), min(4_000, max_bytes // 2))
        return result.model_copy(
            update={"text": f"[{self.editor} changed this call's arguments to {shown}]\n{result.text}"}
        )

    def context(self, boundary: Boundary, deps: object, workspace: WorkspaceHandle | None) -> ToolContext:
        context = context_for(boundary, self.idempotency_key, deps)
        return replace(context, workspace=workspace) if workspace else context
