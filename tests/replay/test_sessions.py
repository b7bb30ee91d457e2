"""Rules, messages, windows, families and budgets in a replay."""

import shlex
from dataclasses import replace

import pytest
from pydantic import BaseModel

from sojourn import Agent, Approval, Blocked, Goal, Limits, Price, Quota, Report, Verdict, Window, Workspace, tool
from sojourn.core.errors import Refused
from sojourn.core.window import messages
from sojourn.journal.threads import message_id
from sojourn.testing import Fault, bash, call, say, together
from tests.replay.support import finished, found
from tests.rules.test_compaction import png
from tests.sessions.support import start_raw
from tests.upgrades.scenarios.props import DELEGATE, DONE, REFUND, REPORT, pages

CHARGE = call("charge", amount=5)


class Quote(BaseModel):
    total: int


@pytest.mark.parametrize("recorded", [True, False])
def test_an_agents_own_client_is_built_only_to_be_called(stage, desk, replay, recorded):
    scripted, built = desk.agent(CHARGE, DONE), []

    def client():
        built.append(desk.model.client())
        return built[-1]

    session = finished(stage, agent := replace(scripted, model=scripted.model_name, client=client))
    assert replay(session, agent, recorded=recorded).outcome == "same" and len(built) == 2 - recorded


@pytest.mark.parametrize("recorded", [True, False])
def test_a_replay_needs_no_credentials_of_an_agent_that_it_cannot_reach(stage, desk, replay, monkeypatch, recorded):
    def unavailable():
        raise KeyError("PASSWORD")

    session = finished(stage, agent := desk.agent(DONE))
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    monkeypatch.setenv("ANTHROPIC_PROFILE", "missing")
    other = Agent("other", "claude-sonnet-5-5", "", tools=desk.tools, client=unavailable, lifespan=unavailable)
    assert replay(session, agent, other, recorded=recorded).outcome == "same"


def test_a_recorded_replay_shows_what_each_kind_of_rule_changes(stage, desk, replay):
    @tool(approval=Approval(reason="All of them."))
    def charge(amount: int) -> None: ...

    gated = charge

    @tool
    def charge(amount: int, currency: str) -> None: ...

    def blocking(kind):
        def hook(event):
            if event.kind == kind and getattr(event, "tool", "charge") in ("charge", None):
                raise Blocked("Not that.")

        return {"hooks": [hook]}

    session = finished(stage, agent := desk.agent(*pages(1), CHARGE, DONE))
    page = desk.tools[0]
    changes = [
        ({"tools": [page, gated]}, 2, "now needs a decision on the call to charge (All of them.)"),
        ({"tools": [page, charge]}, 2, "currency"),
        ({"tools": [page]}, 2, "no tool called charge"),
        (blocking("before_tool"), 2, "Not that."),
        (blocking("start"), 1, "closes as refused"),
        (blocking("reply"), 3, "Not that."),
        ({"output": Quote}, 3, "is now sent back"),
        ({"review": Approval()}, 3, "now needs a decision on a review"),
        ({"limits": Limits(steps=2)}, 2, "closes as steps"),
        ({"goal": Goal("Green.", check=lambda *_: Verdict(False, "Still red."))}, 3, "Still red."),
    ]
    for change, step, words in changes:
        replayed = replay(session, replace(agent, **change), recorded=True)
        assert found(replayed) == ("diverged", step) and words in replayed.detail, replayed
    assert len(desk.model.prompts) == 3 and replayed.after.usd == 0


def test_guards_run_but_no_hook_is_notified_and_no_quota_is_touched(stage, desk, replay):
    session, heard = finished(stage, desk.agent(CHARGE, DONE)), []
    agent = desk.agent(
        CHARGE, DONE, hooks=[lambda event: heard.append(event.kind)], quotas=[Quota(usd=1e-6, per="day")]
    )
    assert replay(session, agent).outcome == "same" and set(heard) == {"start", "before_tool", "reply"}


@pytest.mark.parametrize("recorded", [True, False])
def test_a_session_that_a_quota_ended_does_not_count_against_the_same_code(stage, desk, replay, recorded):
    agent = desk.agent(CHARGE, DONE, quotas=[Quota(usd=1e-6, per="day")])
    session = stage.start(agent)
    assert session.result().stop_reason == "budget"
    replayed = replay(session, agent, recorded=recorded)
    assert (replayed.outcome, replayed.after.usd) == ("unknown", 0) and "A quota" in replayed.detail


def test_each_message_comes_where_it_came_however_long_the_turns_are(stage, desk, replay):
    session = stage.start(desk.agent(*pages(1), call("ship"), DONE, CHARGE, DONE), keep_open=True)
    assert desk.begun.wait(30)
    session.send("During the call.")
    desk.release.set()
    session.idle()
    session.send("After the turn.")
    session.idle(turns=2)
    stage.run(stage.sessions.stop(session.id))
    session.result()

    def first_told(*script):
        assert replay(session, desk.agent(*script)).outcome == "same"
        texts = [prompt.text for prompt in desk.model.prompts]
        return [
            next(step for step, text in enumerate(texts, 1) if words in text) for words in ("During", "After the t")
        ]

    assert first_told(*pages(1), call("ship"), DONE, CHARGE, DONE) == [3, 4]
    assert first_told(*pages(1), call("ship"), call("write_notes", text="Slow."), DONE, CHARGE, DONE) == [3, 5]
    assert first_told(call("ship"), DONE, CHARGE, DONE) == [3, 5]


