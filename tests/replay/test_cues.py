"""What came from outside comes to the replay at the same point, so that an unchanged app is the same."""

import asyncio
import threading

import pytest

from sojourn import Approval, File, Goal, Limits, Workspace
from sojourn.activities import binding
from sojourn.testing import bash, call, say, together
from tests.sessions.support import eventually, recorded
from tests.upgrades.scenarios.props import DONE, REFUND, pages


def test_a_file_that_came_during_a_turns_last_reply(stage, desk, replay):
    begun, gate = threading.Event(), threading.Event()

    def held(prompt):
        begun.set()
        return DONE.but(gate=gate)

    session = stage.start(agent := desk.agent(held, bash("ls inputs"), DONE, workspace=Workspace()))
    assert begun.wait(stage.patience)
    session.send("Also this.", files=[File(b"x", "text/plain", name="n.txt")])
    gate.set()
    assert session.result().steps == 3 and replay(session, agent, recorded=True).outcome == "same"


def test_a_rewind_that_came_after_a_goal_check(stage, desk, replay):
    agent = desk.agent(bash("true"), DONE, DONE, workspace=Workspace(), goal=Goal("Pass.", command="false", rounds=2))
    session = stage.start(agent, limits={"steps": 2, "on_limit": "ask"})
    session.pending()
    stage.run(stage.sessions.rewind(session.id, 1))
    stage.run(stage.sessions.set_limits(session.id, {"steps": 20}, by="test"))
    assert session.result().stop_reason == "goal_unmet" and replay(session, agent, recorded=True).outcome == "same"


@pytest.mark.parametrize("terminated", [False, True])
def test_a_subagent_that_stops_early_reports_its_side_effects_again(stage, desk, replay, terminated):
    def lead_on(prompt):
        return say("It has been charged.") if "- charge" in prompt.text else call("charge", amount=5)

    child = desk.agent(call("charge", amount=5), REFUND, name="analyst", limits=Limits(steps=1 + terminated))
    delegate = call("delegate", agent="analyst", task="Charge.")
    session = stage.start(agent := desk.agent(delegate, lead_on, say("Twice."), subagents=[child]))
    if terminated:
        request = eventually(stage, lambda: anext(stage.sessions.inbox(), None))
        recorded(stage, stage.session(request.session), "request")
        stage.run(stage.sessions.handle(request.session).terminate())
    assert session.result().reply == "It has been charged."
    assert replay(session, agent, recorded=False).outcome == "same"


def test_a_message_at_rest_that_runs_into_a_limit_still_waits_for_the_turns_end(stage, desk, replay):
    replies, limits = (say("One."), say("Two.")), Limits(tokens=15_000, on_limit="ask")
    session = stage.start(desk.agent(together(*pages(3)), *replies, limits=limits), keep_open=True)
    session.idle()
    session.send("More." + " word" * 3_000)
    session.pending()
    stage.run(stage.sessions.set_limits(session.id, {"tokens": 1_000_000}))
    session.idle(turns=2)
    stage.run(stage.sessions.stop(session.id))
    session.result()
    replay(session, desk.agent(*pages(3), *replies, limits=limits), recorded=False)
    assert ["More." in prompt.text for prompt in desk.model.prompts] == [False] * 4 + [True]


def test_a_rewind_after_both_a_goal_check_and_a_drift_check(stage, desk, replay):
    goal, verdicts = Goal("Read.", drift_every=1, rounds=5), ["Drift.", "Unmet.", "Drift.", True]
    agent = desk.agent(*pages(1), say("One."), say("Two."), goal=goal, model={"verdicts": verdicts})
    (session := stage.start(agent)).pending()
    stage.run(stage.sessions.rewind(session.id, 0))
    session.result()
    assert replay(session, agent, recorded=True).outcome == "same"


