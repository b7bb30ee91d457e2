"""Opening a session's first window: from an input, from a packet, or from another session's checkpoint."""

import asyncio
from datetime import timedelta
from functools import partial

from temporalio import activity

from sojourn.agent.agent import Agent
from sojourn.agent.rules import DEFAULT_ROUNDS
from sojourn.agent.triggers import is_a_trigger
from sojourn.core.brief import Brief, Content, Message, Opening
from sojourn.core.contracts import OpenReceipt, OpenTask, Profile
from sojourn.core.entries import Unreadable
from sojourn.core.errors import NotFound, Refused
from sojourn.core.events import Authorized, Dispatched, Started
from sojourn.core.inputs import JournalId, Origin, SessionInput
from sojourn.core.limits import Limits
from sojourn.core.text import clip, preview
from sojourn.core.window import openings, prompts
from sojourn.core.window.view import View
from sojourn.core.workspace import WorkspaceState
from sojourn.journal.cards import Card, Cards
from sojourn.journal.checkpoints import Past, at_checkpoint, before_step
from sojourn.journal.descendants import Descendants, descendants_of
from sojourn.journal.journal import Journal
from sojourn.journal.threads import Threads
from sojourn.store import Store

from . import first_briefs
from .content import fitted_message, joined
from .deployed_tools import DeployedTools
from .deployment import Deployment
from .file_limits import FileLimits
from .hooks import Hooks
from .messages import read_message
from .slots import Fatal, NotReady, SlotWriter
from .workspaces.preparation import SetupFailed, check_fit, waiting_inputs, with_workspace

STOPPED_SECONDS = 10
"""How long a session that has already ended waits for a team's code, to open."""


async def open_session(deployment: Deployment, writer: SlotWriter, task: OpenTask) -> OpenReceipt:
    given, served, store = task.input, deployment.app.agents, writer.journal.store
    if (agent := served.get(given.agent)) is None:
        # Part-way through a deploy, a newer `serve` or worker may know it. And nobody would send this again.
        kind = NotReady if given.event or _is_unattended(given) else Fatal
        raise kind(f"There is no agent {given.agent!r}; this worker serves {', '.join(sorted(served))}.")
    if _is_unattended(given) and not (given.event or given.batch):  # Those two have looked already.
        await _refuse_a_repeat(store, task.slot.journal)
    if given.origin and given.origin.kind != "fork":  # Its parent's erasure must find its start, even with no card.
        await Cards(store).link(given.origin.journal, task.slot.journal)
    duplicate = not await Threads(store).take(given.event, task.slot.journal)
    start = partial(_started, deployment, writer, task, agent, duplicate=duplicate)
    try:
        entry = await writer.fill(start)
    except (Refused, NotFound) as problem:
        if await writer.journal.find(task.slot.position) is None:
            raise Fatal(str(problem)) from None
        entry = await writer.fill(start)  # Another try has won meanwhile, and deleted the upload.
    started = entry.event
    assert isinstance(started, Started)
    boundary, card = started.opening.brief.boundary, Card.of(task.slot.journal, started, task.started_at)
    card.batch = given.batch.id if given.batch else None
    card.task_queue = activity.info().task_queue if activity.in_activity() else None
    await Cards(store).file(card)
    if deployment.runs_workspace(agent):
        await writer.delete_lost_snapshots(entry.position)
    if given.upload:
        await store.delete(given.upload)
    profile = Profile(
        limits=started.limits,
        priced=agent.unpriced is None,
        facts=preview(boundary.facts),
        goal=boundary.goal and clip(boundary.goal, 500),
        rounds=agent.goal.rounds if agent.goal else DEFAULT_ROUNDS * bool(boundary.goal),
        drift_every=agent.goal and agent.goal.drift_every,
        has_quotas=deployment.has_quotas(boundary),
        failover=deployment.failover,
        indexes_expiry=deployment.indexes_expiry or None,
    )
    return OpenReceipt(
        link=entry.link,
        profile=profile,
        owner=boundary.owner,
        purpose=boundary.purpose,
        refusal=started.refusal,
        failure=started.failure,
        duplicate=duplicate or None,
    )


def _is_unattended(given: SessionInput) -> bool:
    """Whether a trigger or another session started it."""
    return is_a_trigger(given.by) or (given.origin is not None and given.origin.kind != "fork")


async def _refuse_a_repeat(store: Store, journal: JournalId) -> None:
    """Temporal starts children and firings itself, and starts them again if it has forgotten doing so."""
    if (cards := await Cards(store).of(journal.session)) and all(card.journal != journal for card in cards):
        raise Fatal(
            f"Session {journal.session} has been run before, as run {cards[0].journal.run}, and is not run twice. "
            "This happens after a backfill, or once Temporal has been restored from a backup."
        )


