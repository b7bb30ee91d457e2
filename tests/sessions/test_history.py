"""Nothing that a session is sent makes Temporal end it, on a server with the default limits."""

import pytest

from sojourn import Approval, Start, Unavailable, tool
from sojourn.testing import call, say, together
from tests.sessions.support import events, eventually, handle, histories, history_bytes, signal
from tests.upgrades.scenarios.props import DELEGATE, DONE, QUESTION, REPORT, at_rest, child_request

LARGE = "x" * 950_000


@tool(approval=Approval())
def file_claim(text: str) -> None: ...


@pytest.fixture
def family(stage, desk):
    """A parent, its agent, and the request that its subagent waits on."""
    agent = desk.agent(DELEGATE, DONE, subagents=[desk.agent(QUESTION, REPORT, name="analyst")])
    return stage.start(agent), agent, child_request(stage)


def until_new_run(stage, session):
    async def continued():
        run = await handle(stage, session).describe()
        return run.run_id != run.raw_info.first_run_id

    eventually(stage, continued)


def roll_over(stage, session):
    """Bad signals fill the history, and leave the model nothing to read."""
    for _ in range(5):
        signal(stage, session, "pause", {"filler": LARGE})
    until_new_run(stage, session)


def test_history_grows_by_a_constant_for_each_approval_behind_a_slow_call(stage, desk):
    def bytes_for_each(count):
        claims = (call(file_claim, text=f"{number} " + "x" * 1_500) for number in range(count))
        agent = desk.agent(together(call("ship"), *claims), say("Done."), tools=[file_claim], max_tokens=64_000)
        session = stage.start(agent, facts={"policy": "y" * 1_500})
        for request in session.pending(count):
            stage.run(handle(stage, session).execute_update("approve", {"id": request.id, "by": "test"}))
        size = len(history_bytes(stage, at_rest(stage, session)))
        stage.run(stage.sessions.stop(session.id))
        session.result()
        return size / count

    assert bytes_for_each(60) < 1.1 * bytes_for_each(10)


def test_a_burst_of_large_messages_is_kept_while_a_subagent_waits(stage, family):
    parent, agent, _ = family
    stage.stop_worker()  # So that they all land in one run, which a copy of each would take past Temporal's limit.
    for number in range(28):
        signal(stage, parent, "message", {"text": f"{number} {LARGE}", "id": str(number)})
    with pytest.raises(Unavailable, match="history is full"):
        stage.run(stage.sessions.deliver("desk", Start("More.", id=parent.id, if_running="send"), event_id="late"))
    stage.serve(agent)
    until_new_run(stage, parent)
    assert [event.id for event in events(at_rest(stage, parent), "message")] == [str(number) for number in range(28)]

    # They are written by a local activity. Had its slot been chosen in the same workflow task, a kill could undo that.
    timers, local_activities = 0, 0
    for event in (event for history in histories(stage, parent) for event in history.events):
        timers += event.HasField("timer_fired_event_attributes")
        local_activities += event.marker_recorded_event_attributes.marker_name == "core_local_activity"
        assert local_activities <= timers
    assert local_activities


def test_a_subagent_outlasts_its_parents_run_and_reports_to_the_next(stage, desk, family):
    parent, _, request = family
    child = stage.session(request.session)
    roll_over(stage, parent)
    until_new_run(stage, child)  # It has absorbed the cancel that the end of its parent's run sent it.
    stage.run(stage.sessions.pause(parent.id))
    child.until(lambda status: status.state == "paused")
    child.answer("The blue one.", request)
    stage.run(stage.sessions.resume(parent.id))
    result = parent.result()
    assert (result.stop_reason, child.result().stop_reason) == ("done", "done") and "It is 4." in desk.prompt
    assert result.spent.usd == pytest.approx(sum(model.usd for model in desk.models))


def test_a_subagent_ends_with_a_parent_that_is_terminated(stage, family):
    parent, _, request = family
    stage.run(handle(stage, parent).terminate())
    assert stage.session(request.session).result().stop_reason == "stopped"


def test_a_parent_that_has_continued_as_new_stops_its_subagent(stage, family):
    parent, _, request = family
    roll_over(stage, parent)
    stage.run(stage.sessions.stop(parent.id))
    assert parent.result().stop_reason == "stopped"
    assert "its parent closed" in stage.session(request.session).result().detail
