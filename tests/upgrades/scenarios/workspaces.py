"""Sessions with files."""

import asyncio
import threading

from sojourn import File, Workspace
from sojourn.testing import bash, edit
from tests.upgrades.scenarios.props import DONE, closed


def a_workspace(stage, desk):
    script = (
        bash("mkdir -p out/empty; cd out; export MARK=kept; seq 3 > log; ln -s log link; chmod 600 log"),
        edit("str_replace", "out/log", old_str="2", new_str="two"),
        DONE,
    )
    table = File("a;b\r\n", "text/csv", name="table.csv")
    session = stage.start(desk.agent(*script, workspace=Workspace()), files=[table], keep_open=True)
    session.idle()
    session.send("Another.", files=[table])
    session.idle(turns=2)
    stage.run(stage.sessions.stop(session.id))
    return closed(session, "stopped")


def a_stop_during_the_setup(stage, desk):
    begun = threading.Event()

    async def setup(context, folder):
        begun.set()
        await asyncio.Event().wait()

    session = stage.start(desk.agent(DONE, workspace=Workspace(setup=setup)))
    assert begun.wait(stage.patience)
    session.send("And this.")
    stage.run(stage.sessions.stop(session.id))
    return closed(session, "stopped")