def test_a_stop_finds_a_longer_or_a_shorter_turn_where_it_found_the_source(stage, desk, replay):
    session = stage.start(desk.agent(*pages(2), CHARGE, REFUND))
    session.pending()
    stage.run(stage.sessions.stop(session.id))
    session.result()
    for before in ([], [call("write_notes", text=f"Note {number}.") for number in range(5)]):
        replayed = replay(session, desk.agent(*before, CHARGE, REFUND, DONE))
        assert (replayed.outcome, replayed.after.stop_reason) == ("same", "stopped"), replayed


def test_a_replay_compacts_and_is_judged_by_todays_settings(stage, desk, replay):
    script = *pages(6, 4_000), DONE
    session = finished(stage, desk.agent(*script, goal=Goal("Read.")))
    agent = desk.agent(*script, goal=Goal("Read."), window=Window(compact_at=6_000))
    replayed = replay(session, agent)
    assert (replayed.outcome, replayed.after.usd) == ("same", pytest.approx(desk.model.usd))
    assert "<summary>" in desk.model.prompts[-2].text
    assert replay(session, agent, recorded=True).outcome == "same"
    unmet = desk.agent(*script, goal=Goal("Read.", rounds=1), model={"verdicts": ["No."]})
    assert "It closes as goal_unmet, and the source closed as goal_met" in replay(session, unmet).detail


def test_a_goals_command_has_the_verdict_that_it_had_on_those_files(stage, desk, replay):
    def coder(*script):
        return desk.agent(*script, workspace=Workspace(), goal=Goal("Made.", command="test -e made", rounds=2))

    session = finished(stage, coder(DONE, bash("touch made"), DONE))
    assert replay(session, coder(DONE, bash("touch made"), DONE)).outcome == "same"
    assert replay(session, coder(bash("touch made"), DONE)).outcome == "same"
    assert replay(session, coder(DONE)).after.stop_reason == "goal_unmet"


def test_runs_of_a_goals_command_on_the_same_files_keep_their_order(stage, desk, replay, tmp_path):
    def waiter(**goal):
        return desk.agent(DONE, workspace=Workspace(sandbox="none"), goal=Goal("Up.", **goal))

    mark = shlex.quote(str(tmp_path / "up"))
    fails_once = f"test -e {mark} || ! touch {mark}"
    session, judged = finished(stage, waiter(command=fails_once)), finished(stage, waiter())
    replayed, never_run = replay([session, judged], waiter(command=fails_once), recorded=True)
    assert (replayed.outcome, replayed.after.steps) == ("same", 2)
    assert never_run.outcome == "unknown" and "a run of the goal's command" in never_run.detail


def test_a_goals_check_runs_before_the_recorded_verdict_and_is_never_taken_for_one(stage, desk, replay):
    def checking(met):
        return desk.agent(DONE, goal=Goal("Done.", check=lambda *_: Verdict(met, "Still red.")))

    judged, checked = finished(stage, checking(True), goal="Its own."), finished(stage, checking(True))
    assert replay(judged, checking(True), recorded=True).outcome == "same"
    assert "Still red." in replay(judged, checking(False), recorded=True).detail
    assert "a model's verdict" in replay(checked, desk.agent(DONE, goal=Goal("Done.")), recorded=True).detail


def test_a_subagent_is_replayed_from_its_own_journal(stage, desk, replay):
    def team(*analysis, task=DELEGATE):
        return desk.agent(task, DONE, subagents=[desk.agent(*analysis, name="analyst")])

    session = finished(stage, team(CHARGE, REPORT))
    reworded = call("delegate", agent="analyst", task="Look the rate up.")
    report = say(Report(findings="Four, I think.", sources=[], obstacles_encountered=[]))
    replayed = replay(session, team(CHARGE, report, task=reworded))
    assert (replayed.outcome, replayed.after.usd) == ("same", pytest.approx(sum(m.usd for m in desk.models[-2:])))
    assert "Four, I think." in desk.prompt and "Look the rate up." in desk.models[-2].prompts[0].text
    replayed = replay(session, team(call("charge", amount=6)))
    assert found(replayed) == ("diverged", 1) and replayed.detail.startswith(f"In {session.id}.analyst-")


def test_reworded_delegations_are_paired_with_the_likest(stage, desk, replay):
    def team(*tasks):
        analyst = desk.agent(lambda prompt: call("charge", amount=1 + ("Oslo" in prompt.text)), REPORT, name="analyst")
        delegations = (call("delegate", agent="analyst", task=task) for task in tasks)
        return desk.agent(together(*delegations), DONE, subagents=[analyst])

    session = finished(stage, team("Bill Rome now", "Bill Oslo now"))
    assert replay(session, team("Please bill Oslo now", "Bill Rome now")).outcome == "same"


