"""An operation straight after another, while the first is acknowledged and its activity still waits for a worker."""

import asyncio
import threading
from datetime import timedelta
from unittest.mock import AsyncMock

import pytest
from temporalio.service import RPCError, RPCStatusCode

from sojourn import Later, Refused, Start, tool
from sojourn.activities import binding, overtaking
from sojourn.core import operations as op
from sojourn.core.contracts import CLOSE_SESSION, OPEN_SESSION, RECORD, ModelTask, ToolTask
from sojourn.core.errors import SessionBusy
from sojourn.core.limits import Spend
from sojourn.sessions import erasure, forks, requests
from sojourn.testing import call, say
from tests.sessions.support import eventually, recorded, stored_bytes

DONE, REFUND, JOB = say("Done."), call("refund", order_id="A", amount=249), call("job")
HANDOFF = call("handoff", agent="next", task="Yours.")


@tool
def job() -> Later:
    return Later()


@pytest.fixture
def held(stage, monkeypatch):
    """The activities that may not begin, each with what its task must contain."""
    held, run = {}, binding.run

    async def gated(deployment, declared, task, *rest):
        while declared in held and held[declared] in task:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return await run(deployment, declared, task, *rest)

    monkeypatch.setattr(binding, "run", gated)
    yield held
    held.clear()


def forked(stage, session, **options):
    (fork := stage.session(stage.run(stage.sessions.fork(session.id, **options)))).result()
    return fork.entries()[0].event


@pytest.mark.parametrize("hands_off", [False, True])
def test_a_fork_waits_for_a_change_of_grants(stage, desk, held, hands_off, monkeypatch):
    agent = desk.agent(*[HANDOFF] * hands_off, DONE, DONE, handoffs=[desk.agent(DONE, name="next")])
    source = stage.start(agent, grants=[{"tool": "charge"}], keep_open=True)
    (holder := stage.session(source.result().successor) if hands_off else source).idle()
    held[RECORD] = b""
    stage.run(stage.sessions.authorize(holder.id, []))
    with monkeypatch.context() as briefly, pytest.raises(SessionBusy, match="yet to record"):
        briefly.setattr(forks, "CATCH_UP_SECONDS", 0)
        forked(stage, source)
    held.clear()
    assert forked(stage, source).opening.brief.boundary.grants == []


def test_a_fork_is_refused_if_the_worker_left_before_recording_a_change(stage, desk, held):
    (session := stage.start(desk.agent(DONE), keep_open=True)).idle()
    held[RECORD] = b""
    stage.run(stage.sessions.authorize(session.id, []))
    stage.stop_worker()
    with pytest.raises(Refused, match="that no worker has recorded"):
        forked(stage, session)


def test_a_rewind_that_waits_for_a_worker_bars_only_a_fork_from_the_end(stage, desk):
    (session := stage.start(desk.agent(DONE), keep_open=True)).idle()
    stage.stop_worker()
    stage.run(stage.sessions.rewind(session.id, 0))
    with pytest.raises(Refused, match="that no worker has recorded"):
        forked(stage, session)
    assert stage.run(stage.sessions.fork(session.id, at=1))


@pytest.mark.parametrize("stopped", [False, True])
def test_a_fork_follows_a_rewind_that_a_pause_holds_back(stage, desk, stopped):
    (session := stage.start(desk.agent(lambda _: DONE), keep_open=True)).idle()
    session.send("A wrong turn.")
    session.idle(turns=2)
    stage.run(stage.sessions.pause(session.id))
    stage.run(stage.sessions.rewind(session.id, 1))
    session.send("Use the new address.")
    if stopped:
        stage.run(stage.sessions.stop(session.id))
        session.result()
    assert forked(stage, session).origin.checkpoint == 1 and "A wrong turn." not in desk.prompt
    assert ("Use the new address." in desk.prompt) is stopped


def test_a_fork_of_a_closing_session_has_its_unanswered_message(stage, desk, held):
    (session := stage.start(desk.agent(lambda _: DONE), keep_open=True)).idle()
    held[CLOSE_SESSION] = b'"stopped"'
    stage.run(stage.sessions.pause(session.id))
    session.send("Use the new address.")
    stage.run(stage.sessions.stop(session.id))
    assert forked(stage, session).origin.checkpoint is None and "Use the new address." in desk.prompt


