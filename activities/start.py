"""Opening a session: checking its start, and recording it with its first window, its workspace and its card."""

import asyncio
from datetime import timedelta
from functools import partial

from temporalio import activity

from sojourn.agent.agent import Agent
from sojourn.agent.rules import DEFAULT_ROUNDS
from sojourn.agent.triggers import is_a_trigger
from sojourn.core.contracts import OpenReceipt, OpenTask, Profile
from sojourn.core.errors import NotFound, Refused
from sojourn.core.events import Started
from sojourn.core.inputs import JournalId, SessionInput
from sojourn.core.limits import Limits
from sojourn.core.text import clip, preview
from sojourn.core.window.view import View
from sojourn.core.workspace import WorkspaceState
from sojourn.journal.cards import Card, Cards
from sojourn.journal.journal import Journal
from sojourn.journal.threads import Threads
from sojourn.store import Store

from .deployment import Deployment
from .file_limits import FileLimits
from .first_window import FirstWindow, Opener
from .hooks import Hooks
from .messages import read_message
from .slots import Fatal, NotReady, SlotWriter
from .workspaces.preparation import SetupFailed, check_fit, waiting_inputs, with_workspace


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
    given, limits, opener = task.input, limits_for(task, agent), Opener(deployment, writer, task, agent)
    store, redactor = writer.journal.store, deployment.redactor
    said, upload = ("", None) if duplicate else (given.message, given.upload)
    content, sent = await read_message(store, redactor, said, upload, to_workspace=bool(agent.workspace))
    check_fit(agent.workspace, sent)
    window = await opener.first_window(content)
    origin, opening, refusal = window.origin, window.opening, await _refusal(opener, window)
    started = Started(
        agent=agent.name,
        by=given.by,
        origin=origin,
        message=window.message,
        given=window.given or None,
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
        await opener.refuse_if_erased(origin)
    return await _shared(writer.journal, started, window.copied_from) if window.copied_from else started


async def _refusal(opener: Opener, window: FirstWindow) -> str | None:
    """A fork's hooks are shown only its own message, so it must not be a way in for one that they refused."""
    deployment, task = opener.deployment, opener.task
    first = window.origin and await Journal(opener.writer.journal.store, window.origin.journal).read(0)
    refusal: str | None = getattr(first and first.event, "refusal", None)
    if refusal := refusal or await FileLimits.of(deployment, opener.agent.name).objection(window.said):
        return refusal
    hooks = Hooks(deployment, task.slot.journal.run, window.opening.brief.boundary)
    try:
        async with asyncio.timeout(opener.patience):
            return await hooks.guard("start", 0, text=window.said.text, by=task.input.by)
    except TimeoutError:
        return "The session ended before its start hooks had answered, so its task was never checked."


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