def test_of_calls_side_by_side_the_first_is_reported_however_long_it_takes(stage, desk, replay):
    def team(charge):
        slow, quick = desk.agent(*pages(10), charge, REPORT, name="slow"), desk.agent(charge, REPORT, name="quick")
        delegations = (call("delegate", agent=name, task="Bill.") for name in ("slow", "quick"))
        return desk.agent(together(*delegations), DONE, subagents=[slow, quick])

    session = finished(stage, team(CHARGE))
    replayed = replay(session, team(call("charge", amount=6)))
    assert replayed.outcome == "diverged" and replayed.detail.startswith(f"In {session.id}.slow-")


def test_a_successor_is_part_of_its_predecessors_replay(stage, desk, replay):
    def team(*script):
        return desk.agent(call("handoff", agent="senior", task="Yours."), handoffs=[desk.agent(*script, name="senior")])

    session = finished(stage, team(CHARGE, DONE))
    stage.session(session.result().successor).result()
    assert replay(session, team(CHARGE, DONE)).outcome == "same"
    assert "does not call charge" in replay(session, team(DONE)).detail
    kept = replay(session, desk.agent(DONE))
    assert (kept.outcome, kept.before.usd) == ("diverged", pytest.approx(sum(m.usd for m in desk.models[:2])))


def test_a_fork_is_replayed_with_todays_prompt_and_limits(stage, desk, replay):
    script = *pages(1), CHARGE, DONE
    fork = stage.session(stage.run(stage.sessions.fork(finished(stage, desk.agent(*script)).id, at=1)))
    fork.result()
    assert replay(fork, replace(desk.agent(*script), instructions="New words.")).outcome == "same"
    assert "New words." in str(desk.model.prompts[-1].body["system"]) and "<p0>" in desk.prompt
    assert "closes as steps" in replay(fork, desk.agent(*script, limits=Limits(steps=1)), recorded=True).detail


def test_a_session_that_began_on_a_duplicate_event_calls_no_model(stage, desk, replay):
    stage.serve(desk.agent(DONE))
    start = {"agent": "desk", "message": "Go.", "event": message_id("desk", "1")}
    assert [(session := start_raw(stage, start)).result().steps for _ in range(2)] == [1, 0]
    assert replay(session, desk.agent(DONE)).outcome == "same" and not desk.model.prompts


def test_sessions_side_by_side_never_pass_one_budget(stage, desk, replay):
    def dear():
        script = (reply.but(output_tokens=1_000) for reply in (*pages(1), DONE))
        return desk.agent(*script, price=Price(input=0, output=100), max_tokens=1_000)

    agent = dear()
    sessions = [finished(stage, agent) for _ in range(3)]
    assert [each.outcome for each in replay(sessions, dear(), usd=0.65)] == ["same"] * 3
    short = replay(sessions, dear(), usd=0.45)
    assert sum(each.after.usd for each in short) == pytest.approx(0.4) and len(desk.model.prompts) == 4
    assert all("--usd" in each.detail for each in short if each.outcome != "same")
    with pytest.raises(Refused, match="has no price, so --usd"):
        replay(sessions, Agent("desk", "claude-unheard-of", "Go.", limits=Limits(usd=None)), usd=1)


def test_what_cannot_be_replayed_says_why(stage, desk, replay):
    session = finished(stage, desk.agent(DONE))
    unreachable = replay(session, desk.agent(DONE.but(faults=[Fault(401)])))
    assert unreachable.outcome == "unknown" and "could not be called" in unreachable.detail
    assert replay(session, desk.agent(DONE, name="other")).detail == "The app has no agent 'desk'."
    with pytest.raises(Refused, match="--recorded"):
        replay(session, desk.agent(DONE, extra_body={"mcp_servers": [{"type": "url", "name": "erp"}]}))
    stage.run(stage.sessions.erase(session.id, by="ops"))
    erased = replay(session, desk.agent(DONE))
    assert (erased.outcome, erased.before.stop_reason) == ("unknown", "done") and "was erased" in erased.detail


def test_files_that_were_cited_twice_over_are_read_and_replayed(stage, desk, replay):
    reading = call("read_result", call_id="evidence-1")
    last = desk.agent(reading, DONE, name="last")
    middle = desk.agent(
        call("handoff", agent="last", task="See.", evidence=["evidence-1"]), name="mid", handoffs=[last]
    )
    agent = desk.agent(call("handoff", agent="mid", task="See.", evidence=["task"]), handoffs=[middle])
    session = finished(stage, agent, files=[png()])
    (successor := stage.session(stage.session(session.result().successor).result().successor)).result()
    assert len(messages.files_in(last.model.prompts[-1].body["messages"])) == 1
    assert [replay(each, agent, recorded=True).outcome for each in (session, successor)] == ["same"] * 2
