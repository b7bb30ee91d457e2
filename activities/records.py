"""The activities that only write: the workflow's own events, a reopened window, and a session's end."""

from datetime import UTC, datetime
from functools import partial

from sojourn.agent.rules import Window
from sojourn.core.contracts import CleanUpTask, CloseReceipt, CloseTask, Receipt, RecordReceipts, RecordTask, ReopenTask
from sojourn.core.errors import Refused
from sojourn.core.events import Closed, Event, Ignored, Notice, Received, Reopened, Returned
from sojourn.core.window import messages, openings, prompts
from sojourn.core.window.view import View
from sojourn.core.wire import Json, Wire
from sojourn.journal.cards import Cards
from sojourn.journal.checkpoints import at_checkpoint
from sojourn.journal.journal import Journal
from sojourn.journal.threads import Threads
from sojourn.store import Store

from . import arrivals
from .approvals import ToolCall
from .content import fitted, fitted_message
from .deployed_tools import DeployedTools
from .deployment import Deployment
from .file_limits import FileLimits
from .hooks import Hooks, is_notified
from .launches import mailbox_of
from .messages import read_message
from .slots import SlotWriter
from .workspaces.handle import noting_rollback
from .workspaces.preparation import check_fit, kept_as_inputs

_FREE_TEXT = {"content", "text", "note", "reason", "arguments", "purpose", "grants"}


async def record(deployment: Deployment, writer: SlotWriter, task: RecordTask) -> RecordReceipts:
    written = RecordReceipts(receipts=[])
    for event in task.events:
        entry = await writer.fill(partial(_as_kept, deployment, writer, event))
        notify = deployment.has_hooks(writer.view.boundary) if is_notified(entry) else None
        written.receipts.append(Receipt(link=entry.link, notify=notify))
        if isinstance(event, Received):
            written.blocked += isinstance(entry.event, Ignored)
            await Threads(writer.journal.store).take(event.id, task.slot.journal)
        if isinstance(event, Received | Ignored) and event.upload:
            await writer.journal.store.delete(event.upload)
        if isinstance(entry.event, Returned) and entry.event.awaited:
            await mailbox_of(writer, entry.event.call).delete()
        writer.move_past(entry)
    return written


async def _as_kept(deployment: Deployment, writer: SlotWriter, event: Event) -> Event:
    if deployment.redactor.secrets:
        free_text = deployment.redactor.json(event.model_dump(include=_FREE_TEXT))
        event = event.model_validate(dict(event) | free_text)
    if await arrivals.ends_a_wait(deployment, writer, event):
        return await arrivals.with_result(deployment, writer, event)
    agent = deployment.app.agents.get(writer.view.boundary.agent)
    if isinstance(event, Returned):
        most = (agent.window if agent else Window()).max_result_bytes
        call = ToolCall.named(writer.view, writer.slot.journal.run, event.call)
        content = await fitted(writer, call.noting_edit(noting_rollback(writer.view, event, event.content), most), most)
        return event.model_copy(update={"content": content, "edited": call.arguments if call.editor else None})
    if isinstance(event, Notice) and not writer.view.boundary.rules.offers("wait"):  # The workflow cannot know.
        return event.model_copy(update={"text": event.text.replace(prompts.POLLING, "")})
    if not isinstance(event, Received):
        return event
    try:
        to_workspace = bool(agent.workspace if agent else writer.view.workspace)
        content, sent = await read_message(
            writer.journal.store, deployment.redactor, event.content.text, event.upload, to_workspace=to_workspace
        )
        check_fit(agent.workspace if agent else None, sent)
        if agent and (objection := await FileLimits.of(deployment, agent.name).objection(content)):
            raise Refused(objection)
        if event.guarded:
            hooks = Hooks(deployment, writer.slot.journal.run, writer.boundary)
            if objection := await hooks.guard("message", writer.slot.position, text=content.text, by=event.by):
                raise Refused(f"It was blocked: {objection}")
    except Refused as problem:
        return Ignored(operation="message", by=event.by, reason=str(problem))
    content.inputs = await kept_as_inputs(writer, sent) or None
    return Received(by=event.by, id=event.id, content=await fitted_message(writer, content, agent))


