"""Continue-as-new, on a server that suggests it every few events."""

import time

import pytest
from temporalio.service import RPCError

from sojourn import Approval, Goal, Window, tool
from sojourn.testing import Fault, call, say, together
from tests.sessions.support import events, histories, signal


def churn(stage, session):
    """Make a waiting session move to a new run."""
    runs = len(histories(stage, session))
    while len(histories(stage, session)) == runs:
        stage.run(stage.sessions.set_limits(session.id, {"steps": 999}))


def test_a_turn_runs_on_through_new_runs_with_every_counter(restless, desk):
    steps = [together(call("page", number=n, size=4_000), call("charge", amount=n)) for n in range(8)]
    steps[2] = steps[2].but(faults=[Fault.dropped()])
    agent = desk.agent(*steps, say("Done."), window=Window(compact_at=5_000), goal=Goal("Charge."))
    session = restless.start(agent)
    result = session.result()
    assert (result.stop_reason, result.turns, result.steps) == ("goal_met", 1, 9) and result.compactions
    assert desk.ledger == [("charge", n) for n in range(8)] and len(histories(restless, session)) > 8
    assert result.spent.usd <= desk.model.usd <= result.spent.usd + result.spent.unconfirmed_usd


def test_requests_and_unspent_approvals_cross_to_the_next_run(restless, desk):
    refunds = together(*(call("refund", order_id=name, amount=500) for name in "AB"))
    session = restless.start(desk.agent(refunds, say("Done."), review=Approval()))
    a, b = session.pending(2)
    session.approve(b, by="finance")
    churn(restless, session)
    assert session.status().pending == [a] and desk.ledger == []
    session.approve(a, by="finance")
    [review] = session.until(lambda status: [r for r in status.pending if r.kind == "review"]).pending
    churn(restless, session)
    session.approve(review)
    assert session.result().stop_reason == "done" and desk.ledger == [("A", 500), ("B", 500)]


def test_messages_and_their_ids_cross_to_the_next_run(restless, desk):
    session = restless.start(desk.agent(say("Noted.")), keep_open=True)
    for _ in range(2):
        for number in range(12):
            signal(restless, session, "message", {"text": f"Number {number}.", "id": str(number)})
        churn(restless, session)
    session.send("The last.")
    session.until(lambda status: status.state == "idle" and "The last." in desk.prompt)
    assert [desk.prompt.count(f"Number {number}.") for number in range(12)] == [1] * 12


def test_a_pause_crosses_to_the_next_run(restless, desk):
    session = restless.start(desk.agent(say("Hello.")), keep_open=True)
    session.idle()
    restless.run(restless.sessions.pause(session.id))
    session.send("Wait for it.")
    churn(restless, session)
    assert (session.status().state, desk.model.served.total()) == ("paused", 1)


@pytest.mark.parametrize("clock", ["deadline", "expiry", "wait", "silence"])
def test_no_clock_restarts_in_a_new_run(restless, desk, clock):
    @tool(approval=Approval(expires=2))
    def deploy() -> None: ...

    first = {"expiry": call("deploy"), "wait": call("wait", seconds=2)}.get(clock, say("Hello."))
    options = {"deadline": {"limits": {"time": 2}, "keep_open": True}, "silence": {"keep_open": 2}}.get(clock, {})
    session = restless.start(desk.agent(first, say("Done."), tools=[deploy]), **options)
    with pytest.raises(RPCError, match="already completed"):
        for _ in range(200):
            signal(restless, session, "resume", "not an operation")
            time.sleep(0.2)  # The pace of the stream of signals, each of which may bring a new run.
    assert session.status().stop_reason == ("time" if clock == "deadline" else "done")
    assert len(histories(restless, session)) > 1 and len(events(session, "close")) == 1
