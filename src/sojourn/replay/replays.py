"""Replaying sessions side by side, and comparing how each ends."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

import anthropic

from sojourn.activities.redaction import Redactor
from sojourn.agent import calling, checks
from sojourn.agent.agent import Agent
from sojourn.agent.app import App
from sojourn.agent.tools import BaseTool
from sojourn.core.contracts import Verdict
from sojourn.core.entries import Unreadable
from sojourn.core.errors import Refused, Unavailable
from sojourn.core.grants import is_same
from sojourn.core.text import line
from sojourn.journal.cards import Card
from sojourn.replay.budget import Budget
from sojourn.replay.deployment import Setting
from sojourn.replay.report import Ending, Finding, Replayed, diff_of
from sojourn.replay.session import Finished, Replay
from sojourn.replay.source import Source
from sojourn.replay.stand_ins import ScratchStore, SealedDeployment, stand_in_app
from sojourn.store import Store

AT_ONCE = 16
CHECK_SECONDS = 600

Check = Callable[[Ending, Ending], Any]
"""Given `before` and `after`, it returns a `Verdict` or a bool. It may be async."""


async def replay_all(
    app: App,
    store: Store,
    cards: Sequence[Card],
    *,
    recorded: bool = False,
    check: Check | None = None,
    usd: float | None = None,
    on_each: Callable[[Replayed], object] = lambda _: None,
) -> list[Replayed]:
    """In the order of the cards. `on_each` hears of them as they end. Raises Unavailable if the store is."""
    if check:
        checks.require(not isinstance(check, BaseTool), "the check is a tool, and a replay runs none; give a function")
        checks.takes(check, ("before", "after"), "the check")
    places = asyncio.Semaphore(AT_ONCE)

    async def in_turn(setting: Setting, card: Card) -> Replayed:
        async with places:
            on_each(replayed := await _replay(setting, store, card, check))
            return replayed

    async with _setting(app, store, cards, recorded, usd) as setting, calling.task_group() as group:
        tasks = [group.create_task(in_turn(setting, card)) for card in cards]
    return [task.result() for task in tasks]


@asynccontextmanager
async def _setting(
    app: App, store: Store, cards: Sequence[Card], recorded: bool, usd: float | None
) -> AsyncIterator[Setting]:
    firsts = [app.agents[name] for name in {card.agent for card in cards} if name in app.agents]
    reached = {agent.name: agent for first in firsts for agent in app.reached_from(first)}
    for agent in () if recorded else reached.values():
        _require_safe_to_call(agent, usd)
    stand_in = stand_in_app(app)
    for agent in stand_in.agents.values():  # Either may take credentials that this process has no other use for.
        agent.lifespan = agent.lifespan if agent.name in reached else None
        agent.client = agent.client if agent.name in reached and not recorded else _unused_client
    running = SealedDeployment(stand_in, ScratchStore(store))
    async with running.running():
        yield Setting(app, running, Budget(usd), recorded)


def _unused_client() -> anthropic.AsyncAnthropic:
    return anthropic.AsyncAnthropic(api_key="unused")


def _require_safe_to_call(agent: Agent, usd: float | None) -> None:
    if usd is not None and (problem := agent.cannot_keep("--usd")):
        raise Refused(f"{problem}.")
    if any(model.fields.get("mcp_servers") for model in agent.models):
        raise Refused(f"The API itself would call the mcp_servers of {agent.name}; replay it with --recorded.")


async def _replay(setting: Setting, store: Store, card: Card, check: Check | None) -> Replayed:
    id, redactor = card.journal.session, setting.running.redactor
    counts = {"steps": card.counts.steps, "usd": card.counts.spent.usd} if card.counts else {}
    before = Ending(stop_reason=card.stop_reason, **counts)
    try:
        source = await Source.read(store, card)
        before = source.ending
        before.usd = round(before.usd + await source.usd_of_others(), 8)
        if card.agent not in setting.app.agents:
            raise Refused(f"The app has no agent {card.agent!r}.")
        finished = await (await Replay.of(setting, source, ScratchStore(store))).run()
    except (Unreadable, Refused) as problem:
        return Replayed(id=id, outcome="unknown", detail=str(problem), before=before, after=Ending())
    except Unavailable:
        raise
    except Exception as error:  # One session must not lose the others, which have been paid for.
        redactor.log_failure(f"The replay of {id} failed.", error)
        detail = line(f"The replay failed: {redactor.describe(error)}", 2_000)
        return Replayed(id=id, outcome="unknown", detail=detail, before=before, after=Ending())
    replayed = Replayed(id=id, outcome="same", before=before, after=finished.after)
    if finding := finished.finding or await _compared(redactor, finished, check):
        replayed.outcome, replayed.detail, replayed.diff = finding.outcome, line(finding.detail, 2_000), finding.diff
        replayed.step = None if finding.outcome == "same" else max(finished.after.steps, 1)
    return replayed


async def _compared(redactor: Redactor, finished: Finished, check: Check | None) -> Finding | None:
    """After a handoff, the output is the last successor's."""
    while finished.successor:
        finished = finished.successor
    before, after = finished.before, finished.after
    if check is None:
        differs = not is_same(before.output, after.output)
        return (
            Finding("diverged", "The output is not the source's.", diff_of(before.output, after.output))
            if differs
            else None
        )
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            verdict = await calling.call(check, before.model_copy(deep=True), after.model_copy(deep=True))
        if not isinstance(verdict, Verdict | bool):
            raise TypeError(f"it returned {type(verdict).__name__}; return Verdict(met, feedback)")
    except Exception as error:
        return Finding("unknown", f"The check failed: {redactor.describe(error)}")
    verdict = Verdict(verdict) if isinstance(verdict, bool) else verdict
    sides = (before.reply, after.reply) if before.output is None else (before.output, after.output)
    detail = redactor.text(f"The check is not met. {verdict.feedback}")
    return None if verdict.met else Finding("diverged", detail, diff_of(*sides))
