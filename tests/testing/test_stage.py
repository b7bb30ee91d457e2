"""What a team's own tests can count on from the `stage` fixture."""

import asyncio
import uuid
from itertools import count

import pytest

from sojourn import Agent, Approval, Later, Sessions, Start, tool
from sojourn.agent.app import App
from sojourn.runtime.worker import working
from sojourn.testing import ScriptedModel, call, say, together
from sojourn.testing.stage import Stage
from tests.sessions.support import eventually

DONE = say("Done.")


@tool(approval=Approval())
def pay() -> str:
    """Pay."""
    return "Paid."


def agent(*script, name="desk", **options):
    return Agent(name, ScriptedModel(*script), "Work.", **options)


@pytest.fixture
def developers_shell(monkeypatch):
    monkeypatch.setenv("TEMPORAL_API_KEY", "made-up")
    monkeypatch.setenv("SOJOURN_CODEC", "tests.sessions.test_plugin:Deflate")


def test_the_code_under_test_connects_to_the_stage(developers_shell, stage):
    async def approve_all():
        async with Sessions.connect() as sessions:
            assert (sessions.task_queue, sessions.store.location) == (own.task_queue, own.store.location)
            await sessions.approve(request.session, request.id, by="ann")

    session, own = stage.start(agent(call(pay), DONE, tools=[pay])), stage.sessions
    [request] = session.pending()
    stage.run(approve_all())
    assert session.result().reply == "Done."


def test_options_beside_a_start_are_not_dropped(stage):
    stage.serve(desk := agent(call(pay), DONE, tools=[pay]))
    id = stage.run(stage.sessions.start("desk", Start("Go.", purpose="Refunds."), owner="acme", grants=[]))
    status = stage.session(id).result()
    assert (status.owner, status.purpose) == ("acme", "Refunds.") and desk.model.result(0).failed


def test_another_tests_session_is_not_taken_for_ones_own(stage, sojourn_portal, sojourn_client, tmp_path):
    event = uuid.uuid4().hex
    with Stage(sojourn_portal, sojourn_client, tmp_path / "earlier") as earlier:
        earlier.start(agent(DONE), id=event).result()
    delivery = stage.run(stage.sessions.deliver("desk", Start("Go."), event_id=event))
    with pytest.raises(AssertionError, match="is another test's"):
        stage.session(delivery.session).result()


def test_a_session_on_a_queue_of_the_tests_own_can_be_waited_for(stage, sojourn_portal, sojourn_client, tmp_path):
    own = {"store": tmp_path / "own", "task_queue": f"test-{uuid.uuid4().hex}"}
    desk = agent(DONE)
    with sojourn_portal.wrap_async_context_manager(working(App([desk]), sojourn_client, **own)):
        session = stage.run(Sessions(sojourn_client, **own).start(desk.name, "Go."))
        assert stage.session(session).result().stop_reason == "done"


def test_results_can_be_given_one_after_another(stage):
    keys = count()

    @tool(effect="read")
    def job() -> Later:
        """Start a job."""
        return Later(key=f"job-{next(keys)}")

    session = stage.start(desk := agent(together(*[call(job)] * 3), DONE, tools=[job]))
    session.pending(3)
    stage.stop_worker()
    for left in (3, 2, 1):
        session.complete(f"{left} left", session.pending(left)[0])
    stage.serve(desk)
    assert session.result().finished
    assert {desk.model.result(0, index).text for index in range(3)} == {"3 left", "2 left", "1 left"}


def test_a_wait_that_fails_names_the_subagent_that_holds_it_up(stage):
    async def has_a_subagent():
        return (await stage.sessions.subagents(session.id)).open

    helper = agent(call(pay), DONE, name="helper", tools=[pay])
    session = stage.start(agent(call("delegate", agent="helper", task="Pay."), DONE, subagents=[helper]))
    eventually(stage, has_a_subagent)
    stage.patience = 3
    with pytest.raises(AssertionError, match=r"Its subagent, stage\.session\("):
        session.approve()


def test_running_out_of_patience_is_told_from_a_time_out_of_the_works_own(stage):
    with pytest.raises(TimeoutError) as own:
        stage.run(asyncio.wait_for(asyncio.Event().wait(), 0))
    assert not hasattr(own.value, "__notes__")
    stage.patience = 0
    with pytest.raises(TimeoutError, match=r"stage\.patience"):
        stage.run(asyncio.Event().wait())


def test_a_script_may_fail_the_test(stage):
    status = stage.start(agent(lambda _prompt: pytest.fail("Asked too soon."))).result()
    assert status.stop_reason == "error" and "Asked too soon." in status.detail
