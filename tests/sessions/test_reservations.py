"""A lost model call is charged what it reserved, whatever has been deployed since."""

import pytest

from sojourn import Goal, Price, Window, tool
from sojourn.activities.binding import decline
from sojourn.core.contracts import CALL_MODEL, CALL_TOOL, JUDGE, SUMMARISE
from sojourn.core.limits import Allowance
from sojourn.testing import call, say
from tests.activities import Driver, Freeze, MemoryStore, workers

CHEAP, DEAR = Price(input=2, output=10), Price(input=30, output=150)
PAID = [(CALL_MODEL, "step"), (SUMMARISE, "summary"), (JUDGE, "drift")]
DEPLOYS = {
    "dearer": {"price": DEAR},
    "cheaper": {"price": Price(input=0.1, output=0.1)},
    "too dear to fit": {"price": Price(input=2_000, output=10_000)},
    "due for compaction": {"price": CHEAP, "window": Window(compact_at=3_000)},
    "retired": {"name": "other"},
}


def agents(desk, **deploy):
    script = call("page", number=1, size=15_000), say("Done.")
    return desk.agent(*script, price=CHEAP, goal=Goal("Read.")), desk.agent(*script, **deploy)


async def after_a_step(deployment, activity, purpose):
    driver = Driver(deployment)
    await driver.open()
    await driver.run(CALL_TOOL, await driver.calling())
    return driver, driver.task(activity, purpose=purpose, allowance=Allowance(usd=5))


@pytest.mark.parametrize("deploy", DEPLOYS)
@pytest.mark.parametrize(("activity", "purpose"), PAID)
async def test_sealing_charges_what_was_reserved(desk, activity, purpose, deploy):
    store = MemoryStore()
    async with workers(store, *agents(desk, **DEPLOYS[deploy])) as (old, new):
        driver, task = await after_a_step(old, activity, purpose)
        frozen = await Freeze(store, "create", "/entries/").start(driver.run(activity, task))
        sealed = await driver.run(activity, task, on=new, seal="lost")
        assert await frozen.finish() == sealed
    # A reply of 16,000 tokens at $10 a million, and the prompt at the cache-write rate of $2.50, in the US.
    prompt_tokens = sealed.spend.unconfirmed_tokens - 16_000
    assert prompt_tokens > 0 and sealed.spend.unconfirmed_usd == pytest.approx(1.1 * (0.16 + prompt_tokens * 2.5e-6))
    assert all(len(store.data[key]) < 100 for key in store.keys("claims"))


@pytest.mark.parametrize(("activity", "purpose"), PAID)
async def test_an_attempt_that_loses_its_claim_never_sends(desk, activity, purpose):
    store = MemoryStore()
    async with workers(store, *agents(desk, price=CHEAP)) as (old, new):
        driver, task = await after_a_step(old, activity, purpose)
        frozen = await Freeze(store, "create", "/claims/").start(driver.run(activity, task))
        sealed = await driver.run(activity, task, on=new, seal="lost")
        assert await frozen.finish() == sealed
    assert desk.models[0].served == {0: 1}


@pytest.mark.parametrize(
    ("deploy", "least", "most"), [("dearer", 2.4, 4), ("too dear to fit", 5, 5), ("due for compaction", 0.16, 0.25)]
)
async def test_a_lost_attempt_that_left_no_claim_is_never_free(desk, deploy, least, most):
    """The first release's workers make none."""
    async with workers(MemoryStore(), *agents(desk, **DEPLOYS[deploy])) as (old, new):
        driver, task = await after_a_step(old, CALL_MODEL, "step")
        sealed = await driver.run(CALL_MODEL, task, on=new, seal="lost")
    assert sealed.failure.cause == "transient" and least <= sealed.spend.unconfirmed_usd <= most


async def test_an_attempt_that_never_began_is_free_and_needs_no_agent(desk):
    async with workers(MemoryStore(), *agents(desk, name="other")) as (old, new):
        driver, task = await after_a_step(old, CALL_MODEL, "step")
        assert (await driver.run(CALL_MODEL, task, on=new, seal="not_begun")).spend is None


@pytest.mark.parametrize(("activity", "purpose"), PAID)
async def test_an_attempt_that_was_declined_is_free(desk, activity, purpose):
    async with workers(MemoryStore(), *agents(desk, price=CHEAP)) as (old, new):
        driver, task = await after_a_step(old, activity, purpose)
        await decline(old, task)
        sealed = await driver.run(activity, task, on=new, seal="lost")
    assert (sealed.failure.cause, sealed.spend) == ("transient", None)


@pytest.mark.parametrize("effect", ["read", "idempotent", "once"])
@pytest.mark.parametrize("seal", ["lost", "stopped"])
async def test_a_call_that_was_declined_never_began(desk, effect, seal):
    @tool(effect=effect)
    def book() -> None: ...

    async with workers(MemoryStore(), desk.agent(call(book), tools=[book])) as [worker]:
        driver = Driver(worker)
        await driver.open()
        await decline(worker, task := await driver.calling())
        sealed = await driver.run(CALL_TOOL, task, seal=seal)
    assert (sealed.interrupted.cause, sealed.interrupted.gate) == ("not_begun", None)


async def test_a_sealing_that_was_declined_does_not_make_its_attempt_free(desk):
    async with workers(MemoryStore(), *agents(desk, price=CHEAP)) as (old, new):
        driver, task = await after_a_step(old, CALL_MODEL, "step")
        await decline(old, task.model_copy(update={"seal": "lost"}))
        assert (await driver.run(CALL_MODEL, task, on=new, seal="lost")).spend.unconfirmed_usd > 0.16


async def test_a_claim_outweighs_the_workflows_belief_that_nothing_began(desk):
    store = MemoryStore()
    async with workers(store, desk.agent(call("charge", amount=1))) as [worker]:
        driver = Driver(worker)
        await driver.open()
        task = await driver.calling()
        frozen = await Freeze(store, "create", "/entries/").start(driver.run(CALL_TOOL, task))
        sealed = await driver.run(CALL_TOOL, task, seal="not_begun")
        await frozen.finish()
    assert (sealed.interrupted.cause, desk.ledger) == ("lost", [("charge", 1)])
