"""A source that is unfinished is compared as far as it has gone."""

from dataclasses import replace

import pytest

from sojourn import Goal, Limits
from sojourn.core.operations import Rewind, SetLimits
from sojourn.testing import call
from tests.replay.support import found
from tests.upgrades.scenarios.props import DONE, REFUND, at_rest

CHARGE = call("charge", amount=5)


def notes(count):
    return [call("write_notes", text=f"Note {number}.") for number in range(count)]


@pytest.fixture
def chat(stage, desk):
    """Idle after two turns."""
    session = stage.start(desk.agent(DONE, CHARGE, DONE), keep_open=True)
    session.idle()
    session.send("Charge it.")
    session.idle(turns=2)
    return at_rest(stage, session)


def test_a_longer_turn_is_followed_to_its_end(desk, replay, chat):
    assert replay(chat, desk.agent(DONE, *notes(3), CHARGE, DONE)).outcome == "same"
    assert found(replay(chat, desk.agent(DONE, CHARGE, *notes(1), call("charge", amount=6)))) == ("diverged", 4)


def test_what_it_lacks_before_its_last_step_is_not_taken_for_its_end(desk, replay, chat):
    assert found(replay(chat, desk.agent(DONE, goal=Goal("New.")), recorded=True)) == ("unknown", 1)


def test_a_replay_that_pays_is_never_without_limits(desk, replay, chat):
    replayed = replay(chat, desk.agent(*notes(30), limits=Limits(steps=5)))
    assert (replayed.after.stop_reason, len(desk.model.prompts)) == ("steps", chat.status().steps + 5)


def test_a_turn_that_is_under_way_is_followed_as_far_as_its_side_effects(stage, desk, replay):
    session = stage.start(agent := desk.agent(CHARGE, REFUND))
    session.pending()
    at_rest(stage, session)
    assert replay(session, agent, recorded=True).outcome == "same"
    assert replay(session, desk.agent(*notes(3), CHARGE, REFUND)).outcome == "same"
    assert found(replay(session, desk.agent(DONE))) == ("diverged", 1)
    without_refund = replay(session, replace(agent, tools=desk.tools[:2]), recorded=True)
    assert found(without_refund) == ("diverged", 2) and "no tool called refund" in without_refund.detail


@pytest.mark.parametrize(("kind", "fields"), [(SetLimits, {"limits": {"usd": 3}}), (Rewind, {"checkpoint": 1})])
def test_an_operation_on_an_idle_source_does_not_close_its_replay(stage, desk, replay, chat, kind, fields):
    stage.run(stage.sessions.operate(chat.id, kind, **fields))
    at_rest(stage, chat)
    assert replay(chat, desk.agent(DONE, CHARGE, DONE), recorded=True).outcome == "same"
