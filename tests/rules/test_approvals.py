"""An approval is for one call."""

from datetime import timedelta

import pytest

from sojourn import Approval, Refused, tool
from sojourn.testing import call, say, together
from tests.sessions.support import events

REFUND = call("refund", order_id="A", amount=500)


def test_a_request_carries_all_that_a_person_needs(virtual, desk):
    session = virtual.start(desk.agent(REFUND, say("Done.")), owner="acme", purpose="returns", facts={"tier": "gold"})
    [request] = session.pending()
    assert request.model_dump(exclude={"id", "expires_at"}, exclude_none=True) == {
        "session": session.id,
        "root": session.id,
        "agent": "desk",
        "owner": "acme",
        "purpose": "returns",
        "facts": {"tier": "gold"},
        "kind": "tool",
        "tool": "refund",
        "arguments": {"order_id": "A", "amount": 500},
        "reason": "Over 100.",
        "approvers": ["finance"],
    }


def test_requests_open_together_and_each_decision_reaches_only_its_own_call(virtual, desk):
    refunds = together(*(call("refund", order_id=name, amount=500) for name in "ABC"))
    session = virtual.start(desk.agent(refunds, say("Done.")))
    a, b, c = session.pending(3)
    session.approve(c, by="finance")
    session.deny(a, by="finance", note="Too late.")
    with pytest.raises(Refused, match="was decided"):
        session.approve(a, by="finance")
    session.approve(b, by="finance", arguments={"order_id": "B", "amount": 120})
    session.result()
    assert desk.ledger == [("B", 120), ("C", 500)]
    assert "finance denied the request. Their note: Too late." in desk.model.result(0, 0).text
    assert (
        """finance changed this call's arguments to {"order_id": "B", "amount": 120}""" in desk.model.result(0, 1).text
    )


def test_only_a_named_approver_or_a_member_of_a_named_group_decides(virtual, desk):
    session = virtual.start(desk.agent(REFUND, say("Done.")))
    for decide in (session.approve, session.deny):
        with pytest.raises(Refused, match=r"intern may not decide .*; ask finance"):
            decide(by="intern")
    session.approve(by="controller", groups=["finance"])
    session.result()
    assert desk.ledger == [("A", 500)] and events(session, "decision")[0].by == "controller"


def test_edited_arguments_are_checked_again(virtual, desk):
    session = virtual.start(desk.agent(together(REFUND, REFUND), say("Done.")))
    first, second = session.pending(2)
    session.approve(first, by="finance", arguments={"order_id": "A", "amount": "lots"})
    session.approve(second, by="finance", arguments={"order_id": "A", "amount": 50_000})
    [escalated] = session.until(lambda status: [r for r in status.pending if r.approvers == ["director"]]).pending
    assert (escalated.arguments["amount"], desk.ledger) == (50_000, [])
    session.approve(escalated, by="director")
    session.result()
    assert desk.ledger == [("A", 50_000)] and "Invalid arguments: amount" in desk.model.result(0, 0).text


def test_an_approval_is_void_if_the_schema_changed_since(virtual, desk):
    @tool(approval=Approval())
    def pay(amount: int) -> None:
        desk.ledger.append("old")

    session = virtual.start(desk.agent(call("pay", amount=5), say("Done."), tools=[pay]))
    [first] = session.pending()

    @tool(approval=Approval())
    def pay(amount: int, currency: str = "BTC") -> None:
        desk.ledger.append("new")

    virtual.serve(desk.agent(call("pay", amount=5), say("Done."), tools=[pay]))
    session.approve(first)
    [second] = session.until(lambda status: status.pending and status.pending[0].id != first.id).pending
    assert "changed since" in second.reason and desk.ledger == []


@pytest.mark.parametrize("rule", [lambda context, arguments: 1 / 0, lambda context, arguments: True])
def test_a_rule_that_fails_refuses_the_call(virtual, desk, rule):
    @tool(approval=rule)
    def pay() -> None:
        desk.ledger.append("paid")

    virtual.start(desk.agent(call("pay"), say("Done."), tools=[pay])).result()
    assert desk.ledger == [] and "its approval rule failed" in desk.model.result(0).text


def brief(desk, seconds):
    @tool(approval=Approval(expires=seconds))
    def deploy() -> None:
        desk.ledger.append("deployed")

    return desk.agent(call("deploy"), say("Done."), tools=[deploy])


def test_an_unanswered_request_expires_as_a_denial(virtual, desk):
    virtual.start(brief(desk, 0.3)).result()
    assert desk.ledger == [] and "expired" in desk.model.result(0).text