async def reopen_window(deployment: Deployment, writer: SlotWriter, task: ReopenTask) -> Receipt:
    return Receipt(link=(await writer.fill(partial(_reopened, deployment, writer.journal, writer.view, task))).link)


async def _with_fewer_files(limits: FileLimits, view: View) -> list[Json]:
    """If the API has refused files that seem to fit, first those that the model has seen go, and then the rest."""
    conversation = openings.to_copy(view).messages
    if await limits.trimmed(view, view.transcript.messages):
        # Without its scratch and sensitive results, it may fit already.
        return await limits.trimmed(view, conversation) or conversation
    unseen = len(messages.unseen_files(conversation))
    keep = unseen if unseen < len(messages.files_in(conversation)) else 0
    return messages.without_files(conversation, view.boundary.rules, keep=keep)


async def _reopened(deployment: Deployment, journal: Journal, now: View, task: ReopenTask) -> Reopened:
    if task.without == "old_tools":
        setup = await DeployedTools(deployment, now.boundary).window_setup(now.brief.reports)
        return Reopened(without=task.without, opening=setup.reopening(now))
    if task.checkpoint is None:
        edited = openings.to_copy(now).messages if task.without else None
        if task.without == "files":
            edited = await _with_fewer_files(FileLimits.of(deployment, now.boundary.agent), now)
        return Reopened(without=task.without, opening=openings.copied(now, now.brief, edited=edited))
    then = await at_checkpoint(journal, task.checkpoint, task.slot.position)
    brief, parts = openings.gone_back(then.view, now, "rewound")
    # Messages that the model has yet to read come along, unless the checkpoint already has them.
    had = {said.id for said in brief.unanswered}
    unread = [said for said in now.brief.unread if said.id not in had]
    brief.unanswered, brief.unseen = [*brief.unanswered, *unread], brief.unseen + len(unread)
    parts += [(prompts.message(said, brief.boundary.rules), said.content) for said in unread]
    brief.await_inputs(each for said in unread for each in said.content.inputs or ())
    return Reopened(checkpoint=task.checkpoint, opening=openings.copied(then.view, brief, parts))


async def close_session(deployment: Deployment, writer: SlotWriter, task: CloseTask) -> CloseReceipt:
    async def closed() -> Closed:
        free_text = deployment.redactor.json(task.status.model_dump(include={"detail", "purpose"}))
        return Closed(status=task.status.model_copy(update=free_text))

    entry, view = await writer.fill(closed, harmless=True), writer.view
    await _end(deployment, writer.journal, entry.header.at, task.status.stop_reason, entry.position)
    return CloseReceipt(link=entry.link, notify=deployment.has_hooks(view.boundary), suspects=view.suspects or None)


async def clean_up(deployment: Deployment, store: Store, task: CleanUpTask) -> Wire:
    """It decodes no entry, since a damaged one may be why the session has no close."""
    journal, card = Journal(store, task.journal), await Cards(store).get(task.journal)
    if card is None and await store.get(journal.key(0)) is None:
        raise journal.missing(0)
    if card and card.closed_at and card.close_entry and await store.get(journal.key(card.close_entry + 1)) is None:
        # The journal does end in a close, as after a Temporal reset of a session that had finished.
        await _end(deployment, journal, card.closed_at, card.stop_reason, card.close_entry)
    else:
        await _end(deployment, journal, datetime.now(UTC), task.stop_reason, None)
    if card:
        await deployment.usage.close_account(card)
    return Wire()


async def _end(
    deployment: Deployment, journal: Journal, at: datetime, stop_reason: str | None, entry: int | None
) -> None:
    """The card comes first: a late writer that finds it open leaves its temporary blobs for this to delete."""
    await Cards(journal.store).mark_closed(journal.name, at, stop_reason, entry)
    await journal.delete_temporary()
    deployment.windows.forget(journal)
    await deployment.workspaces.discard(journal.prefix)
