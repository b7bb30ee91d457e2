"""A query that overtakes a workflow task leaves a history that replays."""

import asyncio

from temporalio.worker import Replayer

from sojourn import SojournPlugin
from sojourn.sessions.backend import query_status
from sojourn.testing import say
from tests.sessions.support import handle, histories


def test_queries_signals_and_updates_that_wait_for_a_worker_together(stage, desk, tmp_path):
    agent = desk.agent(*[say("Yes.")] * 3)
    sessions = [stage.start(agent, keep_open=True) for _ in range(8)]
    for session in sessions:
        session.idle()
    stage.stop_worker()
    handles = [handle(stage, session) for session in sessions]

    async def send():
        waiting = [asyncio.create_task(each.query("status")) for each in handles]
        assert await query_status(stage.sessions.client, sessions[0].id) is None  # By now they are in the task queue.
        for each in handles:
            await each.signal("message", {"text": "One."})
            waiting.append(asyncio.create_task(each.execute_update("pause", {"by": "ops"})))
        return waiting

    async def answers(waiting):
        return await asyncio.gather(*waiting, return_exceptions=True)

    waiting = stage.run(send())
    stage.serve(agent)
    assert [answer["state"] for answer in stage.run(answers(waiting))[len(sessions) :]] == ["paused"] * len(sessions)
    replayer = Replayer(workflows=[], plugins=[SojournPlugin([agent], store=tmp_path)])
    for session in sessions:
        stage.run(replayer.replay_workflow(*histories(stage, session)))
        assert session.status().state == "paused"
