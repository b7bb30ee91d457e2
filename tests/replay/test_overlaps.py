"""While one of a reply's calls is under way or waits, the others' requests are decided, expire or are withdrawn."""

import pytest

from sojourn import Approval, tool
from sojourn.testing import call, together
from tests.sessions.support import eventually, recorded
from tests.upgrades.scenarios.props import DELEGATE, DONE, QUESTION, REFUND, build, closed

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
