"""What one session's tool does to its process must not reach another session."""

import asyncio
import decimal
import threading

from sojourn import tool
from sojourn.agent import calling
from sojourn.testing import call, say, together
from tests.site import SOJOURN, Site, settings_of

POOL = """
from multiprocessing import get_context
from sojourn import Agent, tool
from sojourn.testing import ScriptedModel, call, say

@tool
def total() -> int:
    with get_context("fork").Pool(4) as pool:
        return sum(pool.map(abs, [-1, -2]))

desk = Agent("desk", ScriptedModel(call(total), lambda prompt: say(prompt.results[0].text)), "Add.", tools=[total])
"""


async def test_a_functions_decimal_precision_is_its_own():
    def rounds():
        decimal.getcontext().prec = 3

    with decimal.localcontext(prec=10):
        await calling.call(rounds)
        assert await calling.call(lambda: decimal.getcontext().prec) == 10


def test_tools_that_wait_in_asyncios_threads_leave_room_for_more(stage, desk):
    everyone = threading.Barrier(40, timeout=stage.patience)  # By default there are at most 32.

    @tool(effect="read")
    async def meet() -> int:
        return len(await asyncio.gather(*(asyncio.to_thread(everyone.wait) for _ in range(20))))

    assert stage.start(desk.agent(together(call(meet), call(meet)), say("Done."), tools=[meet])).result().finished
    assert desk.model.result(0).text == "20"


def test_the_end_of_a_tools_process_pool_does_not_stop_the_worker(stage, tmp_path):
    (tmp_path / "app.py").write_text(POOL)
    with Site(tmp_path, **settings_of(stage)) as site:
        run = site.launch(SOJOURN, "run", "app.py", "Go.", stdout=tmp_path / "said", fresh=True)
        assert run.wait() == 0 and "Interrupted" not in (tmp_path / "said").read_text()
