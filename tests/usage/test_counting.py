"""Each call of a session reaches the ledger once. The simulation checks the same under its faults."""

import asyncio
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from sojourn import Agent, Goal, Limits
from sojourn.activities import usage_writer
from sojourn.core import contracts
from sojourn.core.limits import Allowance
from sojourn.runtime.upkeep import add_earlier_sessions
from sojourn.store import StoreUnavailable
from sojourn.testing import Fault, ScriptedModel, call, say
from sojourn.usage import report
from sojourn.usage.ledger import Ledger
from tests.activities import Driver, Freeze, MemoryStore, workers
from tests.simulation.workers import WorkersStore
from tests.upgrades.recording import HERE, SUFFIX, Recording
from tests.usage.support import same_spend, usage

REPORT = '{"findings": "ok", "sources": [], "obstacles_encountered": []}'


def pages(count):
    return [call("page", number=number) for number in range(count)]


def test_an_open_session_counts_on_the_day_of_each_call(virtual, desk):
    session = virtual.start(desk.agent(say("One."), say("Two.")), owner="acme", keep_open=True)
    first = session.idle().spent
    virtual.sleep("25h")
    session.send("Again.")
    both, days = session.idle(turns=2).spent, virtual.run(usage(virtual.store, "day"))
    assert [(str(row.day), row.calls) for row in days] == [("2030-01-01", 1), ("2030-01-02", 1)]
    assert same_spend(days[:1], first) and same_spend(days, both)
    assert [(row.owner, row.sessions) for row in virtual.run(usage(virtual.store))] == [("acme", 1)]


def test_a_subagent_counts_under_its_own_agent_and_not_again_under_its_parent(virtual, desk):
    helper = desk.agent(say(REPORT), name="helper")
    lead = desk.agent(call("delegate", agent="helper", task="Look."), say("Done."), subagents=[helper])
    spent, rows = virtual.start(lead, owner="acme").result().spent, virtual.run(usage(virtual.store, "owner,agent"))
    assert {(row.owner, row.agent, row.calls) for row in rows} == {("acme", "desk", 2), ("acme", "helper", 1)}
    assert same_spend(rows, spent)


def test_retries_summaries_judges_and_rewound_steps_all_count(virtual, desk):
    script = [pages(1)[0].but(faults=[Fault(529), Fault.dropped()]), say("Done."), say("Again."), say("Once more.")]
    session = virtual.start(desk.agent(*script, goal=Goal("It is done.")), keep_open=True)
    session.idle()
    session.update("rewind", checkpoint=1)
    session.update("compact")
    session.send("More.")
    virtual.sleep("5min")
    session.update("stop")
    spent, kinds = session.result().spent, {entry.event.kind for entry in session.entries()}
    assert {"attempt", "verdict", "summary", "window"} <= kinds and spent.unconfirmed_usd
    assert same_spend(virtual.run(usage(virtual.store)), spent)


def test_a_call_that_a_kill_loses_is_unconfirmed_and_apart(virtual, desk):
    session = virtual.start(desk.agent(desk.held(say("Done."))))
    virtual.until(desk.begun.is_set)
    virtual.kill_worker()
    desk.release.set()
    spent, [row] = session.result().spent, virtual.run(usage(virtual.store, "model"))
    assert same_spend([row], spent) and row.unconfirmed_usd > 0 and row.calls == 2


def test_quick_steps_share_a_write_and_a_full_tab_costs_one_fold(virtual, desk, monkeypatch):
    requests, point = Counter(), WorkersStore._point

    async def counted(self, key):
        requests[key.split("/")[1] if key.startswith("usage/") else "other"] += 1
        await point(self, key)

    monkeypatch.setattr(WorkersStore, "_point", counted)
    monkeypatch.setattr(usage_writer, "TAB_CHARGES", 1)
    spent = virtual.start(desk.agent(*pages(11), say("Done."))).result().spent
    # A write has a point at each end. The fold reads the tab, and deletes it.
    assert (requests["tabs"], requests["calls"], requests["totals"]) == (2 * 2 + 2, 2, 2)
    assert len(virtual.store.keys("tabs")) == 1 and same_spend(virtual.run(usage(virtual.store)), spent)


