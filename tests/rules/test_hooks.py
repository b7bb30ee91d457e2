"""What hooks are told, and what a message that they block leaves undisturbed."""

import asyncio

import pytest
from pydantic import BaseModel

from sojourn import Approval, Blocked, Limits
from sojourn.testing import call, say

HANDOFF = call("handoff", agent="senior", task="Yours.")


class Count(BaseModel):
    n: int


def of_kind(heard, kind):
    return [event for event in heard if event.kind == kind]


def test_a_late_turn_event_has_its_own_turns_output(virtual, desk):
    heard = []

    def down_at_first(event):
        heard.append(event)
        if len(heard) == 3:
            raise OSError("It is down.")

    agent = desk.agent(say({"n": 1}), say({"n": 2}), output=Count, hooks=[down_at_first])
    session = virtual.start(agent, keep_open=10)
    session.idle()
    session.send("Again.")
    session.result()
    assert [event.status.output["n"] for event in of_kind(heard, "turn")] == [1, 1, 2]


def test_a_request_event_expires_at_the_deadline_as_the_status_does(virtual, desk):
    heard = []
    session = virtual.start(desk.agent(say("Done."), review=Approval(), hooks=[heard.append], limits=Limits(time=600)))
    [pending] = session.pending()
    [event] = virtual.until(lambda: of_kind(heard, "request"))
    assert (event.request.expires_at, event.request.at_deadline) == (pending.expires_at, True)


def test_a_decision_event_has_its_review_although_a_compaction_was_asked_for(virtual, desk):
    heard = []
    session = virtual.start(desk.agent(say("Done."), review=Approval(), hooks=[heard.append]))
    [pending] = session.pending()
    session.update("compact")
    session.new_run()
    virtual.sleep(1)
    session.approve()
    assert session.result().finished and of_kind(heard, "decision")[0].request.id == pending.id


def test_an_edited_call_is_another_event_for_a_guard(virtual, desk):
    heard = []
    session = virtual.start(desk.agent(call("refund", order_id="A", amount=200), say("Done."), hooks=[heard.append]))
    session.approve(by="finance", arguments={"order_id": "A", "amount": 9_000})
    session.result()
    asked, edited = of_kind(heard, "before_tool")
    assert (asked.arguments["amount"], edited.arguments["amount"]) == (200, 9_000) and asked.id != edited.id


def test_a_method_that_two_agents_share_is_called_once(virtual, desk):
    heard = []
    senior = desk.agent(call("charge", amount=1), say("Done."), name="senior", hooks=[heard.append])
    session = virtual.start(desk.agent(HANDOFF, handoffs=[senior], hooks=[heard.append]))
    virtual.session(session.result().successor).result()
    assert [event.tool for event in of_kind(heard, "before_tool")].count("charge") == 1


def test_a_blocked_message_does_not_call_off_a_handoff(virtual, desk):
    async def slow(event):
        if event.kind == "handoff":
            await desk.hold()
        if event.kind == "message":
            desk.release.set()
            await asyncio.sleep(3)
            raise Blocked("No.")

    session = virtual.start(desk.agent(HANDOFF, handoffs=[desk.agent(say("Done."), name="senior")], hooks=[slow]))
    virtual.until(desk.begun.is_set)
    session.send("Wait.")
    assert session.result().stop_reason == "handed_off"


def test_a_secret_that_a_person_typed_is_not_in_the_status_that_hooks_get(virtual, desk, monkeypatch):
    monkeypatch.setenv("GATEWAY_TOKEN", "s3cret-value")
    heard = []
    agent = desk.agent(call("refund", order_id="A", amount=500), hooks=[heard.append], secrets=["GATEWAY_TOKEN"])
    session = virtual.start(agent)
    session.pending()
    session.update("authorize", grants=[{"tool": "refund"}], purpose="Use s3cret-value.")
    session.pending()
    session.update("stop", note="Leaked s3cret-value.")
    session.result()
    assert "Leaked [secret]." in repr(heard) and "Use [secret]." in repr(heard) and "s3cret" not in repr(heard)


def test_grants_that_were_acknowledged_during_the_close_are_journaled_for_a_fork(virtual, desk):
    async def slow(event):
        if event.kind == "close":
            await desk.hold()

    session = virtual.start(desk.agent(call("refund", order_id="A", amount=500), hooks=[slow]))
    session.pending()
    session.update("stop")
    virtual.until(desk.begun.is_set)
    session.signal("authorize", grants=[])
    desk.release.set()
    assert session.result().stop_reason == "stopped" and session.entries()[-1].event.kind == "authorize"


def failing_into_an_outage(virtual, heard, kind, seconds):
    def hook(event):
        heard.append(event)
        if event.kind == kind and len(of_kind(heard, kind)) == 1:
            virtual.without_store(seconds)
            virtual.kill_worker()  # The next has nothing cached.
            raise OSError("It is down.")

    return hook


def test_an_outage_of_the_store_does_not_use_up_a_notifications_tries(virtual, desk):
    hook = failing_into_an_outage(virtual, heard := [], "turn", 50)
    assert virtual.start(desk.agent(say("Done."), hooks=[hook])).result().finished
    assert len(of_kind(heard, "turn")) == 2


@pytest.mark.parametrize("stopped", [False, True])
def test_a_deadline_or_a_stop_ends_the_wait_to_tell_of_a_close_that_was_written(virtual, desk, stopped):
    hook = failing_into_an_outage(virtual, [], "close", 6_000)
    session = virtual.start(desk.agent(say("Done."), hooks=[hook]), limits=Limits(time="5m"))
    virtual.sleep(100)
    if stopped:
        session.update("stop")
    virtual.sleep(400)
    assert (session.result().stop_reason, session.result().detail) == ("done", None)
