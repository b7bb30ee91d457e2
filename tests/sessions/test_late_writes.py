"""What a writer stores in vain, or after a close, a clean-up or an erasure, it takes back."""

import asyncio
from contextlib import AsyncExitStack
from datetime import UTC, datetime

import pytest
from temporalio.exceptions import ApplicationError

from sojourn import Approval, Memory, tool
from sojourn.activities import binding, drafts
from sojourn.core import contracts
from sojourn.core.audit import anchor_of
from sojourn.core.contracts import CALL_MODEL, CALL_TOOL, CLOSE_SESSION, RECORD
from sojourn.core.events import Notice
from sojourn.core.limits import Allowance
from sojourn.journal import stored
from sojourn.journal.cards import Cards
from sojourn.journal.journal import Journal
from sojourn.testing import call, say
from tests.activities import SESSION, Driver, Freeze, MemoryStore, workers

MODEL = {"purpose": "step", "allowance": Allowance()}


@tool(effect="read")
def fetch(size: int) -> str:
    return "canary" * size


@tool(effect="read", classification="sensitive")
def peek(size: int) -> str:
    return "canary" * size


@tool(approval=Approval())
def post(text: str) -> None: ...


FLAGS = []


@tool(effect="idempotent")
def set_flag() -> None:
    FLAGS.append(True)


def slow():
    return 60


@pytest.fixture
def store():
    return MemoryStore()


@pytest.fixture
async def opened(desk, store):
    async with AsyncExitStack() as stack:

        async def open_session(*script, **options):
            agent = desk.agent(*script, tools=[fetch, peek, post, set_flag], **options)
            [worker] = await stack.enter_async_context(workers(store, agent))
            await (driver := Driver(worker)).open(owner="acme")
            return driver

        yield open_session


async def erase(store):
    """As `Sessions.erase` does it. Returns what is left."""
    cards, journal = Cards(store), Journal(store, SESSION)
    card = await cards.get(SESSION)
    card.anchor = anchor_of(SESSION.run, {entry.position: entry.link async for entry in journal.scan()})
    card.erased_at, card.erased_by = datetime.now(UTC), "dpo"
    await cards.replace(card)
    await stored.erase_content(journal)
    return content_of(store)


def content_of(store):
    return {key: data for key, data in store.data.items() if "/claims/" not in key and not key.startswith("usage/")}


LATE = {
    "a large result": (call(fetch, size=10_000), CALL_TOOL, "create", "/blobs/"),
    "a sensitive result": (call(peek, size=10_000), CALL_TOOL, "create", "/temporary/"),
    "a small result": (call(fetch, size=1), CALL_TOOL, "create", "/entries/"),
    "a reply": (say("canary"), CALL_MODEL, "create", "/entries/"),
    "a preview": (call(post, text="canary" * 1_000), CALL_MODEL, "create", "/blobs/"),
    "a draft": (say("canary " * 50, seconds=0.2), CALL_MODEL, "put", "/draft"),
}


async def frozen_at(opened, store, monkeypatch, write):
    monkeypatch.setattr(drafts, "DRAFT_SECONDS", 0.01)
    reply, activity, *where = LATE[write]
    driver = await opened(reply)
    task = await driver.calling() if activity is CALL_TOOL else driver.task(CALL_MODEL, **MODEL)
    return driver, activity, task, await Freeze(store, *where).start(driver.run(activity, task, age=slow))


async def settled(driver):
    await asyncio.gather(*driver.deployment._background)


@pytest.mark.parametrize("ending", ["closed", "terminated"])
@pytest.mark.parametrize("write", LATE)
async def test_an_erasure_is_never_undone(opened, store, monkeypatch, write, ending):
    driver, activity, task, frozen = await frozen_at(opened, store, monkeypatch, write)
    if ending == "closed":
        await driver.run(activity, task, seal="lost")
        await driver.run(CLOSE_SESSION, driver.closing())
    left = await erase(store)
    await frozen.finish()
    await settled(driver)
    assert content_of(store) == left and not any(b"canary" in data for data in store.data.values())


@pytest.mark.parametrize("write", ["a sensitive result", "a draft"])
async def test_nothing_temporary_outlives_a_clean_up(opened, store, monkeypatch, write):
    driver, _, _, frozen = await frozen_at(opened, store, monkeypatch, write)
    await driver.clean_up()
    await frozen.finish()
    await settled(driver)
    assert store.keys("temporary") == []


async def test_a_sensitive_result_that_comes_after_the_close_is_not_kept(opened, store, monkeypatch):
    driver, activity, task, frozen = await frozen_at(opened, store, monkeypatch, "a sensitive result")
    await driver.run(activity, task, seal="lost")
    await driver.run(CLOSE_SESSION, driver.closing("stopped"))
    await frozen.finish()
    await settled(driver)
    assert store.keys("temporary") == [] and not any(b"canary" in data for data in store.data.values())