@pytest.mark.parametrize(("lateness", "ledger"), [(-1, ["deployed"]), (1, []), (None, [])])
def test_expiry_is_judged_by_when_the_decision_was_made(virtual, desk, lateness, ledger):
    session = virtual.start(brief(desk, 5))
    [request] = session.pending()
    virtual.without_workers(6)
    at = {} if lateness is None else {"at": (request.expires_at + timedelta(seconds=lateness)).isoformat()}
    session.signal("approve", id=request.id, by="ops", **at)
    session.result()
    assert desk.ledger == ledger and virtual.loop.now() > request.expires_at


def test_a_review_stands_at_the_end_of_every_turn(virtual, desk):
    session = virtual.start(desk.agent(say("Cold draft."), say("Warm draft."), review=Approval(approvers=["editor"])))
    [first] = session.pending()
    assert (first.kind, first.arguments) == ("review", {"reply": "Cold draft."})
    with pytest.raises(Refused, match="only a tool request takes arguments"):
        session.approve(by="editor", arguments={"reply": "Mine."})
    session.deny(by="editor", note="Warmer.")
    session.approve(session.until(lambda status: status.turns == 2 and status.pending).pending[0], by="editor")
    assert (session.result().reply, session.result().turns) == ("Warm draft.", 2) and "Warmer." in desk.prompt


def test_a_question_waits_for_its_answer(virtual, desk):
    questions = together(call("ask_person", question="Which?"), call("ask_person", question="Why?"))
    session = virtual.start(desk.agent(questions, say("Done.")))
    which, why = session.pending(2)
    assert (which.kind, which.arguments) == ("question", {"question": "Which?"})
    session.deny(why, by="ops")
    session.answer("The blue one.", which, by="ops")
    session.result()
    assert desk.model.result(0, 0).text == "ops answered: The blue one." and desk.model.result(0, 1).failed


def test_an_approval_that_is_not_used_in_time_expires(virtual, desk):
    @tool(approval=Approval(expires=4))
    def deploy() -> None:
        desk.ledger.append("deployed")

    session = virtual.start(desk.agent(together(call("wait", seconds=8), call("deploy")), say("Done."), tools=[deploy]))
    [first] = session.pending()
    session.approve(first)
    [again] = session.until(lambda status: status.pending and status.pending != [first]).pending
    assert "the approval expired" in again.reason and desk.ledger == []


def test_an_approver_is_told_that_the_call_before_may_have_paid(virtual, desk):
    @tool(approval=Approval(reason="It is money."))
    def pay() -> None:
        raise ConnectionError

    session = virtual.start(desk.agent(call("pay"), tools=[pay]))
    session.approve()
    [request] = session.until(lambda status: status.steps == 2 and status.pending).pending
    assert request.reason == "An earlier call to pay may have taken effect without saying so. It is money."


@pytest.mark.parametrize(("delay", "lapses"), [("50m", False), ("70m", True)])
def test_an_approval_expires_while_its_call_waits_behind_another(virtual, desk, delay, lapses):
    @tool(approval=Approval(expires="1h"))
    def trade() -> None:
        desk.ledger.append("trade")

    session = virtual.start(desk.agent(together(REFUND, call("trade")), say("Done."), tools=[trade]))
    first, second = session.pending(2)
    session.approve(second, by="ann")
    virtual.sleep(delay)
    session.approve(first, by="finance")
    reasons = [request.reason for request in session.status().pending]
    assert reasons == ["ann approved this call, but the approval expired before it could run."] * lapses
    assert ("trade" in desk.ledger) != lapses


def test_a_hook_is_given_the_whole_of_a_long_request(virtual, desk):
    heard = {}

    @tool(approval=Approval())
    def post(text: str) -> None: ...

    def hook(event):
        heard[event.kind] = event

    virtual.start(desk.agent(call("post", text="long " * 5_000), tools=[post], hooks=[hook])).pending()
    request = virtual.until(lambda: heard.get("request")).request
    assert (request.arguments, request.whole) == ({"text": "long " * 5_000}, None)


@pytest.mark.parametrize("asked", ["A", "[secret]"])
def test_an_edit_with_a_secret_is_refused_and_never_run_without_it(virtual, desk, monkeypatch, asked):
    monkeypatch.setenv("DESK_TOKEN", "canary-0123456789")
    script = call("refund", order_id=asked, amount=500), say("Done.")
    session = virtual.start(desk.agent(*script, secrets=["DESK_TOKEN"]))
    session.approve(by="finance", arguments={"order_id": "canary-0123456789", "amount": 500})
    assert session.result().finished and desk.ledger == [] and b"canary" not in virtual.stored_bytes()
    assert "finance put a secret in its arguments" in desk.model.result(0).text


def test_an_edit_that_only_looks_as_if_a_secret_was_removed_runs(virtual, desk):
    session = virtual.start(desk.agent(call("refund", order_id="A", amount=500), say("Done.")))
    session.approve(by="finance", arguments={"order_id": "[secret]", "amount": 500})
    assert session.result().finished and len(desk.ledger) == 1