async def _started(
    deployment: Deployment, writer: SlotWriter, task: OpenTask, agent: Agent, *, duplicate: bool
) -> Started:
    given, origin, limits = task.input, task.input.origin, limits_for(task, agent)
    store, redactor, session = writer.journal.store, deployment.redactor, task.slot.journal
    said, upload = ("", None) if duplicate else (given.message, given.upload)
    content, sent = await read_message(store, redactor, said, upload, to_workspace=bool(agent.workspace))
    check_fit(agent.workspace, sent)
    unanswered: list[Message] = []
    authorized: list[Authorized] = []
    if given.event:
        origin, unanswered, authorized = await Threads(store).end_before(task.slot.journal, agent.name, given.owner)
    source = origin and await _source(store, origin, task)
    packet = source and origin and next((d for d in source.in_step(Dispatched) if d.call == origin.call), None)
    later = Descendants()
    if packet:
        content = Content(text=packet.task)
    elif origin and source:
        later = await descendants_of(Journal(store, origin.journal), source)
        for change in authorized:
            later.boundary = change.applied_to(later.boundary or source.boundary)
        unanswered = [*later.unanswered, *unanswered] if given.event else []
    name = "task" if packet or not origin else f"message-{task.slot.journal.run[-8:]}"
    shown = await fitted_message(writer, joined(unanswered, content, given.by, agent), agent)
    message = Message(id=name, by=given.by, content=shown)
    copied = then = None
    if origin and source and packet:
        brief, parts = first_briefs.from_packet(redactor, session, agent, origin, source, packet, message)
    elif origin and source:
        own = message if message.content != Content() else None
        then = await _past(store, origin, source)
        brief, parts = first_briefs.from_checkpoint(redactor, session, agent, origin, source, then, own, later)
        if origin.clean:
            parts = [*await first_briefs.restore_task(brief, Journal(store, origin.journal), source), *parts]
        else:
            copied = openings.copied(then.view, brief, parts)
    else:
        brief, parts = first_briefs.from_input(redactor, task, agent, message), []
    patience = STOPPED_SECONDS if task.seal else None
    try:
        opening = copied or await asyncio.wait_for(_fresh(deployment, store, brief, parts), patience)
    except TimeoutError:
        raise NotReady("Its instructions or its tools did not come in time.") from None
    inputs = [each for said in unanswered for each in said.content.inputs or ()]
    waiting = [each for state in (then and then.view.workspace, brief.workspace) if state for each in state.inputs]
    if not agent.workspace and (lost := [*waiting, *inputs]):
        opening = openings.with_notice(opening, prompts.inputs_lost(each.name for each in lost))
    opening.brief.await_inputs(inputs)
    # A fork's hooks are shown only its own message, so it must not be a way in for one that they refused.
    first = origin and await Journal(store, origin.journal).read(0)
    refusal = getattr(first and first.event, "refusal", None)
    refusal = refusal or await FileLimits.of(deployment, agent.name).objection(content)
    if not refusal:
        hooks = Hooks(deployment, session.run, opening.brief.boundary)
        try:
            refusal = await asyncio.wait_for(hooks.guard("start", 0, text=content.text, by=given.by), patience)
        except TimeoutError:
            refusal = "The session ended before its start hooks had answered, so its task was never checked."
    started = Started(
        agent=agent.name,
        by=given.by,
        origin=origin,
        message=message,
        given=(first_briefs.evidence_in(packet) if packet else first_briefs.reply_given(session, origin, later))
        or None,
        limits=limits,
        opening=opening,
        refusal=refusal,
    )
    if refusal or not deployment.runs_workspace(agent):
        opening.brief.workspace = None
    else:
        try:
            if task.seal and not (opening.brief.workspace and opening.brief.workspace.snapshot):
                raise SetupFailed("The session ended before its workspace was set up.")
            started.opening = await with_workspace(deployment, writer, opening, origin, sent)
        except SetupFailed as problem:
            # A fork, or the next session of a thread, tries the setup again and needs the files.
            opening.brief.workspace = WorkspaceState(inputs=await waiting_inputs(writer, opening.brief.workspace, sent))
            started.failure = clip(str(problem), 2_000)
    if origin and origin.kind == "fork":  # An erasure meanwhile could not list it.
        await _refuse_if_erased(store, origin, task)
    return await _shared(writer.journal, started, then.view) if copied and then else started


async def _source(store: Store, origin: Origin, task: OpenTask) -> View:
    """Anything else that makes it unreadable may be mended, so the session waits for that."""
    try:
        return await Journal(store, origin.journal).view(origin.window, origin.entries)
    except Unreadable:
        await _refuse_if_erased(store, origin, task)
        raise


async def _refuse_if_erased(store: Store, origin: Origin, task: OpenTask) -> None:
    if await Cards(store).is_erased(origin.journal):
        kind = NotReady if task.input.event else Refused  # A thread's next try starts afresh.
        raise kind(f"Session {origin.journal.session} was erased before this one could begin from it.") from None


async def _shared(journal: Journal, started: Started, copied_from: View) -> Started:
    """An erasure marks the card and then releases; this holds and then reads the card. So one sees the other."""
    started = await journal.inheritance.share(started, copied_from.entries[0].inherited)
    if await Cards(journal.store).is_erased(journal.name):
        await journal.inheritance.release()
        raise Fatal(f"Session {journal.name.session} has been erased.")
    return started


def limits_for(task: OpenTask, agent: Agent) -> Limits:
    limits, origin = agent.limits.spelled_out(), task.input.origin
    if origin and origin.bounds:
        time = origin.deadline and max(origin.deadline - task.started_at, timedelta(milliseconds=1))
        limits = limits.within(origin.bounds.model_copy(update={"time": time}))
    if (task.input.limits or limits).over(limits).usd is not None and (problem := agent.cannot_keep("a dollar limit")):
        raise Refused(f"{problem}, or limit tokens.")
    return limits


async def _past(store: Store, origin: Origin, source: View) -> Past:
    if origin.checkpoint is None:
        return Past(source, origin.entries)
    journal = Journal(store, origin.journal)
    try:
        if origin.before is not None:
            return await before_step(journal, origin.before, origin.entries)
        return await at_checkpoint(journal, origin.checkpoint, origin.entries)
    except Unreadable as problem:
        raise Refused(str(problem)) from None


async def _fresh(deployment: Deployment, store: Store, brief: Brief, parts: list[openings.Part]) -> Opening:
    setup = await DeployedTools(deployment, brief.boundary).window_setup(brief.reports)
    return setup.opening(brief, [*await deployment.memory_parts(store, setup.rules), *parts])