def test_a_rewind_that_stopped_a_subagent(stage, desk, replay):
    def lead_on(prompt):
        return say("Another way.") if "was rewound" in prompt.text else call("delegate", agent="child", task="Refund.")

    child = desk.agent(REFUND, name="child")
    session = stage.start(agent := desk.agent(lead_on, subagents=[child]))
    eventually(stage, lambda: anext(stage.sessions.inbox(), None))
    stage.run(stage.sessions.rewind(session.id, 0))
    assert session.result().reply == "Another way." and replay(session, agent, recorded=True).outcome == "same"


def test_a_compaction_that_the_source_closed_without_is_not_bought(stage, desk, replay):
    session = stage.start(agent := desk.agent(DONE, review=Approval()))
    session.pending()
    stage.run(stage.sessions.compact(session.id))
    session.approve()
    assert session.result().finished and replay(session, agent, recorded=False).outcome == "same"
    assert "summary" not in desk.model.served


@pytest.mark.parametrize("recorded", [True, False])
def test_a_compaction_that_the_source_could_not_pay_for_ends_the_replay_too(stage, desk, replay, recorded):
    session = stage.start(agent := desk.agent(DONE), keep_open=True)
    stage.run(stage.sessions.set_limits(session.id, {"tokens": session.idle().spent.tokens + 100}))
    stage.run(stage.sessions.compact(session.id))
    assert session.result().stop_reason == "budget" and replay(session, agent, recorded=recorded).outcome == "same"


def test_a_rewind_that_overtook_a_goal_check(stage, desk, replay, monkeypatch):
    async def is_overtaken(task, age):
        if getattr(task, "purpose", None) == "goal" and not desk.begun.is_set():
            desk.begun.set()
            return await asyncio.to_thread(desk.release.wait, stage.patience)
        return False

    monkeypatch.setattr(binding, "is_overtaken", is_overtaken)
    goal = Goal("Be right.", check=lambda _, reply: reply == "Right.")
    agent = desk.agent(lambda prompt: say("Right." if "rewound" in prompt.text else "Wrong."), goal=goal)
    session = stage.start(agent)
    assert desk.begun.wait(stage.patience)
    stage.run(stage.sessions.rewind(session.id, 0))
    desk.release.set()
    assert session.result().reply == "Right." and replay(session, agent, recorded=True).outcome == "same"


def test_an_edit_that_had_a_secret_is_refused_again(stage, desk, replay, monkeypatch):
    monkeypatch.setenv("DESK_TOKEN", "canary-0123456789")
    session = stage.start(agent := desk.agent(REFUND, DONE, secrets=["DESK_TOKEN"]))
    session.approve(by="finance", arguments={"order_id": "canary-0123456789", "amount": 500})
    assert session.result().finished and replay(session, agent, recorded=True).outcome == "same"


def test_a_rewind_in_answer_to_a_question_about_drift(stage, desk, replay):
    options = {"goal": Goal("Read.", drift_every=1), "model": {"verdicts": ["No.", "No.", True]}}
    session = stage.start(agent := desk.agent(*pages(3), DONE, **options))
    session.pending()
    stage.run(stage.sessions.rewind(session.id, 0))
    assert session.result().finished and replay(session, agent, recorded=True).outcome == "same"


def test_a_stop_while_it_asks_for_enough_to_pay_the_judge(stage, desk, replay):
    limits = Limits(tokens=12_000, on_limit="ask")
    session = stage.start(agent := desk.agent(say("word " * 2_400), goal=Goal("Write."), limits=limits))
    session.pending()
    stage.run(stage.sessions.stop(session.id))
    assert session.result().steps == 1 and replay(session, agent, recorded=True).outcome == "same"


def test_a_rewind_and_a_compaction_that_came_during_the_final_reply(stage, desk, replay):
    begun, gate = threading.Event(), threading.Event()

    def held(prompt):
        begun.set()
        return DONE.but(gate=gate)

    session = stage.start(agent := desk.agent(*pages(1), held))
    assert begun.wait(stage.patience)
    stage.run(stage.sessions.rewind(session.id, 1))
    stage.run(stage.sessions.compact(session.id))
    gate.set()
    assert session.result().compactions == 1 and replay(session, agent, recorded=True).outcome == "same"
