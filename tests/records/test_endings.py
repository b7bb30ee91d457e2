"""Sessions that Temporal would end, has ended, or that closed without their journal."""

from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from temporalio.client import WorkflowUpdateFailedError
from temporalio.exceptions import ApplicationError

from sojourn import Approval, Refused, Start, Unavailable, tool
from sojourn.activities import binding
from sojourn.core.history import FULL, ROOM
from sojourn.core.session import jobs
from sojourn.journal import counts
from sojourn.runtime import upkeep
from sojourn.sessions import operations
from sojourn.store import StoreUnavailable
from sojourn.testing import call, say
from sojourn.usage.ledger import Ledger
from tests.records.support import diagnosis, elsewhere, entry_files, terminate
from tests.sessions.support import events, eventually, handle, signal, stored_bytes

LARGE = "canary " * 10_000
"""Too large for Temporal's history, so it travels through the store."""


def test_a_run_with_a_full_history_takes_only_a_stop(stage):
    sessions = stage.sessions
    session = stage.session(stage.run(sessions.start("desk", "Go.")))
    for _ in range(ROOM.bytes // 950_000 + 1):
        signal(stage, session, "message", {"text": "x" * 950_000})
    before = stored_bytes(stage, but="usage"), stage.run(handle(stage, session).describe()).history_length
    event = Start(LARGE, id=session.id, if_running="send")
    for work in (sessions.send(session.id, LARGE), sessions.deliver("desk", event, event_id="e-1")):
        with pytest.raises(Unavailable, match=f"history is full, and task queue {sessions.task_queue} has no worker"):
            stage.run(work)
    assert (stored_bytes(stage, but="usage"), stage.run(handle(stage, session).describe()).history_length) == before
    assert stage.run(sessions.stop(session.id)) is False


@pytest.mark.parametrize(("reason", "error"), [(FULL, Unavailable), ("it is too long", Refused)])
def test_an_update_that_finds_no_room_may_be_sent_again(stage, desk, monkeypatch, reason, error):
    session = stage.start(desk.agent(say("Done.")), keep_open=True)
    session.idle()

    async def refuse(*_, **__):
        raise WorkflowUpdateFailedError(ApplicationError(reason))

    monkeypatch.setattr(operations, "handle", lambda *_: SimpleNamespace(execute_update=refuse))
    with pytest.raises(error, match=reason):
        session.send(LARGE)
    assert b"canary" not in stored_bytes(stage)


def test_a_terminated_session_gives_the_reason_as_one_line(stage):
    session = stage.session(stage.run(stage.sessions.start("desk", "Go.")))
    stage.run(handle(stage, session).terminate(reason="Wrong\ncustomer."))
    status = session.result()
    assert status.detail == "Its workflow was ended by Temporal: terminated (Wrong customer)."
    assert (status.state, status.stop_reason) == ("closed", "stopped")


def test_a_session_that_closed_without_its_journal_verifies_and_says_so(stage, desk):
    sessions = stage.sessions
    session = stage.start(desk.agent(call(diagnosis), say("Done."), tools=[diagnosis]), keep_open=True)
    journal = session.idle().journal
    terminate(stage, session)
    stage.run(sessions.journal(journal).delete_temporary())
    assert stage.run(sessions.verify(session.id)).fault.problem == "blob_removed"

    card = stage.run(sessions.cards.get(journal))
    card.closed_at, card.stop_reason = datetime.now(UTC), "time"
    stage.run(sessions.cards.replace(card))
    assert stage.run(sessions.verify(session.id)).ok
    assert [result.deleted for result in stage.run(sessions.boundary(session.id)).classes.sensitive] == [True]
    forgotten = elsewhere(stage, lambda sessions: sessions.status(session.id))
    assert forgotten.stop_reason == "time" and "while its journal could not be written" in forgotten.detail
    assert (forgotten.steps, forgotten.spent.usd) == (2, pytest.approx(desk.model.usd))


def test_an_entry_that_a_session_never_heard_of_is_not_taken_for_tampering(stage, desk, monkeypatch):
    async def lose_the_answer(deployment, writer):
        if writer.slot.position >= 2:
            raise StoreUnavailable("The store is down.")

    monkeypatch.setattr(binding, "keep_outline", lose_the_answer)
    monkeypatch.setattr(jobs, "TRIES_TO_CLOSE", 1)
    session = stage.start(desk.agent(call("page", number=1), say("Never.")))
    session.until(lambda status: status.state == "paused")
    stage.run(stage.sessions.stop(session.id))
    assert session.result().entries < len(entry_files(stage, session))
    assert stage.run(stage.sessions.verify(session.id)).ok


def test_a_terminated_sessions_compaction_is_found_once_temporal_has_forgotten_it(stage, desk):
    session = stage.start(desk.agent(say("Done.")), keep_open=True)
    session.idle()
    stage.run(stage.sessions.compact(session.id))
    window = session.until(lambda status: status.compactions).window
    terminate(stage, session)
    assert elsewhere(stage, lambda there: there.position_of(session.id, compaction=1)) == window


@pytest.fixture
def terminated(stage, desk):
    """In its third model call, which its published status is two steps short of."""

    def held(prompt):
        desk.begun.set()
        return say("Never.", gate=desk.release)

    session = stage.start(desk.agent(call("page", number=1), call("page", number=2), held))
    assert desk.begun.wait(stage.patience)
    terminate(stage, session)
    return session


@pytest.mark.parametrize("then", ["nothing", "swept", "forgotten", "erased"])
def test_a_terminated_session_has_its_journals_counts(stage, desk, terminated, then):
    sessions, ledger = stage.sessions, Ledger(stage.sessions.store)
    billed = sum(reply.spend.usd for reply in events(terminated, "reply"))

    async def sweep():
        await upkeep.add_ended_sessions(sessions.client, ledger, datetime.now(UTC))
        return (await sessions.cards.latest(terminated.id)).counts

    if then == "erased":
        stage.run(sessions.erase(terminated.id, by="test"))
    elif then != "nothing":
        eventually(stage, sweep)
    status = elsewhere(stage, lambda there: there.status(terminated.id)) if then == "forgotten" else terminated.status()
    assert (status.stop_reason, status.turns, status.steps) == ("stopped", 1, 2)
    assert status.spent.usd == pytest.approx(billed) and status.spent.unconfirmed_usd > 0


def test_only_what_shows_a_terminated_sessions_counts_reads_its_whole_journal(stage, terminated):
    with patch.object(counts, "counts_of", side_effect=counts.counts_of) as count:
        for read in (stage.sessions.boundary, stage.sessions.checkpoints, stage.sessions.fork):
            stage.run(read(terminated.id))
        assert not count.called
        assert stage.run(stage.sessions.tree(terminated.id)).status.steps == 2


def test_a_restored_status_has_those_counts_too(stage, terminated):
    """The session's page and `watch` show that."""
    published = stage.run(stage.sessions.published(terminated.id))
    assert stage.run(stage.sessions.restored(published)) == terminated.status() != published


def test_a_terminated_session_counts_the_subagent_that_was_at_work(stage, desk):
    child = desk.agent(call("ask_person", question="Well?"), name="child")
    session = stage.start(desk.agent(call("delegate", agent="child", task="Ask."), subagents=[child]))
    eventually(stage, lambda: anext(stage.sessions.inbox(), None))
    terminate(stage, session)
    assert session.status().spent.usd == pytest.approx(desk.model.usd + child.model.usd)


def test_a_terminated_session_waits_for_nothing(stage, desk):
    session = stage.start(desk.agent(call("wait", seconds=3_600)))
    session.until(lambda status: status.waiting_until)
    terminate(stage, session)
    assert session.status().waiting_until is None


def test_an_approval_whose_call_was_running_at_a_termination_is_spent(stage, desk):
    @tool(approval=Approval())
    def wire() -> None:
        desk.begun.set()
        desk.release.wait()

    session = stage.start(desk.agent(call(wire), tools=[wire]))
    session.approve()
    assert desk.begun.wait(stage.patience)
    terminate(stage, session)
    assert [each.state for each in stage.run(stage.sessions.boundary(session.id)).classes.approvals] == ["spent"]


def test_a_fork_whose_source_is_erased_before_it_opens_closes_and_says_why(stage, desk):
    source = stage.start(agent := desk.agent(say("Done.")))
    source.result()
    stage.stop_worker()
    fork = stage.session(stage.run(stage.sessions.fork(source.id)))
    stage.run(stage.sessions.erase(source.id, by="test"))
    stage.serve(agent)
    assert fork.result().stop_reason == "error" and f"{source.id} was erased before" in fork.result().detail
    for session, why in ((source, "has been erased"), (fork, "never began")):
        with pytest.raises(Refused, match=f"and {why}; start a new one"):
            session.send("Hello?")
