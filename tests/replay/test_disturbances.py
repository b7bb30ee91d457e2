"""What `sojourn check` says of an open session."""

from dataclasses import replace

from sojourn import Approval, Limits, tool
from sojourn.agent.app import App
from sojourn.replay.disturbances import disturbances
from sojourn.testing import call, together
from tests.upgrades.scenarios.props import DELEGATE, DONE, QUESTION, at_rest, child_request


def kinds(stage, session, *agents):
    return [each.kind for each in stage.run(disturbances(App(agents), stage.sessions.store, [session.status()]))]


def test_tools_that_are_gone_or_changed(stage, desk):
    @tool(approval=Approval())
    def pay(amount: int) -> None: ...

    @tool
    def notify() -> None: ...

    @tool
    def unused() -> None: ...

    old = pay

    @tool(approval=Approval())
    def pay(amount: int, currency: str = "USD") -> None: ...

    agent = desk.agent(together(call(old, amount=5), call(notify)), tools=[old, notify, unused])
    free, granted = stage.start(agent), stage.start(agent, grants=[{"tool": t} for t in ("pay", "notify", "unused")])
    for session in (free, granted):
        session.pending()
        at_rest(stage, session)

    def found(*tools):
        return [kinds(stage, session, desk.agent(DONE, tools=tools)) for session in (free, granted)]

    assert found(old, notify, unused) == [[], []]
    assert found(pay, notify, unused) == [["approval"], ["approval"]]
    assert found(notify, unused) == [["approval"], ["grant", "approval"]]
    assert found(old, unused) == [["call"], ["grant", "call"]]
    assert found(old, notify) == [[], ["grant"]]


def test_a_target_that_is_gone_and_a_model_with_no_price(stage, desk):
    analyst, other = (desk.agent(DONE, name=name) for name in ("analyst", "other"))
    script = together(call("refund", order_id="A", amount=500), DELEGATE)
    session = stage.start(agent := desk.agent(script, subagents=[analyst, other]))
    session.pending()
    at_rest(stage, session)
    assert kinds(stage, session, replace(agent, subagents=[analyst])) == []
    assert kinds(stage, session, replace(agent, subagents=[other])) == ["call"]
    assert kinds(stage, session, replace(agent, model="claude-sonnet-9", limits=Limits(usd=None))) == ["agent"]


def test_other_changes_that_void_an_approval_or_refuse_a_call(stage, desk):
    def team(*, parameter=True, approvers=("finance",), effect="once", notify_effect="once"):
        def pay() -> None: ...

        def notify(to: str) -> None: ...

        if not parameter:

            def notify(address: str) -> None: ...

        tools = tool(approval=Approval(approvers=approvers), effect=effect)(pay), tool(effect=notify_effect)(notify)
        return desk.agent(together(call("pay"), call("notify", to="ann")), tools=tools)

    expired = {"tool": "charge", "expires_at": "2001-01-01T00:00:00Z"}
    session = stage.start(team(), grants=[{"tool": "pay"}, {"tool": "notify", "arguments": {"to": "ann"}}, expired])
    session.pending()
    at_rest(stage, session)
    assert kinds(stage, session, team(approvers=["finance", "treasury"])) == []
    assert kinds(stage, session, replace(team(), tools=team().tools[-2:])) == []
    assert kinds(stage, session, team(approvers=["treasury"])) == ["approval"]
    assert kinds(stage, session, team(effect="idempotent")) == ["approval"]
    assert kinds(stage, session, team(notify_effect="idempotent")) == ["call"]
    assert kinds(stage, session, team(parameter=False)) == ["grant", "call"]


def test_an_agent_that_is_gone_disturbs_its_subagents_too(stage, desk):
    analyst = desk.agent(QUESTION, name="analyst")
    parent = stage.start(agent := desk.agent(DELEGATE, subagents=[analyst]))
    child = stage.session(child_request(stage).session)
    assert kinds(stage, parent, agent) == kinds(stage, child, agent) == []
    assert kinds(stage, parent, analyst) == kinds(stage, child, analyst) == ["agent"]
    assert kinds(stage, parent, desk.agent(DONE)) == []  # Its call has been made, and the subagent is listed itself.
