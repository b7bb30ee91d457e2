"""A thread whose session has handed off."""

import threading

import pytest

from sojourn import File, Start, Workspace
from sojourn.sessions.runs import Runs
from sojourn.testing import call, say
from tests.sessions.conftest import desk
from tests.sessions.support import eventually
from tests.triggers.support import heard

__all__ = ["desk"]

NOTED, QUESTION = say("Noted."), call("ask_person", question="Well?")


@pytest.fixture
def deliver(stage, name):
    def deliver(text, **options):
        start = Start(text, **{"id": name, "owner": "acme", "if_running": "send", "if_closed": "continue"} | options)
        delivery = stage.run(stage.sessions.deliver("desk", start, event_id=text))
        return delivery.session, delivery.outcome

    return deliver


@pytest.fixture
def last(stage, desk, name, deliver):
    """The second of two successors. Each has made a charge, and it waits for a person."""
    third = desk.agent(call("charge", amount=3), QUESTION, NOTED, name="third")
    second = desk.agent(
        call("charge", amount=2), call("handoff", agent="third", task="Yours."), name="second", handoffs=[third]
    )
    script = call("charge", amount=1), call("handoff", agent="second", task="Yours."), NOTED
    stage.serve(desk.agent(*script, handoffs=[second]))
    deliver("<one>")
    session = stage.session(stage.session(stage.session(name).result().successor).result().successor)
    session.pending()
    return session


@pytest.mark.parametrize("forgotten", [False, True])
def test_an_event_goes_to_the_open_successor_once(stage, name, deliver, last, forgotten):
    if forgotten:
        runs = Runs(stage.sessions.client, stage.session(name).result().journal)
        stage.run(runs.delete())
        assert stage.run(runs.are_gone(float("inf")))
    assert [deliver("<two>"), deliver("<two>")] == [(last.id, "sent"), (last.id, "duplicate")]
    last.answer("Yes.")
    last.result()
    assert (heard(stage, name), heard(stage, last.id)) == (["<one>"], ["Yours.", "<two>"])


def test_a_continuation_is_told_what_the_successors_did_and_answers_what_they_left(stage, desk, name, deliver, last):
    deliver("<two>")
    stage.run(stage.sessions.stop(last.id))
    last.result()
    assert deliver("<three>") == (name, "continued")
    assert stage.session(name).result().reply == "Noted."
    listed = [desk.prompt.count(f'- charge {{"amount": {amount}}}: done') for amount in (1, 2, 3)]
    assert listed == [0, 1, 1] and [desk.prompt.count(text) for text in ("<two>", "<three>")] == [1, 1]
    assert [fork.id for fork in stage.run(stage.sessions.erase(last.id, by="privacy")).forks] == [name]


def test_a_continuation_has_the_grants_and_purpose_that_the_successor_was_left_with(stage, name, deliver, last):
    stage.run(stage.sessions.authorize(last.id, [], purpose="Pay nothing."))
    stage.run(stage.sessions.stop(last.id))
    last.result()
    deliver("<two>")
    assert stage.session(name).result().purpose == "Pay nothing."
    assert stage.run(stage.sessions.boundary(name)).authority.grants == []


def test_a_damaged_successor_does_not_hold_up_the_thread(stage, desk, name, deliver, last):
    stage.run(stage.sessions.stop(last.id))
    journal = stage.sessions.journal(last.result().journal)
    stage.run(journal.store.put(journal.key(0), b"torn"))
    deliver("<two>")
    assert stage.session(name).result().finished
    assert '- charge {"amount": 2}: done' in desk.prompt and "a successor is damaged" in desk.prompt


def test_an_agent_with_no_workspace_is_told_of_the_files_that_it_cannot_see(stage, desk, name, deliver):
    heir = desk.agent(QUESTION, name="heir", workspace=Workspace())
    stage.serve(desk.agent(call("handoff", agent="heir", task="Yours."), NOTED, handoffs=[heir]))
    deliver("<one>")
    successor = stage.session(stage.session(name).result().successor)
    successor.pending()
    deliver("<two>", files=[File(b"x", "text/plain", name="n.txt")])
    stage.run(stage.sessions.stop(successor.id))
    successor.result()
    deliver("<three>")
    assert stage.session(name).result().finished and 'any that you need:\n"n.txt"' in desk.prompt


def test_a_fork_is_told_what_an_open_successor_has_done_and_takes_none_of_its_messages(
    stage, desk, name, deliver, last
):
    deliver("<two>")
    assert stage.session(stage.run(stage.sessions.fork(name))).result().finished
    assert '- charge {"amount": 3}: done' in desk.prompt and "<two>" not in desk.prompt


def test_an_erased_successors_id_may_be_another_owners(stage, desk, name, deliver, last):
    stage.run(stage.sessions.stop(last.id))
    last.result()
    stage.run(stage.sessions.erase(last.id, by="privacy"))
    theirs = Start("Theirs.", id=last.id, owner="rival", if_closed="continue")
    stage.run(stage.sessions.deliver("third", theirs, event_id="theirs"))
    last.pending()
    assert deliver("<two>") == (name, "continued")
    assert stage.session(name).result().finished and '{"amount": 3}' not in desk.prompt


def test_an_event_that_is_too_late_for_the_successor_is_answered_with_the_next(stage, desk, name, deliver):
    release = threading.Event()

    def slow(event):
        if (event.kind, event.boundary.agent) == ("close", "desk"):
            release.wait()

    heir = desk.agent(NOTED, name="heir")
    stage.serve(desk.agent(call("handoff", agent="heir", task="Yours."), NOTED, handoffs=[heir], hooks=[slow]))
    deliver("<one>")
    journal = stage.session(name).status().journal
    card = eventually(stage, lambda: stage.sessions.cards.successor_of(journal))
    stage.session(card.journal.session).result()
    assert deliver("<two>") == (name, "sent")
    release.set()
    stage.session(name).result()
    deliver("<three>")
    assert stage.session(name).result().finished
    assert [desk.prompt.count(text) for text in ("<two>", "<three>")] == [1, 1]


def test_a_fork_is_told_what_a_successor_did_in_its_later_sessions(stage, desk, name, deliver):
    heir = desk.agent(call("charge", amount=1), NOTED, call("charge", amount=2), NOTED, name="heir")
    stage.serve(desk.agent(call("handoff", agent="heir", task="Yours."), NOTED, handoffs=[heir]))
    deliver("<one>")
    successor = stage.session(stage.session(name).result().successor)
    successor.result()
    more = Start("More.", id=successor.id, owner="acme", if_closed="continue")
    stage.run(stage.sessions.deliver("heir", more, event_id="more"))
    successor.result()
    assert stage.session(stage.run(stage.sessions.fork(name))).result().finished
    assert [desk.prompt.count(f'- charge {{"amount": {amount}}}: done') for amount in (1, 2)] == [1, 1]
