"""A session's subagents and successors."""

import json

import pytest

from sojourn.testing import say
from tests.records.support import elsewhere, lead_of_two


def test_the_tree_has_each_session_and_its_spend_but_no_fork(stage, desk, cli):
    session = stage.start(lead_of_two(desk))
    stage.session(session.result().successor).result()
    stage.session(stage.run(stage.sessions.fork(session.id, at=0, limits={"steps": 0}))).result()
    tree = stage.run(stage.sessions.tree(session.id))
    assert [(node.status.agent, node.relation, node.status.stop_reason) for node in tree.walk()] == [
        ("lead", None, "handed_off"),
        ("analyst", "delegate", "done"),
        ("analyst", "delegate", "done"),
        ("closer", "handoff", "done"),
    ]
    analysts, closer, lead = (model.usd for model in desk.models)
    assert tree.status.spent.usd == pytest.approx(lead + analysts)
    assert tree.children[-1].status.spent.usd == pytest.approx(closer)
    drawn = cli("show", session.id).stdout
    assert drawn.count("├─ analyst") == 2 and "└─ closer (successor)" in drawn
    assert "children" not in json.loads(cli("show", session.id, "--json").stdout)
    forgotten = elsewhere(stage, lambda sessions: sessions.tree(session.id))
    assert [node.status.spent for node in forgotten.walk()] == [node.status.spent for node in tree.walk()]


def test_a_session_with_no_family_costs_one_list(stage, desk, monkeypatch):
    status = stage.start(desk.agent(say("Done."))).result()
    store, used = stage.sessions.store, []
    in_thread = store._in_thread
    monkeypatch.setattr(store, "_in_thread", lambda call, *given: used.append(call.__name__) or in_thread(call, *given))
    monkeypatch.setattr(stage.sessions, "client", None)
    assert stage.run(stage.sessions.tree(status)).children == [] and used == ["_list"]
