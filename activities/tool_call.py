"""One attempt at one tool call."""

import asyncio
import logging
import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal

from sojourn.agent.exceptions import OutcomeUnknown, ToolError, unwrapped
from sojourn.agent.later import Later
from sojourn.agent.results import from_result
from sojourn.agent.rules import Approval
from sojourn.agent.tools import NO_PUBLIC_URL, BaseTool, ToolContext
from sojourn.core.boundary import Classification, acts, only_looks
from sojourn.core.brief import CallStatus, Content
from sojourn.core.contracts import (
    CallDispatched,
    CallHeld,
    CallInterrupted,
    CallLaunched,
    CallResult,
    CallWaits,
    ToolOutcome,
    ToolTask,
)
from sojourn.core.durations import spell
from sojourn.core.errors import Refused
from sojourn.core.events import Dispatched, Event, Held, Interrupted, Launched, Returned, Waiting
from sojourn.core.text import clip, fingerprint, line
from sojourn.core.window import prompts
from sojourn.snapshots import OverLimit

from . import launches, telemetry
from .approvals import CallChecker, gate_for
from .built_ins import BuiltInContext, Outcome
from .calls import ToolCall
from .content import fitted
from .deployed_tools import DeployedTools
from .deployment import Deployment
from .file_limits import FileLimits
from .heartbeats import blaming
from .redaction import Redactor
from .slots import DECLINED, SEALED, NotReady, SlotWriter
from .workspaces.handle import OpenWorkspace, opened_if_any
from .workspaces.tools import Bash, CutShort, WorkspaceTool

logger = logging.getLogger("sojourn.session")


async def call_tool(deployment: Deployment, writer: SlotWriter, task: ToolTask) -> ToolOutcome:
    call = ToolCall.named(writer.view, task.slot.journal.run, task.call)
    attempt = CallAttempt(deployment, writer, task, call)
    harmless = task.effect == "read" and not task.seal
    entry = await writer.fill(attempt.seal if task.seal else attempt.run, harmless=harmless)
    match event := entry.event:
        case Returned():
            if event.awaited:
                await launches.mailbox_of(writer, call.id).delete()
            notify = deployment.has_hooks(writer.view.boundary)
            return CallResult(link=entry.link, notify=notify, status=event.status, fingerprint=event.fingerprint)
        case Held():
            return CallHeld(link=entry.link, gate=event.gate)
        case Interrupted():
            return CallInterrupted(link=entry.link, interrupted=event)
        case Waiting():
            return CallWaits(link=entry.link, seconds=event.seconds)
        case Launched():
            return CallLaunched(link=entry.link, awaits=event.gate, arrived=event.arrived)
    assert isinstance(event, Dispatched)
    return CallDispatched(link=entry.link, agent=event.agent)


