"""A session at rest may stay so for days, so what it has published must not be behind."""

import asyncio

from sojourn import Goal, Verdict
from sojourn.testing import call, say


def test_a_reply_that_lands_in_a_pause_is_published(virtual, desk):
    session = virtual.start(desk.agent(desk.held(call("page", number=1)), say("Done.")))
    virtual.until(desk.begun.is_set)
    session.update("pause")
    session.until(lambda status: status.state == "paused")
    desk.release.set()

    status = session.until(lambda status: status.steps == 1)

    assert status.state == "paused" and status.spent == session.status().spent and status.spent.usd > 0


def test_a_turn_that_a_goals_check_opens_in_a_pause_is_published(virtual, desk):
    async def check(boundary, reply):
        desk.begun.set()
        await asyncio.sleep(5)
        return Verdict(met=False, feedback="Cite a page.")

    session = virtual.start(desk.agent(say("Done."), goal=Goal("Tax.", check=check)))
    virtual.until(desk.begun.is_set)
    session.update("pause")

    assert session.until(lambda status: status.turns == 2).state == "paused"


def test_the_compaction_of_an_idle_session_is_published(virtual, desk):
    session = virtual.start(desk.agent(say("Hello.")), keep_open=True)
    before = session.idle()
    session.update("compact")

    status = session.until(lambda status: status.compactions == 1)

    assert status.state == "idle" and status.spent.usd > before.spent.usd


def test_the_rewind_of_an_idle_session_is_published(virtual, desk):
    session = virtual.start(desk.agent(say("Hello."), say("Cheaper.")), keep_open=True)
    session.idle()
    session.send("And for two years?")
    before = session.idle(turns=2)
    session.update("rewind", checkpoint=1)

    status = session.until(lambda status: status.window != before.window)

    assert status.state == "idle" and status.reply == session.status().reply != "Cheaper."


def test_a_parent_publishes_its_progress_as_it_waits_for_a_subagent(virtual, desk):
    analyst = desk.agent(call("ask_person", question="Which?"), name="analyst")
    delegate = call("delegate", agent="analyst", task="Ask.")
    session = virtual.start(desk.agent(call("page", number=1), delegate, subagents=[analyst]))
    virtual.request()

    assert session.until(lambda status: status.steps == 2).spent == session.status().spent
