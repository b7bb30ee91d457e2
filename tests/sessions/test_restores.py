"""A store or a Temporal that has gone back to a backup, while the other has not."""

import shutil
import uuid
from datetime import timedelta

import pytest

from sojourn import NotFound, Refused, Sessions
from sojourn.sessions import erasure, erasure_plan
from sojourn.sessions.runs import Runs
from sojourn.testing import call, say
from tests.sessions.support import recorded, start_raw

QUESTION, DONE = call("ask_person", question="Now?"), say("Done.")


def test_a_fork_from_the_end_of_a_journal_that_lost_its_end_is_refused(stage, desk, tmp_path_factory):
    session = stage.start(desk.agent(call("page", number=1), QUESTION, call("charge", amount=1), DONE))
    recorded(stage, session, "request")
    store, backup = stage.sessions.store.location, tmp_path_factory.mktemp("backup")
    entries = f"{store}/{stage.sessions.journal(session.status().journal).prefix}"
    shutil.copytree(entries, backup, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    session.answer("Yes.")
    session.result()
    shutil.rmtree(entries)
    shutil.copytree(backup, entries)
    with pytest.raises(Refused, match=r"may repeat what it did since.* fork it at checkpoint 1"):
        stage.run(stage.sessions.fork(session.id))
    assert stage.session(stage.run(stage.sessions.fork(session.id, at=1))).pending()


def test_a_history_that_is_back_after_its_erasure_can_be_erased_again(stage, desk, monkeypatch):
    async def undone(_):
        pass

    journal = stage.start(desk.agent(DONE)).result().journal
    with monkeypatch.context() as restored:
        restored.setattr(Runs, "delete", undone)
        restored.setattr(erasure, "DELETION_SECONDS", 0)
        stage.run(stage.sessions.erase(journal.session, by="privacy"))
    monkeypatch.setattr(erasure_plan, "LINGERS", timedelta())
    assert stage.run(stage.sessions.erase(journal.session, by="privacy")).sessions
    assert stage.run(Runs(stage.sessions.client, journal).are_gone(float("inf")))


def test_a_session_that_temporal_has_forgotten_is_still_its_own_apps(stage, desk):
    sessions, journal = stage.sessions, stage.start(desk.agent(DONE)).result().journal
    stage.run((runs := Runs(sessions.client, journal)).delete())
    assert stage.run(runs.are_gone(float("inf")))
    other = Sessions(sessions.client, store=sessions.store, task_queue=uuid.uuid4().hex)
    assert stage.run(other.is_elsewhere(journal.session)) and not stage.run(sessions.is_elsewhere(journal.session))


def test_a_refused_start_opens_no_way_to_another_owners_session_of_that_id(stage, desk):
    stage.start(desk.agent(DONE), id=f"raw-{stage.sessions.task_queue}", owner="acme").result()
    refused = start_raw(stage, {"agent": "dusk", "message": "Go.", "owner": "globex"})
    assert refused.result().stop_reason == "error" and refused.entries() == []
    with pytest.raises(NotFound, match="has not begun"):
        stage.run(stage.sessions.fork(refused.id))
