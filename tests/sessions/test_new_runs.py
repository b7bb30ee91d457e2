"""Continue-as-new, on a server that suggests it every few events."""

import pytest

from sojourn import Approval, Goal, Window, tool
from sojourn.testing import Fault, call, say, together
from tests.sessions.support import histories, signal, timer, timers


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
    assert desk.ledger == [("charge", n) for n in range(8)] and len(histories(restless, session)) > 3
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


@pytest.mark.parametrize("label", ["deadline", "expires", "wait · seconds 3600", "wait for a message"])
def test_no_clock_restarts_in_a_new_run(restless, desk, label):
    @tool(approval=Approval(expires="1h"))
    def deploy() -> None: ...

    first = {"expires": call("deploy"), "wait · seconds 3600": call("wait", seconds=3_600)}.get(label, say("Hello."))
    session = restless.start(desk.agent(first, tools=[deploy]), keep_open="1h")
    timer(restless, session, label)
    churn(restless, session)
    timer(restless, session, label)
    lengths = [seconds for name, seconds in timers(restless, session) if name.endswith(label)]
    assert len(lengths) > 1 and lengths == sorted(set(lengths), reverse=True)


def test_a_hook_that_always_fails_holds_back_neither_a_new_run_nor_the_close(restless, desk):
    def broken(event):
        if event.kind in ("after_tool", "turn"):
            raise ConnectionError

    session = restless.start(desk.agent(*(call("page", number=n) for n in range(6)), say("Done."), hooks=[broken]))
    assert session.result().stop_reason == "done"
    assert all(len(history.events) < 70 for history in histories(restless, session)[:-1])
    assert len(histories(restless, session)) > 1
