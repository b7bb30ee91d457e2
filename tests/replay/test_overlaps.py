"""While one of a reply's calls is under way or waits, the others' requests are decided, expire or are withdrawn."""

import pytest

from sojourn import Approval, Limits, tool
from sojourn.testing import call, together
from tests.sessions.support import eventually, recorded
from tests.upgrades.scenarios.props import DELEGATE, DONE, QUESTION, REFUND, REPORT, build, closed

CHARGE = call("charge", amount=5)


@pytest.mark.parametrize("how", ["stop", "rewind", "authorize"])
def test_one_call_was_approved_and_the_others_request_was_withdrawn(stage, desk, replay, how):
    def both(prompt):
        return DONE if "rewound" in prompt.text else together(REFUND, call("refund", order_id="B", amount=500))

    session = stage.start(agent := desk.agent(both, DONE))
    session.approve(session.pending(2)[0], by="finance")
    recorded(stage, session, "call")
    match how:
        case "stop":
            stage.run(stage.sessions.stop(session.id))
        case "rewind":
            stage.run(stage.sessions.rewind(session.id, 0))
        case "authorize":
            stage.run(stage.sessions.authorize(session.id, [{"tool": "refund"}], purpose="Another."))
    session.result()
    assert desk.ledger == [("A", 500)] and replay(session, agent, recorded=True).outcome == "same"


@pytest.mark.parametrize("first", [DELEGATE, call("ship")], ids=["subagent", "slow tool"])
@pytest.mark.parametrize("ruling", ["answered", "denied", "expired"])
def test_a_stop_came_after_a_later_call_was_settled_and_before_an_earlier_one_began(stage, desk, replay, first, ruling):
    @tool(approval=Approval(expires="1s" if ruling == "expired" else "1h"))
    def pay() -> None:
        """Pay."""

    last = QUESTION if ruling == "answered" else call(pay)
    agent = desk.agent(together(first, CHARGE, last), tools=[pay], subagents=[desk.agent(QUESTION, name="analyst")])
    session = stage.start(agent)
    if first is DELEGATE:
        recorded(stage, session, "handoff")
    else:
        assert desk.begun.wait(stage.patience)
    if ruling != "expired":
        session.answer("This.") if ruling == "answered" else session.deny()
    session.until(lambda status: status.steps and not status.pending)
    stage.run(stage.sessions.stop(session.id))
    desk.release.set()
    closed(session, "stopped")
    assert ("charge", 5) not in desk.ledger and replay(session, agent, recorded=True).outcome == "same"


@pytest.mark.parametrize("ruling", ["denied", "half given", "open"])
def test_a_looser_rule_lets_a_call_run_before_the_stop(stage, desk, replay, ruling):
    def pay() -> None:
        """Pay."""

    strict = tool(approval=Approval(count=2))(pay)
    session = stage.start(agent := desk.agent(together(call("pay"), QUESTION), tools=[strict]))
    request, _ = session.pending(2)
    if ruling != "open":
        session.deny(request) if ruling == "denied" else session.approve(request)
    stage.run(stage.sessions.stop(session.id))
    closed(session, "stopped")
    loose = tool(approval=Approval() if ruling == "half given" else None)(pay)
    assert replay(session, agent, recorded=True).outcome == "same"
    assert "It runs pay" in replay(session, desk.agent(DONE, tools=[loose]), recorded=True).detail


def test_a_handoff_that_a_message_overtook_is_now_made_after_the_message(stage, desk, replay):
    handoff, options = call("handoff", agent="analyst", task="Go on."), {"handoffs": [desk.agent(DONE, name="analyst")]}
    session = stage.start(agent := desk.agent(together(QUESTION, handoff), DONE, **options))
    session.pending()
    session.send("Also this.")
    session.answer("That.")
    closed(session, "done")
    assert replay(session, agent, recorded=True).outcome == "same"
    assert "It runs handoff" in replay(session, desk.agent(QUESTION, handoff, DONE, **options), recorded=False).detail


@pytest.mark.parametrize("is_open", [False, True])
def test_a_subagent_now_runs_out_of_a_limit_that_the_replay_does_know(stage, desk, replay, is_open):
    charges = [call("charge", amount=amount).but(output_tokens=900) for amount in range(9)]
    options = {"subagents": [desk.agent(*charges, REPORT, name="analyst", max_tokens=1_000)], "max_tokens": 20_000}
    session = stage.start(desk.agent(QUESTION, DELEGATE, DONE, **options), keep_open=is_open)
    session.pending()
    if not is_open:
        stage.run(stage.sessions.set_limits(session.id, {"usd": 0.3}))
    session.answer("That.")
    session.idle() if is_open else closed(session, "done")
    dearer = desk.agent(QUESTION, DELEGATE.but(output_tokens=18_000), DONE, limits=Limits(usd=0.2), **options)
    assert len(desk.ledger) == 9 and "It closes as budget" in replay(session, dearer, recorded=False).detail


def test_grants_came_between_a_packet_and_its_subagents_start(stage, desk, replay):
    def hold(event):
        if event.kind == "before_tool" and event.tool == "delegate":
            desk.begun.set()
            desk.release.wait(stage.patience)

    agent = desk.agent(DELEGATE, DONE, subagents=[desk.agent(CHARGE, REPORT, name="analyst")], hooks=[hold])
    session = stage.start(agent, grants=[])
    assert desk.begun.wait(stage.patience)
    stage.run(stage.sessions.authorize(session.id, [{"tool": "charge"}]))
    desk.release.set()
    closed(session, "done")
    assert desk.ledger == [("charge", 5)] and replay(session, agent, recorded=True).outcome == "same"


def test_a_stop_came_after_a_call_whose_key_was_taken(stage, desk, replay):
    job = call(build, key="job")
    session = stage.start(agent := desk.agent(job, together(job, REFUND), tools=[build]))
    session.complete("Green.")

    async def refused_key():
        return [entry async for entry in stage.sessions.entries(session.id) if "used once" in str(entry.event)]

    eventually(stage, refused_key)
    stage.run(stage.sessions.stop(session.id))
    assert session.result() and replay(session, agent, recorded=True).outcome == "same"


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_subagent_ran_out_of_its_share_of_a_limit_that_the_replay_does_not_know(
    stage, desk, replay, is_open, is_recorded
):
    charges = [call("charge", amount=amount).but(output_tokens=900) for amount in range(9)]
    child = desk.agent(*charges, name="analyst", max_tokens=1_000)
    agent = desk.agent(DELEGATE, QUESTION, DONE, subagents=[child], max_tokens=1_000)
    session = stage.start(agent, limits={"usd": 0.08})
    session.pending()
    if not is_open:
        stage.run(stage.sessions.set_limits(session.id, {"usd": 1}))
        session.answer("No more.")
        closed(session, "done")
    assert 0 < len(desk.ledger) < 9 and replay(session, agent, recorded=is_recorded).outcome == "same"


def test_a_limit_was_lowered_and_raised_again_around_an_approval(stage, desk, replay):
    session = stage.start(agent := desk.agent(REFUND, DONE, limits=Limits(on_limit="ask")))
    (approval,) = session.pending()
    stage.run(stage.sessions.set_limits(session.id, {"time": "0.001s"}))
    session.pending(2)
    session.approve(approval, by="finance")
    stage.run(stage.sessions.set_limits(session.id, {"time": "1h"}))
    closed(session, "done")
    assert desk.ledger == [("A", 500)] and replay(session, agent, recorded=True).outcome == "same"