@dataclass(frozen=True)
class CallAttempt:
    deployment: Deployment
    writer: SlotWriter
    task: ToolTask
    call: ToolCall
    workspace: OpenWorkspace | None = None
    """If what the call does to it is to be kept."""
    outdated: bool = False

    @property
    def redactor(self) -> Redactor:
        return self.deployment.redactor

    async def run(self) -> Event:
        checker, name = CallChecker(self.deployment, self.writer), self.call.name
        tool = await checker.tools.find(name, to_run=True)
        outdated = checker.tools.is_outdated(self.writer.view.opening, name, tool)
        return await replace(self, outdated=outdated)._run(checker, tool)

    async def _run(self, checker: CallChecker, tool: BaseTool | None) -> Event:
        deployment, call, writer, view = self.deployment, self.call, self.writer, self.writer.view
        agent = deployment.agent(view.boundary.agent)
        max_bytes = agent.window.max_result_bytes
        try:
            if tool is None:
                names = (str(known.get("name")) for known in view.opening.tools if "defer_loading" not in known)
                others = "" if self.outdated else f" This session has: {', '.join(names)}."
                raise Refused(f"There is no tool called {call.name} now.{others}")
            if tool.effect != self.task.effect:
                raise Refused("The tool has changed since this call was made; make it again.")
            if not deployment.public_url and tool.asks_for_callback:
                logger.error("The tool %s was not run. %s", tool.name, NO_PUBLIC_URL)
                raise Refused(f"This call was not carried out. {NO_PUBLIC_URL}")
            call = call.decoded_for(tool)
            if gate := await checker.check(call, tool, running=True):
                return Held(call=call.id, tool=call.name, gate=gate)
        except Refused as problem:
            return await self._ended("refused", str(problem), max_bytes)
        if recorded := await deployment.recorded_result(call.id, tool, call.arguments):
            content, stale_at = await self.sendable(recorded.content), tool.fresh_for and recorded.at + tool.fresh_for
            returned = replace(self, call=call).returned
            return await returned(recorded.status, content, max_bytes, tool.classification, stale_at=stale_at)
        if launches.gave_url_before(deployment.public_url, writer, call.id):
            await launches.mailbox_of(writer, call.id).reopen()
        async with opened_if_any(deployment, writer) as workspace:
            if workspace and isinstance(tool, WorkspaceTool):
                await workspace.sandbox()  # While files that cannot be restored still mean that nothing began.
            await writer.begin()
            if tool.effect == "once" and await writer.claim(nonce := secrets.token_hex(8)) != nonce:
                return await self.seal()
            # One that is slow may have been given up on, and would then undo what later calls have done.
            if acts(tool.effect) and writer.is_slow and (sealed := await writer.journal.find(writer.slot.position)):
                return sealed.event
            context = call.context(view.boundary, deployment.deps(agent), workspace)
            context = replace(context, callback=launches.callback_url(deployment.public_url, writer, call.id))
            if tool.built_in:
                context = BuiltInContext(
                    idempotency_key=call.idempotency_key,
                    journal=writer.journal,
                    view=view,
                    hooks=checker.hooks,
                    max_result_bytes=max_bytes,
                )
            attempt = replace(self, call=call, workspace=None if tool.effect == "read" else workspace)
            running = attempt._invoke(tool, context, max_bytes)
            return await telemetry.execute_tool(view.boundary, call.name, call.id, running)

    async def seal(self) -> Interrupted:
        """The attempt left no entry. Only a `once` call claims its slot to begin; any may have been declined."""
        call, winner = self.call, await self.writer.claim(SEALED)
        if winner == DECLINED or (winner == SEALED if self.task.effect == "once" else self.task.seal == "not_begun"):
            return Interrupted(call=call.id, tool=call.name, cause="not_begun", detail="The call never began.")
        with suppress(Refused, NotReady):  # A person is then shown the arguments as the model wrote them.
            tools = DeployedTools(self.deployment, self.writer.view.boundary)
            if acts(self.task.effect) and (tool := await tools.find(call.name)):
                call = call.decoded_for(tool)
        interrupted = replace(self, call=call)._interrupted
        if self.task.seal == "stopped":
            return await interrupted("stopped", "The session ended before the call returned.")
        return await interrupted("lost", "The call was interrupted before it returned.")

    async def _invoke(self, tool: BaseTool, context: ToolContext, max_bytes: int) -> Event:
        call, redactor, is_private = self.call, self.redactor, tool.classification != "evidence"

        async def returned(status: CallStatus, said: Content | str, **fields: Any) -> Event:
            read_url = launches.has_read_url(context)
            return await self._ended(status, said, max_bytes, tool.classification, read_url=read_url, **fields)

        async def failed(error: ToolError | OutcomeUnknown) -> Event:
            said = str(error).strip() or "The call failed."
            if isinstance(error, ToolError) and not error.retry:
                return await returned("stopped" if isinstance(error, CutShort) else "failed", said)
            # The words go into Temporal's history.
            detail = "The call failed." if is_private else clip(redactor.text(said), 1_000)
            return await self._interrupted("retry" if isinstance(error, ToolError) else "lost", detail)

        # A built-in waits for the store for as long as it must, and the sandbox times a command.
        limit = asyncio.timeout(None if tool.built_in or isinstance(tool, Bash) else tool.timeout.total_seconds())
        try:
            async with limit:
                with blaming(f"the tool {tool.name}"):
                    value = await tool.invoke(context, tool.validate(call.arguments))
        except (ToolError, OutcomeUnknown) as error:
            return await failed(error)
        except Exception as error:
            if limit.expired():
                return await self._interrupted("timeout", f"The call timed out after {spell(tool.timeout)}.")
            if is_private:
                logger.warning("The tool %s raised %s.", tool.name, type(error).__name__)
            else:
                redactor.log_failure(f"The tool {tool.name} raised.", error)
            return await returned("raised", f"The tool raised {redactor.describe(error)}")
        if isinstance(value, Outcome):
            if value.event:
                return value.event(call=call.id, tool=call.name, **value.fields)
            # A built-in bounds its own text, and one that pages a result must not be cut short in turn.
            return await self._kept("ok", await self.sendable(value.content), value.classification, **value.fields)
        if isinstance(value, Later):
            try:
                launched = await launches.launched(self.writer, redactor, call, tool, value)
                return launched.model_copy(update={"changes": self.workspace and await self.workspace.save()})
            except Refused as problem:
                said = "Its result from outside is not awaited." if isinstance(problem, OverLimit) else str(problem)
                return await returned("stopped", said, awaited="missing")
        try:
            content = await self.sendable(await from_result(value, redactor.secrets))
        except Refused as problem:
            if isinstance(cause := unwrapped(problem.__cause__ or problem), OutcomeUnknown):
                return await failed(cause)
            return await returned("raised", f"The call ran, but its result was dropped: {problem}")
        return await returned("ok", content, stale_at=tool.fresh_for and datetime.now(UTC) + tool.fresh_for)

    async def _ended(
        self,
        status: CallStatus,
        said: Content | str,
        max_bytes: int,
        classification: Classification | None = None,
        *,
        read_url: bool = False,
        **fields: Any,
    ) -> Returned | Interrupted:
        """With any result that has come from outside, since this attempt or an earlier one gave out the call's URL."""
        call, view = self.call, self.writer.view
        gave_url = read_url or launches.gave_url_before(self.deployment.public_url, self.writer, call.id)
        expected = "awaited" in fields or (gave_url and not self._is_doubtful(status))
        if expected and (early := await launches.mailbox_of(self.writer, call.id).seal()):
            said = await self.sendable(launches.followed_by(self._content(said), early, self.redactor))
            fields |= {"awaited": "arrived", "by": early.by, "delivery": early.id}
            rule = view.boundary.rules.tools.get(call.name)
            classification = classification or (rule.classification if rule else "sensitive")
        return await self.returned(status, said, max_bytes, classification or "evidence", **fields)

    async def returned(
        self,
        status: CallStatus,
        said: Content | str,
        max_bytes: int,
        classification: Classification = "evidence",
        **fields: Any,
    ) -> Returned | Interrupted:
        call, content = self.call, self._content(said)
        if self._is_doubtful(status) and "awaited" not in fields:
            rule = self.writer.view.boundary.rules.tools.get(call.name)
            classes = {classification, rule.classification if rule else "evidence"}
            why = f": {line(content.text, 300)}" if classes == {"evidence"} else "."  # It goes into the history.
            return await self._interrupted("lost", f"One attempt was lost, and a later one failed{why}")
        try:
            fields["changes"] = self.workspace and await self.workspace.save()
        except Refused as problem:
            status = "stopped" if status == "ok" else status
            note = self.redactor.text(f"The call ran, but its changes to the workspace were rolled back. {problem}")
            content.text = f"[{note}]\n{content.text}"
        if self.workspace and self.workspace.skipped:
            names = line(self.redactor.text(", ".join(self.workspace.skipped)))
            content.text = f"[Pipes and sockets do not outlast their command: {names}]\n{content.text}"
        content = call.noting_edit(content, max_bytes)
        content = await fitted(self.writer, content, max_bytes, temporary=classification != "evidence")
        return await self._kept(status, content, classification, **fields)

    async def sendable(self, content: Content) -> Content:
        agent = self.writer.view.boundary.agent
        return await FileLimits.of(self.deployment, agent).sendable(content) if content.files else content

    def _is_doubtful(self, status: CallStatus) -> bool:
        """An error result would say that nothing happened, and the model would call again under a new key."""
        return bool(self.task.maybe_ran) and status != "ok"

    def _content(self, said: Content | str) -> Content:
        return Content(text=self.redactor.text(said)) if isinstance(said, str) else said

    async def _kept(
        self, status: CallStatus, content: Content, classification: Classification, **fields: Any
    ) -> Returned:
        call, salt = self.call, self.writer.view.opening.brief.salt
        files = [file.block for file in content.files or ()]
        looked = self.writer.view.boundary.rules.memory and only_looks(call.name, call.arguments)
        result = Returned(
            call=call.id,
            tool=call.name,
            status=status,
            effect="read" if looked else self.task.effect,
            content=content,
            fingerprint=fingerprint(salt, content.text, content.length, files, length=8),
            request=call.approval and call.approval.request,
            edited=call.arguments if call.editor else None,
            decoded=call.arguments if call.decoded else None,
            outdated=self.outdated or None,
            **fields,
        )
        if classification != "evidence":
            result.private = await self.writer.keep(content.model_dump(exclude_none=True), temporary=True)
            result.classification, result.content = classification, Content()
        return result

    async def _interrupted(self, cause: Literal["lost", "stopped", "timeout", "retry"], detail: str) -> Interrupted:
        call = self.call
        if cause != "retry" and (culprit := await self.writer.journal.stall(self.writer.slot.position)):
            detail = f"{detail.rstrip('.')}. Its worker's event loop was blocked by {culprit}."
        interrupted = Interrupted(call=call.id, tool=call.name, cause=cause, detail=detail)
        if acts(self.task.effect):
            # To have the call run again is to approve it again, so the same people decide.
            asked = self.writer.view.last_request(call.id)
            advice = "Check whether it took effect, or still could: it is not run again unless you say so."
            if self.writer.view.workspace:
                advice = f"{prompts.ROLLED_BACK} {advice}"
            approval = Approval(approvers=asked.approvers if asked else None, reason=f"{detail.rstrip('.')}. {advice}")
            interrupted.gate = await gate_for(self.writer, self.redactor, "unknown", approval, call)
        return interrupted