@pytest.mark.parametrize("killed", [False, True])
def test_charges_that_gather_are_stored_within_a_second_or_else_by_the_next_worker(virtual, desk, killed):
    session = virtual.start(desk.agent(*pages(5), desk.held(say("Done."))), keep_open=True)
    virtual.until(desk.begun.is_set)
    assert [row.calls for row in virtual.run(usage(virtual.store))] == [1]
    if killed:
        virtual.kill_worker()
    else:
        virtual.sleep("1.1s")
        assert [row.calls for row in virtual.run(usage(virtual.store))] == [5]
    desk.release.set()
    spent = session.idle().spent
    assert same_spend(virtual.run(usage(virtual.store)), spent)


async def test_a_slow_reply_on_another_worker_posts_the_charges_before_it():
    script = [call("missing", n=1), call("missing", n=2), say("Done.")]
    async with workers(store := MemoryStore(), *[agent(*script)] * 2) as (frozen, other):
        await (driver := Driver(frozen)).open()
        freeze = Freeze(store, "put", "usage/")
        for _ in range(2):
            await driver.run(contracts.CALL_TOOL, await driver.calling())
        other.now = lambda: datetime.now(UTC) + timedelta(minutes=1)
        task = driver.task(contracts.CALL_MODEL, purpose="step", allowance=Allowance())
        await driver.run(contracts.CALL_MODEL, task, on=other)
        await other.usage.close()
        assert [row.calls for row in await usage(store)] == [3]
        freeze.thaw.set()


@pytest.mark.parametrize("trouble", ["refuses", "hangs"])
@pytest.mark.parametrize("killed", [False, True])
def test_a_ledger_in_trouble_holds_no_session_up_and_catches_up(virtual, desk, monkeypatch, trouble, killed):
    mended, put = asyncio.Event(), WorkersStore.put

    async def troubled(self, key, data):
        if key.startswith("usage/") and not mended.is_set():
            if trouble == "refuses":
                raise StoreUnavailable("Access denied.")
            await mended.wait()
        await put(self, key, data)

    monkeypatch.setattr(WorkersStore, "put", troubled)
    session = virtual.start(desk.agent(*pages(5), say("Done.")), keep_open=True)
    spent = session.idle().spent
    assert virtual.loop.time() < 2 * usage_writer.WAIT_SECONDS and virtual.run(usage(virtual.store)) == []
    if killed:
        virtual.kill_worker()
    mended.set()
    if killed:
        session.update("stop")
        session.result()
    virtual.sleep("1min")
    assert same_spend(virtual.run(usage(virtual.store)), spent)


async def refusing_usage(self, key, data, put=WorkersStore.put):
    if key.startswith("usage/"):
        raise StoreUnavailable("Access denied.")
    await put(self, key, data)


def test_the_ledger_catches_up_after_a_day_of_trouble(virtual, desk, monkeypatch):
    monkeypatch.setattr(WorkersStore, "put", refusing_usage)
    spent = virtual.start(desk.agent(say("Done.")), keep_open=True).idle().spent
    virtual.sleep("1d")
    monkeypatch.undo()
    virtual.sleep("1min")
    assert spent.usd and same_spend(virtual.run(usage(virtual.store)), spent)


@pytest.mark.parametrize("turns", range(12))
def test_a_charge_that_comes_just_as_a_write_ends_is_written_at_once(virtual, desk, monkeypatch, turns):
    post, posts = usage_writer.UsageWriter.post, []

    async def staggered(self, journal, view, entry):
        if entry.header.kind == "reply":
            posts.append(journal)
            for _ in range(turns * (len(posts) - 1)):
                await asyncio.sleep(0)
        await post(self, journal, view, entry)

    monkeypatch.setattr(usage_writer.UsageWriter, "post", staggered)
    agent = desk.agent(say("Done."))
    for session in [virtual.start(agent, keep_open=True) for _ in range(2)]:
        session.idle()
    assert virtual.loop.time() < usage_writer.WAIT_SECONDS
    assert [row.calls for row in virtual.run(usage(virtual.store))] == [2]


