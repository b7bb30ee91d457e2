"""What one session's tool does to its process must not reach another session."""

import asyncio
import decimal
import threading

from sojourn import tool
from sojourn.agent import calling
from sojourn.testing import call, say, together
from tests.site import SOJOURN, Site, settings_of

FORKING = """
from multiprocessing import get_context
from time import sleep
from sojourn import Agent, tool
from sojourn.testing import ScriptedModel, call, say

@tool
def work() -> str:
    (child := get_context("fork").Process(target=sleep, args=[30])).start()
    child.terminate()
    child.join()
    return f"The child ended with {child.exitcode}."

desk = Agent("desk", ScriptedModel(call(work), lambda prompt: say(prompt.results[0].text)), "Work.", tools=[work])
"""
FAILING = """
import os
from sojourn import Agent
from sojourn.testing import ScriptedModel, say

def database():
    yield
    raise RuntimeError(f"No goodbye from {os.environ['DB_PASSWORD']}.")

desk = Agent("desk", ScriptedModel(say("Done.")), "Work.", lifespan=database, secrets=["DB_PASSWORD"])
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


def test_a_signal_for_a_tools_child_ends_it_and_not_the_worker(stage, tmp_path):
    (tmp_path / "app.py").write_text(FORKING)
    with Site(tmp_path, **settings_of(stage)) as site:
        run = site.launch(SOJOURN, "run", "app.py", "Go.", stdout=tmp_path / "said", fresh=True)
        assert run.wait() == 0 and "The child ended with -15." in (tmp_path / "said").read_text()


def test_an_error_that_ends_the_process_shows_no_secret(stage, tmp_path):
    (tmp_path / "app.py").write_text(FAILING)
    with Site(tmp_path, **settings_of(stage), DB_PASSWORD="a-made-up-password") as site:
        run = site.launch(SOJOURN, "run", "app.py", "Go.", stdout=tmp_path / "said", fresh=True)
        assert run.wait() == 1
    assert "No goodbye from [secret]" in (said := (tmp_path / "said").read_text()) and "a-made-up" not in said
