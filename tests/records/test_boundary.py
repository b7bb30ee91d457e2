"""What a session may remember and do, as of its journal."""

import json

import pytest

from sojourn import Memory, NotFound, tool
from sojourn.testing import call, say, together
from tests.records.support import diagnosis, draft, lead_of_two
from tests.sessions.support import eventually


@tool(effect="read", fresh_for="1ms")
def quote() -> str:
    """Fetch a price."""
    return "canary-price"


def boundary(stage, session):
    return stage.run(stage.sessions.boundary(session.id))


def states(survey):
    return [asked.state for asked in survey.classes.approvals]


def test_the_boundary_names_everything_and_shows_none_of_it(stage, desk, cli, monkeypatch):
    monkeypatch.setenv("GATEWAY_TOKEN", "canary-token")
    save = call("memory", command="create", path="/memories/a.md", file_text="canary-memory")
    agent = desk.agent(
        together(call(diagnosis), call(draft), call(quote), save),
        call("refund", order_id="A", amount=500),
        say("Done."),
        tools=[diagnosis, draft, quote],
        secrets=["GATEWAY_TOKEN"],
        memory=Memory(expires="2d"),
    )
    grants = [{"tool": "refund", "arguments": {"order_id": "A"}, "expires": "1h"}]
    grants += [{"tool": name} for name in ("diagnosis", "draft", "quote")]
    session = stage.start(
        agent, owner="acme", purpose="returns", facts={"card": "canary-card"}, grants=grants, by="ops"
    )
    [request] = session.pending()
    eventually(stage, lambda: _approvals(stage, session))
    survey = boundary(stage, session)
    classes, ends = survey.classes, {(end.kind, end.passed) for end in survey.freshness}
    assert (survey.owner, survey.purpose, classes.memory.name, classes.facts) == ("acme", "returns", "acme", ["card"])
    assert [(r.tool, r.deleted) for r in classes.scratch + classes.sensitive] == [
        ("draft", False),
        ("diagnosis", False),
    ]
    assert {result.tool for result in classes.evidence} == {"quote", "memory"} and classes.secrets == ["GATEWAY_TOKEN"]
    assert ends == {("evidence", True), ("grant", False), ("approval", False), ("memory", False)}
    as_text, as_json = cli("boundary", session.id).stdout, cli("boundary", session.id, "--json").stdout
    assert 'refund with {"order_id": "A"}, until' in as_text and "given by ops" in as_text and request.id in as_text
    assert json.loads(as_json)["audit"]["head"] in as_text and "canary" not in as_text + as_json

    session.approve(by="finance")
    result, survey = session.result(), boundary(stage, session)
    assert [result.deleted for result in survey.classes.scratch + survey.classes.sensitive] == [True, True]
    assert (states(survey), survey.classes.window, survey.classes.discarded[-1].cause) == (["spent"], None, "close")
    assert (survey.audit.entries, survey.audit.head) == (result.entries, result.audit_head)


async def _approvals(stage, session):
    return (await stage.sessions.boundary(session.id)).classes.approvals


def test_a_new_purpose_shows_at_once_and_voids_approvals_though_a_call_is_in_flight(stage, desk):
    refunds = [call("refund", order_id=name, amount=500) for name in "ABC"]
    session = stage.start(desk.agent(together(call("ship"), *refunds), say("Done.")), purpose="returns")
    approved, denied, _ = session.pending(3)
    assert desk.begun.wait(30)
    session.approve(approved, by="finance")
    session.deny(denied, by="finance")

    async def standing_at(*wanted):
        survey = await stage.sessions.boundary(session.id)
        return survey if states(survey) == list(wanted) else None

    eventually(stage, lambda: standing_at("unspent", "denied", "open"))
    stage.run(stage.sessions.authorize(session.id, [{"tool": "page"}], purpose="billing", by="lead"))
    survey = eventually(stage, lambda: standing_at("void", "denied", "void"))
    assert (survey.purpose, [(grant.tool, grant.by) for grant in survey.authority.grants]) == (
        "billing",
        [("page", "lead")],
    )


def test_summaries_and_rewinds_are_listed_as_discards_and_grants_outlive_them(stage, desk):
    session = stage.start(desk.agent(call("page", number=1, size=9_000), say("Read.")), keep_open=True)
    session.idle()
    stage.run(stage.sessions.authorize(session.id, []))
    stage.run(stage.sessions.compact(session.id))

    async def discarded(count):
        survey = await stage.sessions.boundary(session.id)
        return survey if len(survey.classes.discarded) == count else None

    eventually(stage, lambda: discarded(1))
    stage.run(stage.sessions.rewind(session.id, 1))
    survey = eventually(stage, lambda: discarded(2))
    summary, rewind = survey.classes.discarded
    assert (summary.cause, rewind.cause, survey.classes.window.first) == ("summary", "rewind", rewind.entry)
    assert survey.authority.grants == []


def test_handoff_rules_follow_the_family(stage, desk):
    session = stage.start(lead_of_two(desk))
    successor = stage.session(session.result().successor)
    successor.result()
    rules, below = boundary(stage, session).handoffs, boundary(stage, successor).handoffs
    assert (rules.subagents, rules.successors, below.ancestors, below.handoffs) == (
        ["analyst"],
        ["closer"],
        ["lead"],
        1,
    )


def test_a_long_session_stays_short_on_a_terminal(stage, desk, cli):
    session = stage.start(desk.agent(together(*[call(quote)] * 60), say("Done."), tools=[quote]))
    session.result()
    shown = cli("boundary", session.id).stdout
    assert len(shown.splitlines()) < 60 and "55 earlier (55 kept)" in shown
    assert len(boundary(stage, session).classes.evidence) == 60


def test_a_session_that_has_not_begun_has_no_boundary(stage):
    session = stage.run(stage.sessions.start("nobody", "Go."))
    with pytest.raises(NotFound, match=r"has not begun.*No worker"):
        stage.run(stage.sessions.boundary(session))
