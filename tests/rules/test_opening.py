"""A session that ends before it has opened still journals what was acknowledged, and does not keep a stop waiting."""

import asyncio

import pytest

from sojourn import Agent, File
from sojourn.activities import first_window, start
from sojourn.testing import ScriptedModel, call, say
from tests.sessions.support import events

DONE = say("Done.")


def kinds(session):
    return [entry.event.kind for entry in session.entries()]


@pytest.mark.parametrize("ending", ["stopped", "time"])
def test_with_no_worker_until_it_has_ended(virtual, desk, ending):
    virtual.serve(agent := desk.agent(DONE))
    virtual.without_workers(30)
    session = virtual.start(agent, limits={"time": "10s"} if ending == "time" else None)
    session.signal("message", text="And this.")
    if ending == "stopped":
        session.signal("stop")
    assert session.result().stop_reason == ending and not desk.model.prompts
    assert [kind for kind in kinds(session) if kind != "operation"] == ["start", "message", "close"]


@pytest.mark.parametrize("mended", [True, False])
def test_between_two_tries(virtual, mended):
    tries = []

    def instructions(boundary):
        tries.append(boundary)
        if len(tries) == 1 or not mended:
            raise ConnectionError
        return "Work."

    session = virtual.start(Agent("desk", ScriptedModel(DONE), instructions))
    session.until(lambda status: status.state == "paused")
    session.send("And this.")
    session.update("stop")
    assert (session.result().stop_reason, len(tries)) == ("stopped", 2)
    assert (b"And this." in virtual.stored_bytes()) == mended


def test_a_start_hook_that_hangs_counts_as_blocking(virtual, desk):
    async def screen(event):
        if event.kind == "start":
            await desk.hold()

    session = virtual.start(desk.agent(DONE, hooks=[screen]))
    virtual.until(desk.begun.is_set)
    session.update("stop")
    virtual.sleep(first_window.STOPPED_SECONDS + 1)
    assert session.status().stop_reason == "stopped" and "never checked" in events(session, "start")[0].refusal


def test_the_first_try_may_win_and_delete_the_upload(virtual, desk, monkeypatch):
    read = start.read_message

    async def slowly(*arguments, **options):
        if desk.begun.is_set():
            desk.release.set()
            await asyncio.sleep(0.3)
        return await read(*arguments, **options)

    async def screen(event):
        if event.kind == "start":
            await desk.hold()

    monkeypatch.setattr(start, "read_message", slowly)
    session = virtual.start(desk.agent(DONE, hooks=[screen]), files=[File("Notes.", "text/plain")])
    virtual.until(desk.begun.is_set)
    session.update("stop")
    assert session.result().stop_reason == "stopped" and kinds(session) == ["start", "operation", "close"]


def test_a_successor_takes_a_later_deadline_while_it_opens(virtual, desk):
    async def slow(event):
        if (event.kind, event.boundary.agent) == ("start", "next"):
            await asyncio.sleep(20)

    agent = desk.agent(
        call("handoff", agent="next", task="Yours."), handoffs=[desk.agent(DONE, name="next")], hooks=[slow]
    )
    successor = virtual.session(virtual.start(agent, limits={"time": "10s"}).result().successor)
    successor.update("set_limits", limits={"time": "1h"})
    assert successor.result().finished


def test_a_stop_stays_the_reason_if_it_cannot_open(virtual, desk):
    virtual.serve(desk.agent(DONE))
    virtual.without_workers(30)
    session = virtual.start_raw({"agent": "nobody", "message": "Go."})
    session.signal("stop")
    assert session.result().stop_reason == "stopped"