def test_a_successor_that_has_yet_to_open_holds_up_a_fork_only_for_its_grants(stage, desk, held, monkeypatch):
    held[OPEN_SESSION] = b'"handoff"'
    monkeypatch.setattr(forks, "CATCH_UP_SECONDS", 0)
    first = stage.start(desk.agent(HANDOFF, DONE, handoffs=[desk.agent(DONE, name="next")])).result()
    stage.run(stage.sessions.send(first.successor, "More."))
    assert stage.run(stage.sessions.fork(first.id))
    stage.run(stage.sessions.authorize(first.successor, []))
    with pytest.raises(SessionBusy):
        stage.run(stage.sessions.fork(first.id))


def test_a_successor_has_its_owner_before_it_opens(stage, desk, held):
    held[OPEN_SESSION] = b'"handoff"'
    first = stage.start(desk.agent(HANDOFF, handoffs=[desk.agent(DONE, name="next")]), owner="acme").result()
    successor = stage.run(stage.sessions.published(first.successor))
    assert (successor.agent, successor.owner, successor.entries) == ("next", "acme", 0)


def test_a_request_that_is_decided_before_it_is_journaled_is_not_said_to_be_missing(stage, desk, held, monkeypatch):
    held[RECORD] = b""
    [request] = (session := stage.start(desk.agent(REFUND, DONE))).pending()
    session.deny(request, by="finance")
    with monkeypatch.context() as briefly, pytest.raises(SessionBusy, match="yet to record"):
        briefly.setattr(requests, "RECORDING_SECONDS", 0)
        stage.run(stage.sessions.request(session.id, request.id))
    held.clear()
    assert stage.run(stage.sessions.request(session.id, request.id)).decision.by == "finance"


def test_an_event_is_answered_past_a_gap_in_the_journal_and_a_repeat_is_harmless(stage, desk, held):
    held |= {OPEN_SESSION: b"", RECORD: b""}
    session = stage.start(desk.agent(JOB, DONE, tools=[job]))
    stage.run(stage.sessions.set_limits(session.id, {"steps": 50}))
    del held[OPEN_SESSION]
    [request] = session.pending()

    def answer():
        stage.run(stage.sessions.operate(session.id, op.Answer, id=request.id, text="42", by="ann", token="t"))

    answer()
    held.clear()
    [decision] = recorded(stage, session, "decision")
    answer()
    assert decision.token and session.result().finished and desk.model.result(0).text == "42"


@pytest.fixture
def late(stage, desk, monkeypatch):
    """Start a session, and return once its first task of that kind waits for `desk.release`, as for a worker."""

    def late(kind, agent, *, seconds=overtaking.MODEL_SECONDS, **options):
        handed_out = threading.Event()

        async def is_overtaken(task, age):
            if isinstance(task, kind) and not handed_out.is_set():
                handed_out.set()
                await asyncio.to_thread(desk.release.wait, stage.patience)
                age += seconds
            return await overtaking.is_overtaken(task, age)

        monkeypatch.setattr(binding, "is_overtaken", is_overtaken)
        session = stage.start(agent, **options)
        assert handed_out.wait(stage.patience)
        return session

    return late


@pytest.mark.parametrize("operation", ["authorize", "pause", "stop", "compact"])
def test_a_call_that_has_not_begun_is_held_back_by_what_came_while_it_waited(stage, desk, late, operation):
    agent = desk.agent(call("charge", amount=5), DONE)
    session = late(ToolTask, agent, seconds=overtaking.TOOL_SECONDS, grants=[{"tool": "charge"}])
    stage.run(getattr(stage.sessions, operation)(session.id, *[[]] * (operation == "authorize")))
    desk.release.set()
    if operation == "pause":
        assert recorded(stage, session, "interruption")[0].cause == "not_begun" and desk.ledger == []
        stage.run(stage.sessions.resume(session.id))
    session.result()
    assert desk.ledger == [("charge", 5)] * (operation in ("pause", "compact"))


def test_a_model_call_that_has_not_begun_keeps_to_a_limit_that_was_lowered_while_it_waited(stage, desk, late):
    session = late(ModelTask, desk.agent(DONE))
    stage.run(stage.sessions.set_limits(session.id, {"usd": 0.000_01}))
    desk.release.set()
    status = session.result()
    assert (status.stop_reason, status.spent, desk.model.prompts) == ("budget", Spend(), [])


def test_a_model_call_that_has_not_begun_waits_out_a_pause(stage, desk, late):
    session = late(ModelTask, desk.agent(DONE))
    stage.run(stage.sessions.pause(session.id))
    desk.release.set()
    assert session.until(lambda status: status.entries == 3).detail is None and desk.model.prompts == []
    stage.run(stage.sessions.resume(session.id))
    assert session.result().finished and len(desk.model.prompts) == 1


