"""Steering a session, and talking to one."""

import pytest

from sojourn import Refused
from sojourn.testing import call, say
from tests.sessions.support import history_bytes, recorded, signal, stored_bytes


def test_an_open_session_takes_turns_and_drops_a_repeated_message(stage, desk):
    session = stage.start(desk.agent(say("Hello."), say("Cheaper.")), keep_open=True)
    session.idle()
    for _ in range(2):
        session.send("And for two years?", id="m-1")
    assert session.idle(turns=2).reply == "Cheaper." and desk.prompt.count("And for two years?") == 1


def test_silence_closes_a_session_that_is_kept_open_for_a_while(stage, desk):
    assert stage.start(desk.agent(say("Hello.")), keep_open=0.2).result().stop_reason == "done"


def test_a_message_joins_at_the_next_step_and_a_pause_holds_it(stage, desk):
    session = stage.start(desk.agent(call("ship"), say("Changed course.")))
    assert desk.begun.wait(30)
    stage.run(stage.sessions.pause(session.id))
    session.send("Use the other card.")
    desk.release.set()
    recorded(stage, session, "call")
    assert (session.status().state, desk.model.served.total()) == ("paused", 1)
    stage.run(stage.sessions.resume(session.id))
    assert session.result().turns == 1 and "Use the other card." in desk.prompt


def test_a_message_that_comes_during_the_last_reply_opens_another_turn(stage, desk):
    def last(prompt):
        desk.begun.set()
        return say("Done.", gate=desk.release)

    session = stage.start(desk.agent(last, say("That too.")))
    assert desk.begun.wait(30)
    session.send("One more thing.")
    desk.release.set()
    assert (session.result().reply, session.result().turns) == ("That too.", 2)


def test_a_message_that_comes_during_the_close_is_answered(stage, desk):
    def linger(event):
        if event.kind == "close":
            desk.begun.set()
            desk.release.wait(30)

    session = stage.start(desk.agent(say("Done."), say("That too."), hooks=[linger]))
    assert desk.begun.wait(30)
    signal(stage, session, "message", {"text": "One more thing."})
    desk.release.set()
    assert session.result().reply == "That too."


def test_a_large_message_travels_through_the_store_and_can_be_searched(stage, desk):
    session = stage.start(desk.agent(say("Hello."), call("recall", query="the needle"), say("Found.")), keep_open=True)
    session.idle()
    session.send("hay " * 2_500_000 + "the needle")
    session.idle(turns=2)
    assert "hay the needle" in desk.model.result(1).text
    assert len(history_bytes(stage, session)) < 50_000 and len(stored_bytes(stage)) < 10_500_000
    with pytest.raises(Refused, match="over the limit of 10 MB"):
        session.send("x" * 11_000_000)


def test_the_queue_of_messages_is_bounded(stage, desk):
    session = stage.start(desk.agent(call("ship"), say("Read.")))
    assert desk.begun.wait(30)
    for number in range(100):
        signal(stage, session, "message", {"text": f"Number {number}."})
    with pytest.raises(Refused, match="100 messages are already queued"):
        session.send("One too many.")
    desk.release.set()
    session.result()
    assert all(desk.prompt.count(f"Number {number}.") == 1 for number in range(100))


def test_a_closed_session_refuses_operations_with_the_remedy(stage, desk):
    session = stage.start(desk.agent(say("Done.")))
    session.result()
    with pytest.raises(Refused, match=r"has closed \(done\); use `sojourn fork`"):
        session.send("Hello?")


@pytest.mark.parametrize(("operation", "reason"), [(("authorize", {"grants": []}), "done"), (("stop", {}), "stopped")])
def test_a_session_that_reopens_obeys_what_else_came_during_the_close(stage, desk, operation, reason):
    def linger(event):
        if event.kind == "close":
            desk.begun.set()
            desk.release.wait(30)

    session = stage.start(desk.agent(say("Done."), call("charge", amount=1), say("That too."), hooks=[linger]))
    assert desk.begun.wait(30)
    signal(stage, session, "message", {"text": "One more thing."})
    signal(stage, session, *operation)
    session.status()
    desk.release.set()
    assert (session.result().stop_reason, desk.ledger) == (reason, [])
