"""`replay`, `check`, `prompt` and `export`, as they are typed."""

import json
import runpy

import pytest

from sojourn.core.errors import Refused

CHANGED = """
from dataclasses import replace
from office import payer as old, look_up, pay
from sojourn.testing import ScriptedModel, call

payer = replace(old, model=ScriptedModel(call(pay, order="A-1\\x1b[2J", amount=48)))
del old

def never(after):
    return False
"""


@pytest.fixture
def office(project, monkeypatch):
    monkeypatch.setenv("OFFICE_TOKEN", "a-long-secret")
    project.env["OFFICE_TOKEN"] = "a-long-secret"
    (project.folder / "changed.py").write_text(CHANGED)
    return runpy.run_path("office.py")


@pytest.fixture
def paid(stage, office):
    session = stage.start(office["payer"])
    session.approve(by="head of finance")
    session.result()
    return session


def test_a_replay_needs_only_the_store_and_shows_each_divergence(project, stage, office, paid):
    managed = stage.start(office["greeter"])
    stage.session(managed.result().successor).result()
    project.env["TEMPORAL_ADDRESS"] = "not an address"

    rows = project.json("replay", "office.py", "--since", "1h", "--recorded")
    assert [(row["id"], row["outcome"], row["step"]) for row in rows] == [(s.id, "same", None) for s in (paid, managed)]
    assert list(rows[0]) == ["id", "outcome", "step", "detail", "before", "after"]
    assert list(rows[0]["after"]) == ["stop_reason", "reply", "output", "steps", "usd"]

    shown = project.run("replay", "changed.py", "--usd", "$1", code=1).stdout
    assert f"{paid.id}  diverged at step 1" in shown and '+    "amount": 48,' in shown and "\x1b" not in shown
    assert shown.splitlines()[-1].startswith("1 diverged. The sessions cost $") and project.ledger == ["A-1 480"]

    assert "has no session 'nope'" in project.refusal("replay", "office.py", "nope")
    assert "no agent 'nope'; it has payer" in project.refusal("replay", "changed.py", "--agent", "nope")
    assert "no function 'nope'" in project.refusal("replay", "changed.py", "--check", "nope")
    assert "is a tool" in project.refusal("replay", "changed.py", "--check", "pay")
    assert "(before, after)" in project.refusal("replay", "changed.py", "--check", "never")
    assert "not both" in project.refusal("replay", "changed.py", paid.id, "--since", "1d")


def test_a_prompt_is_what_the_model_was_sent(project, office, paid):
    sent = office["payer"].model.prompts[1].body
    without_marks = json.loads(json.dumps(sent), object_hook=lambda d: {k: d[k] for k in d if k != "cache_control"})
    printed = project.json("prompt", paid.id, "--step", "2")
    assert printed == {name: without_marks[name] for name in printed} | {"system": sent["system"][0]["text"]}
    shown = project.run("prompt", paid.id).stdout
    assert "Paid." in shown and "\x1b" not in shown
    assert "no step 4; give one from 1 to 3" in project.refusal("prompt", paid.id, "--step", "4")


def test_an_exported_session_replays_in_a_test(project, stage, office):
    session = stage.start(office["manager"])
    session.approve(project.listed("approvals") and stage.run(anext(stage.sessions.inbox())), by="head of finance")
    session.result()
    project.run("export", session.id, "kept.json")
    assert "exists" in project.refusal("export", session.id, "kept.json")
    stage.run(stage.sessions.erase(session.id, by="ops"))

    for recorded in (True, False):
        assert stage.replay("kept.json", office["manager"], recorded=recorded).outcome == "same"
    assert stage.replay("kept.json", office["manager"], check=lambda before, after: False).outcome == "diverged"
    assert "erased" in project.refusal("export", session.id, "kept.json", "--overwrite") and project.ledger == ["B-2 7"]
    with pytest.raises(Refused, match="export the session again"):
        stage.replay("office.py", office["manager"])


def test_check_gates_a_deploy_on_the_open_sessions(project, stage, office, paid):
    asking = stage.start(office["asker"])
    project.listed("ls", "--state", "waiting")
    assert "1. Disturbed: 0." in project.run("check", "office.py").stderr
    [found] = project.json("check", "changed.py", code=1)
    assert (found["id"], found["kind"]) == (asking.id, "agent")
    del project.env["TEMPORAL_ADDRESS"]
    assert "set TEMPORAL_ADDRESS" in project.refusal("check", "changed.py")


def test_an_export_names_a_successor_that_has_no_journal(project, stage, office):
    successor = (session := stage.start(office["greeter"])).result().successor
    stage.session(successor).result()
    assert "lacks" not in project.run("export", session.id, "whole.json").stderr
    store = stage.sessions.store
    [link] = stage.run(store.list(f"offshoots/{session.status().run}"))
    stage.run(store.delete(link))  # As before a worker has begun it.
    assert f"It lacks {successor}," in project.run("export", session.id, "early.json").stderr
