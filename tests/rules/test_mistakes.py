"""A team's slip of the pen must not leave a session with less protection than they wrote."""

import functools
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field

from sojourn import AppError, Approval, Blocked, OutcomeUnknown, Refused, Start, ToolError, tool
from sojourn.testing import call, say

DONE = say("Done.")


@tool(approval=Approval(), classification="sensitive", fresh_for="1m")
def pay(amount: int) -> str:
    return "Paid."


def logged(function):
    return functools.wraps(function)(lambda **arguments: function(**arguments))


@pytest.mark.parametrize("given", [pay, logged(pay)])
def test_a_tool_that_is_made_from_a_tool_keeps_what_guards_it(given):
    made = tool(timeout="30s")(given)
    assert (made.approval, made.classification, made.fresh_for) == (pay.approval, "sensitive", pay.fresh_for)
    assert tool(pay.function).approval is None


def test_a_partial_and_a_decorator_together_do_not_drop_an_approval():
    bound = functools.partial(pay, amount=5)
    bound.__name__ = "pay"
    named = functools.update_wrapper(functools.partial(pay, amount=5), pay.function)
    for given in (functools.partial(logged(pay), amount=5), logged(bound), named):
        with pytest.raises(AppError, match="a partial drops its tool's approval"):
            tool(given)
        assert tool(approval=Approval(), classification="sensitive")(given).approval


def test_a_guardrail_refuses_though_its_decorator_does_not_await_it(virtual, desk):
    async def guard(event):
        if event.kind == "before_tool":
            raise Blocked("Too much.")

    @functools.wraps(guard)
    async def traced(event):
        return guard(event)

    virtual.start(desk.agent(call("charge", amount=5_000), DONE, hooks=[traced])).result()
    assert desk.ledger == [] and "Too much." in desk.model.result(0).text


@pytest.mark.parametrize(("returned", "told"), [(Blocked("Too much."), "Too much."), (Approval(), "tool(approval=")])
def test_a_guardrail_that_returns_its_refusal_refuses(virtual, desk, returned, told):
    def guard(event):
        return event.kind == "before_tool" and returned

    assert virtual.start(desk.agent(call("charge", amount=5_000), DONE, hooks=[guard])).result().finished
    assert desk.model.result(0).failed and told in desk.model.result(0).text


def test_a_lazy_result_fails_as_its_tool_would(virtual, desk):
    def send(_address):
        raise OutcomeUnknown("No answer.")

    @tool
    def send_all():
        return map(send, ["a", "b"])

    assert virtual.start(desk.agent(call(send_all), DONE, tools=[send_all])).pending()[0].kind == "unknown"


def test_a_start_refuses_facts_that_hold_themselves():
    facts = {}
    facts["self"] = facts
    with pytest.raises(Refused, match="nests"):
        Start("Go.", facts=facts)


def test_a_start_keeps_what_it_was_given_then():
    facts, limits = {"orders": ["A"]}, {"usd": 1}
    start = Start("Go.", facts=facts, limits=limits, grants=({"tool": name} for name in ["pay"]))
    facts["orders"].append("B")
    limits["usd"] = 100
    assert (start.facts, start.limits, start.grants) == ({"orders": ["A"]}, {"usd": 1}, [{"tool": "pay"}])
    assert Start("Go.", facts={"orders": map(str, [1])}).facts == {"orders": ["1"]}


@pytest.mark.parametrize(
    ("classification", "retry"), [("evidence", False), ("evidence", True), ("scratch", False), ("sensitive", False)]
)
def test_a_call_that_fails_after_a_persons_retry_is_still_unknown(virtual, desk, classification, retry):
    failures = [OutcomeUnknown("No answer.")] * 3

    @tool(effect="idempotent", classification=classification)
    def create() -> str:
        raise failures.pop() if failures else ToolError("That name is taken.", retry=retry)

    session = virtual.start(desk.agent(call(create), DONE, tools=[create]))
    [first] = session.pending()
    session.resolve("retry", first)
    [again] = session.until(lambda status: status.pending and status.pending[0].id != first.id).pending
    assert again.kind == "unknown" and desk.model.served == {0: 1}
    assert ("That name is taken." in again.reason) == (classification == "evidence")
    assert ("No answer." in first.reason) == (classification == "evidence")


def test_a_grant_covers_its_very_arguments_whatever_defaults_they_get(virtual, desk):
    class Payment(BaseModel):
        amount: int
        id: UUID = Field(default_factory=uuid4)

    @tool
    def send(payment: Payment) -> str:
        return "Sent."

    calls = [call(send, payment={"amount": amount}) for amount in (5, 6)]
    grants = [{"tool": "send", "arguments": {"payment": {"amount": 5}}}]
    virtual.start(desk.agent(*calls, DONE, tools=[send]), grants=grants).result()
    assert [desk.model.result(step).failed for step in (0, 1)] == [False, True]