@pytest.mark.parametrize("how", ["lost its slot", "cancelled", "cancelled as it wrote its entry"])
@pytest.mark.parametrize("reply", [call(fetch, size=10_000), call(peek, size=10_000)])
async def test_a_writer_takes_back_what_no_entry_cites(opened, store, monkeypatch, reply, how):
    monkeypatch.setattr(binding, "TAKE_BACK_SECONDS", 0.01)
    driver = await opened(reply)
    task, part = await driver.calling(), "/entries/" if "entry" in how else "journals/"
    frozen = await Freeze(store, "create", part).start(driver.run(CALL_TOOL, task))
    if "cancelled" in how:
        frozen.work.cancel()
        await asyncio.wait([frozen.work])  # The write lands only after its activity has ended.
    await driver.run(CALL_TOOL, task, seal="lost")
    await frozen.finish()
    await settled(driver)
    assert store.keys("blobs") == store.keys("temporary") == []


async def test_a_cancelled_writer_whose_entry_lands_keeps_its_blobs(opened, store):
    driver = await opened(call(peek, size=10_000))
    task = await driver.calling()
    frozen = await Freeze(store, "create", "/entries/").start(driver.run(CALL_TOOL, task))
    frozen.work.cancel()
    await frozen.finish()
    await settled(driver)
    assert (await driver.run(CALL_TOOL, task, seal="lost")).status == "ok" and len(store.keys("temporary")) == 2


async def test_a_session_that_goes_on_past_its_close_keeps_its_new_results(opened, store):
    driver = await opened(call(peek, size=1))
    await driver.run(CLOSE_SESSION, driver.closing())
    await driver.run(CALL_TOOL, await driver.calling(), age=slow)
    assert len(store.keys("temporary")) == 1


@pytest.mark.parametrize("where", [("create", "/entries/"), ("update", "cards/")])
async def test_a_late_close_leaves_the_tombstone(opened, store, where):
    driver = await opened(say("Hello."))
    frozen = await Freeze(store, *where).start(driver.run(CLOSE_SESSION, driver.closing(), age=slow))
    card, left = await Cards(store).get(SESSION), await erase(store)
    await frozen.finish()
    await driver.clean_up()
    await Cards(store).replace(card)
    assert content_of(store) == left


@pytest.mark.parametrize(
    "reply", [call("charge", amount=1), call("memory", command="create", path="/memories/a", file_text="canary")]
)
async def test_a_late_attempt_begins_nothing_for_an_erased_session(opened, store, desk, reply):
    driver = await opened(reply, memory=Memory())
    task, left = await driver.calling(), await erase(store)
    with pytest.raises(ApplicationError, match="has been erased"):
        await driver.run(CALL_TOOL, task, age=slow)
    assert (content_of(store), desk.ledger) == (left, [])


async def test_a_quick_activity_reads_only_its_slot(opened, store):
    driver = await opened(call("charge", amount=1))
    store.read.clear()
    task = driver.task(CALL_MODEL, **MODEL)
    [planned] = (await driver.run(CALL_MODEL, task, age=lambda: 0)).calls
    await driver.run(CALL_TOOL, driver.task(CALL_TOOL, call=planned.id, effect="once"), age=lambda: 0)
    await driver.run(RECORD, driver.task(RECORD, events=[Notice(topic="a", text="b")]), age=lambda: 0)
    assert store.read == store.keys("entries")[1:]


async def test_a_clean_up_needs_no_readable_entry_and_no_agent(opened, store, desk):
    driver = await opened(call(peek, size=1))
    await driver.run(CALL_TOOL, await driver.calling())
    store.data |= dict.fromkeys(store.keys("entries"), b"damaged")
    async with workers(store, desk.agent(say("Hello."), name="other")) as [other]:
        await driver.clean_up(on=other)
    card = await Cards(store).get(SESSION)
    assert (card.closed_without_entry, card.stop_reason, store.keys("temporary")) == (True, "error", [])


async def test_a_clean_up_keeps_the_close_that_a_journal_ends_in(opened, store):
    driver = await opened(say("Hello."))
    await driver.run(CLOSE_SESSION, driver.closing())
    closed = await Cards(store).get(SESSION)
    await driver.clean_up()
    assert await Cards(store).get(SESSION) == closed and (closed.stop_reason, closed.close_entry) == ("done", 1)
    await driver.reply()
    await driver.clean_up()
    assert (await Cards(store).get(SESSION)).closed_without_entry


async def test_a_clean_up_in_the_wrong_store_says_so(desk, store):
    async with workers(store, desk.agent(say("Hello."))) as [worker]:
        with pytest.raises(ApplicationError, match="Set SOJOURN_STORE") as raised:
            await Driver(worker).clean_up()
    assert (raised.value.type, store.data) == (contracts.NOT_READY, {})


async def test_an_idempotent_call_that_was_given_up_on_does_not_begin_afterwards(opened, store):
    driver = await opened(call(set_flag))
    task = await driver.calling()
    frozen = await Freeze(store, "get", "cards/").start(driver.run(CALL_TOOL, task, age=slow))
    sealed = await driver.run(CALL_TOOL, task, seal="lost")
    assert await frozen.finish() == sealed and not FLAGS