def test_a_close_soon_after_an_outage_leaves_no_charge_to_die_with_its_worker(virtual, desk, monkeypatch):
    monkeypatch.setattr(WorkersStore, "put", refusing_usage)
    (session := virtual.start(desk.agent(say("Done.")), keep_open=True)).idle()
    virtual.sleep("1min")
    monkeypatch.undo()
    session.update("stop")
    spent = session.result().spent
    virtual.kill_worker()
    assert spent.usd and same_spend(virtual.run(usage(virtual.store)), spent)


def agent(*script):
    return Agent("desk", ScriptedModel(*script), "Help.", limits=Limits(usd=None))


async def test_a_worker_that_dies_between_the_entry_and_its_charge_has_it_posted_by_the_sealing():
    async with workers(store := MemoryStore(), *[agent(say("Done."))] * 2) as (frozen, other):
        await (driver := Driver(frozen)).open()
        task = driver.task(contracts.CALL_MODEL, purpose="step", allowance=Allowance())
        freeze = await Freeze(store, "put", "usage/").start(driver.run(contracts.CALL_MODEL, task))
        sealed = await driver.run(contracts.CALL_MODEL, task, on=other, seal="lost")
        assert same_spend(await usage(store), sealed.spend) and sealed.spend.usd
        await freeze.finish()
        await frozen.usage.close()
        await other.usage.close()
    assert same_spend(await usage(store), sealed.spend) and not store.keys("tabs")


async def test_a_reply_with_a_call_does_not_wait_for_its_charge_and_the_next_worker_posts_it():
    async with workers(store := MemoryStore(), *[agent(call("missing"))] * 2) as (frozen, other):
        await (driver := Driver(frozen)).open()
        freeze = Freeze(store, "put", "usage/")
        reply = await driver.run(
            contracts.CALL_MODEL, driver.task(contracts.CALL_MODEL, purpose="step", allowance=Allowance())
        )
        assert await usage(store) == []
        task = driver.task(contracts.CALL_TOOL, call=reply.calls[0].id, effect="read")
        await driver.run(contracts.CALL_TOOL, task, on=other)
        await other.usage.close()
        assert same_spend(await usage(store), reply.spend) and reply.spend.usd
        freeze.thaw.set()
        await frozen.usage.close()
    assert same_spend(await usage(store), reply.spend)


async def test_a_session_that_closes_without_its_journal_has_its_call_in_flight_counted(monkeypatch):
    monkeypatch.setattr(usage_writer, "WAIT_SECONDS", 60)
    async with workers(store := MemoryStore(), *[agent(say("Done."))] * 2) as (frozen, other):
        await (driver := Driver(frozen)).open()
        freeze = await Freeze(store, "create", "/entries/").start(driver.reply())
        await driver.clean_up(on=other)
        [row] = await usage(store)
        assert (row.calls, row.usd) == (1, 0) and row.unconfirmed_usd > 0
        reply = await freeze.finish()
        assert same_spend(await usage(store), reply.spend)


@pytest.mark.parametrize("name", ["calls", "compaction", "goal_and_drift", "setbacks", "subagent", "forks", "rewind"])
async def test_sessions_of_the_first_release_are_added_from_their_journals(name, monkeypatch):
    monkeypatch.setattr("sojourn.journal.cards.PAGE", 1)
    recording, store = Recording.read(HERE / "format-1" / f"{name}{SUFFIX}"), MemoryStore()
    store.data = {key: text.encode() for key, text in recording.store.items()}
    assert "earlier release are not counted yet" in await report.caveat(store)
    await Ledger(store).begin(datetime(2099, 1, 1, tzinfo=UTC))
    assert "not all counted yet" in await report.caveat(store)
    for _ in range(2):
        await add_earlier_sessions(Ledger(store))
    rows = await usage(store, "model")
    assert same_spend(rows, *(status.spent for status in recording.journalled if not status.parent))
    assert await report.caveat(store) is None and all(row.usd == 0 for row in rows if row.model is None)


async def test_a_new_store_has_nothing_to_catch_up_on():
    store = MemoryStore()
    assert await report.caveat(store) is None
    await add_earlier_sessions(Ledger(store))
    assert await report.caveat(store) is None and (await Ledger(store).progress()).began <= datetime.now(UTC)
