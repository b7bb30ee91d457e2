"""Grants, hooks, secrets and data classes are enforced by the runtime."""

import json

import pytest

from sojourn import Blocked, Refused, Window, tool
from sojourn.testing import ScriptedModel, call, say, together
from tests.sessions.support import events


def test_only_granted_calls_run(virtual, desk):
    calls = [call("refund", order_id=order, amount=amount) for order, amount in (("A", "5.00"), ("A", 6), ("B", 5))]
    grants = [{"tool": "refund", "arguments": {"order_id": "A", "amount": 5}}, {"tool": "page", "expires": 0.001}]
    others = call("charge", amount=1), call("page", number=1), call("write_notes", text="Built in.")
    reply = together(*calls, *others, seconds=1)
    virtual.start(desk.agent(reply, say("Done.")), grants=grants).result()
    assert desk.ledger == [("A", 5)]
    assert [desk.model.result(0, index).failed for index in range(6)] == [False, True, True, True, True, False]
    assert "has expired" in desk.model.result(0, 4).text


def test_no_grants_at_all_is_not_the_same_as_leaving_them_out(virtual, desk):
    virtual.start(desk.agent(call("charge", amount=1), say("Done.")), grants=[]).result()
    assert desk.ledger == []


def test_grants_are_checked_again_after_an_approval(virtual, desk):
    session = virtual.start(desk.agent(call("refund", order_id="A", amount=500), say("Done.")))
    [request] = session.pending()
    session.update("authorize", grants=[{"tool": "page"}], by="ops")
    session.approve(request, by="finance")
    session.result()
    assert desk.ledger == [] and "Your grants have been replaced" in desk.prompt


def test_a_new_purpose_voids_open_requests_and_unspent_approvals(virtual, desk):
    refunds = together(*(call("refund", order_id=name, amount=500) for name in "AB"))
    session = virtual.start(desk.agent(refunds, say("Done.")), purpose="returns")
    a, b = session.pending(2)
    session.approve(b, by="finance")
    session.update("authorize", grants=[{"tool": "refund"}], purpose="billing")
    with pytest.raises(Refused):
        session.approve(a, by="finance")
    [again] = session.until(lambda status: status.pending and status.pending[0].id not in (a.id, b.id)).pending
    assert (again.arguments["order_id"], again.purpose, desk.ledger) == ("B", "billing", [])


def blocking(kind, error):
    def hook(event):
        if event.kind == kind and "forbidden" in json.dumps([event.text, event.arguments], default=str):
            raise error

    return hook


@pytest.mark.parametrize("error", [Blocked("Not here."), KeyError("Not here.")])
class TestGuardrailsFailClosed:
    def test_start(self, virtual, desk, error):
        result = virtual.start(desk.agent(say("Never."), hooks=[blocking("start", error)]), "forbidden").result()
        assert result.stop_reason == "refused" and "Not here." in result.detail and not desk.model.served

    def test_message(self, virtual, desk, error):
        session = virtual.start(desk.agent(say("Hello."), hooks=[blocking("message", error)]), keep_open=True)
        session.idle()
        session.send("forbidden")
        assert "Not here." in events(session, "ignored")[0].reason
        session.send("allowed")
        assert session.idle(turns=2).steps == 2 and "forbidden" not in desk.prompt

    def test_before_tool(self, virtual, desk, error):
        refunds = together(*(call("refund", order_id="forbidden", amount=amount) for amount in (5, 500)))
        session = virtual.start(desk.agent(refunds, say("Done."), hooks=[blocking("before_tool", error)]))
        session.result()
        assert desk.ledger == [] and "Not here." in desk.model.result(0).text and not events(session, "request")

    def test_reply(self, virtual, desk, error):
        hooks = [blocking("reply", error)]
        assert virtual.start(desk.agent(say("forbidden"), say("Fine."), hooks=hooks)).result().reply == "Fine."
        result = virtual.start(desk.agent(say("forbidden"), hooks=hooks)).result()
        assert (result.stop_reason, result.reply) == ("refused", None)

    def test_handoff(self, virtual, desk, error):
        other = desk.agent(say("Never."), name="other")
        script = call("handoff", agent="other", task="forbidden"), say("Stayed.")
        agent = desk.agent(*script, handoffs=[other], hooks=[blocking("handoff", error)])
        assert virtual.start(agent).result().finished


def classified(classification):
    @tool(effect="read", classification=classification)
    def record(size: int = 1) -> str:
        return "canary " * size

    return record


def test_a_sensitive_result_is_kept_out_of_summaries(virtual, desk):
    script = call("record"), *(call("page", number=n, size=4_000) for n in range(6)), say("Done.")
    virtual.start(desk.agent(*script, tools=[classified("sensitive")], window=Window(compact_at=6_000))).result()
    [summary] = [prompt for prompt in desk.model.prompts if prompt.kind == "summary"]
    assert "canary" not in summary.text and "</p0>" in summary.text


def test_a_result_that_is_shown_again_says_when_it_goes_stale(virtual, desk):
    @tool(effect="read", fresh_for="1h")
    def price() -> str:
        return "It costs 42."

    analyst = desk.agent(say({"findings": "", "sources": [], "obstacles_encountered": []}), name="analyst")
    again = together(call("read_result", call_id=ScriptedModel.call_id(0)), call("recall", query="costs"))
    cited = [ScriptedModel.call_id(0), ScriptedModel.call_id(1, 0), ScriptedModel.call_id(1, 1)]
    script = call("price"), again, call("delegate", agent="analyst", task="Check.", evidence=cited), say("Done.")
    session = virtual.start(desk.agent(*script, tools=[price], subagents=[analyst]))
    assert session.result().finished
    shown = f"[Stale after {events(session, 'call')[0].stale_at:%Y-%m-%d %H:%M:%S} UTC.]\nIt costs 42."
    assert shown == desk.model.result(1, 0).text and shown in desk.model.result(1, 1).text
    assert analyst.model.prompts[0].text.count(shown) == 3


def test_stale_evidence_is_flagged_once_and_in_the_summary_that_rests_on_it(virtual, desk):
    @tool(effect="read", fresh_for=0.001)
    def price() -> str:
        return "42"

    @tool(effect="read", fresh_for="1h")
    def stock() -> str:
        return "7"

    pages = (call("page", number=n, size=4_000) for n in range(6))
    script = together(call("price"), call("stock")), call("wait", seconds=0.01), *pages, say("Done.")
    virtual.start(desk.agent(*script, tools=[price, stock], window=Window(compact_at=6_000))).result()
    flag = f"drew from them: price ({ScriptedModel.call_id(0)}). "
    assert desk.model.served["summary"] == 1
    assert [prompt.text.count(flag) for prompt in desk.model.prompts[2:]] == [1] * (len(desk.model.prompts) - 2)
