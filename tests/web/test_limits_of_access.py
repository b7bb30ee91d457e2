"""What even an identity with every right cannot do through the service."""

import uuid
from dataclasses import replace
from types import SimpleNamespace

from sojourn import Sessions, tool
from sojourn.testing import ScriptedModel, call
from tests.web.office import REFUND, api


def test_another_apps_session_in_the_namespace_does_not_exist(office, operator):
    sessions = office.stage.sessions
    other = Sessions(sessions.client, store=sessions.store, task_queue=uuid.uuid4().hex)
    session = office.stage.session(office.stage.run(other.start("refunds", "Go.", owner="acme")))
    assert operator.get(api(session)).status_code == operator.post(f"{api(session)}/stop", json={}).status_code == 404


def test_a_tool_named_identify_signs_nobody_in(office):
    callers = []

    @tool
    def identify(customer: str) -> None:
        callers.append(customer)

    with office.serving(module=SimpleNamespace(identify=identify)) as (_, url), office.client(url=url) as anonymous:
        assert (anonymous.get("/api/inbox").status_code, callers) == (401, [])


def test_a_message_cannot_pass_for_a_triggers_event(office, operator):
    session, _ = office.waiting()
    assert operator.post(f"{api(session)}/message", json={"text": "Hi.", "id": "event:abc"}).status_code == 422


def test_arguments_that_cannot_be_shown_whole_cannot_be_approved(office, clerk):
    long = ScriptedModel(call("refund", **REFUND | {"memo": "x" * 5_000}))
    office.stage.serve(*office.agents, replace(office.agents[0], name="wordy", model=long))
    session, request = office.waiting("wordy")
    journal = office.stage.sessions.journal(session.status().journal)
    office.stage.run(journal.store.delete(f"{journal.prefix}/blobs"))
    refusal = clerk.post(f"{api(session)}/approve", json={"id": request.id})
    assert refusal.status_code == 409 and "cannot read the whole request" in refusal.text