@pytest.mark.parametrize(("kind", "held_as"), [(ModelTask, "attempt"), (ToolTask, "interruption")])
def test_a_call_is_not_begun_after_the_deadline(stage, desk, monkeypatch, kind, held_as):
    kinds = {kind}

    async def handed_out_an_hour_later(task, age):
        if type(task) in kinds:
            kinds.clear()
            task = task.model_copy(update={"deadline": task.deadline - timedelta(hours=1)})
        return await overtaking.is_overtaken(task, age)

    monkeypatch.setattr(binding, "is_overtaken", handed_out_an_hour_later)
    session = stage.start(desk.agent(call("charge", amount=5), DONE), limits={"time": "1h"})
    assert session.result().finished  # The workflow's own deadline has not passed, so it tries again.
    assert recorded(stage, session, held_as) and (desk.ledger, len(desk.model.prompts)) == ([("charge", 5)], 2)


def test_a_call_that_cannot_look_for_operations_waits_and_says_why(stage, desk, monkeypatch):
    monkeypatch.setattr(overtaking, "TOOL_SECONDS", 0)
    refusal = AsyncMock(side_effect=RPCError("No access", RPCStatusCode.PERMISSION_DENIED, b""))
    monkeypatch.setattr(stage.sessions.client.workflow_service, "get_workflow_execution_history_reverse", refusal)
    session = stage.start(desk.agent(call("charge", amount=5), DONE))

    async def cause():
        return (status := await stage.sessions.ask_worker(session.id)) and status.detail

    assert "cannot read the session's history: No access" in eventually(stage, cause) and desk.ledger == []
    monkeypatch.undo()
    assert session.result().finished and desk.ledger == [("charge", 5)]


def deliver(stage, id, text, **options):
    start = Start(text, id=id, if_closed="continue", **options)
    return stage.session(stage.run(stage.sessions.deliver("desk", start, event_id=id + text)).session)


def test_a_thread_follows_a_rewind_that_a_stop_held_back(stage, desk):
    name = stage.sessions.task_queue
    stage.serve(desk.agent(lambda _: DONE))
    (session := deliver(stage, name, "First.", keep_open=True)).idle()
    session.send("A wrong turn.")
    session.idle(turns=2)
    stage.run(stage.sessions.pause(name))
    stage.run(stage.sessions.rewind(name, 1))
    session.send("Unread.")
    stage.run(stage.sessions.stop(name))
    source = session.result()
    deliver(stage, name, "Next.").result()
    assert "A wrong turn." not in desk.prompt and desk.prompt.count("Unread.") == 1
    assert session.entries()[0].event.opening.brief.sources[0].entries == source.entries


def test_a_threads_next_session_waits_for_its_successors_grants(stage, desk, held, monkeypatch):
    name = stage.sessions.task_queue
    stage.serve(desk.agent(HANDOFF, handoffs=[desk.agent(DONE, name="next")]))
    (successor := stage.session(deliver(stage, name, "First.", keep_open=True).result().successor)).idle()
    held[RECORD] = b""
    stage.run(stage.sessions.authorize(successor.id, []))
    monkeypatch.setattr(forks, "CATCH_UP_SECONDS", 0)
    with pytest.raises(SessionBusy):
        deliver(stage, name, "Next.")


@pytest.fixture
def lingering(stage, desk, monkeypatch):
    """An agent whose session for the message "More." waits for `desk.release` as it opens."""

    def linger(event):
        if event.kind == "start" and event.text == "More.":
            desk.begun.set()
            desk.release.wait(stage.patience)

    monkeypatch.setattr(erasure, "LATE_WRITE_SECONDS", 0)
    monkeypatch.setattr(erasure, "DELETION_SECONDS", 0)
    return desk.agent(DONE, DONE, hooks=[linger])


def test_a_fork_whose_source_is_erased_as_it_opens_keeps_none_of_it(stage, desk, lingering):
    (source := stage.start(lingering, "canary")).result()
    fork = stage.session(stage.run(stage.sessions.fork(source.id, message="More.")))
    assert desk.begun.wait(stage.patience)
    stage.run(stage.sessions.erase(source.id, by="privacy"))
    desk.release.set()
    assert "was erased before" in fork.result().detail and b"canary" not in stored_bytes(stage)


def test_a_thread_that_is_erased_as_its_next_session_opens_starts_afresh(stage, desk, lingering):
    stage.serve(lingering)
    first = deliver(stage, stage.sessions.task_queue, "canary").result()
    second = deliver(stage, first.id, "More.")
    assert desk.begun.wait(stage.patience)
    stage.run(stage.sessions.erase(first.id, run=first.run, by="privacy"))
    desk.release.set()
    assert second.result().finished and "More." in desk.prompt
    assert "canary" not in desk.prompt and b"canary" not in stored_bytes(stage)
