"""Length is unbounded. The activities are driven directly here, as Temporal would make it ten times slower."""

import pytest

from sojourn import Window
from sojourn.activities.deployment import Deployment
from sojourn.agent.app import App
from sojourn.core import contracts
from sojourn.core.limits import Allowance
from sojourn.testing import call, together
from tests.activities import Driver, MemoryStore

CALLS = 9
"""In each step. A call makes an entry for a fraction of what a reply costs."""


async def take_step(driver):
    while isinstance(answer := await driver.reply(), contracts.NoReply):
        window = driver.chain.taken
        await driver.do(contracts.SUMMARISE, purpose="summary", allowance=Allowance())
        driver.window = window
    for planned in answer.calls:
        assert (await driver.do(contracts.CALL_TOOL, call=planned.id, effect=planned.effect)).status == "ok"


@pytest.mark.timeout(600)
async def test_a_cold_worker_resumes_a_long_session_from_its_live_window_alone(desk):
    def reply(prompt):
        return together(*(call("charge", amount=CALLS * prompt.position + number) for number in range(CALLS)))

    agent = desk.agent(reply, window=Window(compact_at=3_000))
    store, sizes = MemoryStore(), []
    warm, cold = Deployment(App([agent]), store), Deployment(App([agent]), store)
    async with warm.running(), cold.running():
        driver = Driver(warm)
        await driver.open(facts={"a": "b"})
        for step in range(1_000):
            await take_step(driver)
            if step % 200 == 199:
                sizes.append(sum(map(len, store.data.values())))
        store.read.clear()
        window, driver.deployment = driver.window, cold
        await take_step(driver)
    positions = [int(key[-15:-6]) for key in store.read if "/entries/" in key]
    assert min(positions) == window > 10_000 and len(store.read) < 100
    assert desk.ledger[-1] == ("charge", 1_001 * CALLS - 1) and "a: b" in desk.prompt
    assert sizes[4] - sizes[3] < 1.05 * (sizes[1] - sizes[0])
