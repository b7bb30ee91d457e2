"""Options that choose what a command acts on, or how."""

import json
import sys

import pytest

from sojourn import Agent
from sojourn.core.inputs import SessionInput
from sojourn.sessions.starts import launch
from sojourn.testing import ScriptedModel, say
from tests.cli import office
from tests.sessions.support import eventually
from tests.site import ROOT


def test_an_earlier_session_with_the_same_id_is_audited_and_erased_by_its_run(project, stage, name):
    session = stage.start(office.chatter, "First.", id=name)
    first = session.result()
    stage.run(launch(stage.sessions, name, SessionInput(agent="chatter", message="Second."), reuse_id=True))
    second = session.result()
    assert f"choose one of {first.run}, {second.run}" in project.refusal("erase", name, "--run", "unknown", "--yes")

    erased = project.json("erase", name, "--run", first.run, "--yes")

    assert [[each["run"] for each in erased[part]] for part in ("sessions", "namesakes")] == [[first.run], [second.run]]
    anchors = [project.json("audit", name, "--verify", *run)["anchored_in"] for run in (("--run", first.run), ())]
    assert anchors == ["tombstone", "temporal"]
    assert "Second." in project.run("transcript", name).stdout


def test_a_clean_fork_has_the_task_and_not_the_replies(project, stage):
    session = stage.start(office.chatter, "Count the parcels.")
    session.result()

    def first_prompt(*options):
        stage.session(project.run("fork", session.id, "--message", "Again.", *options).stdout.strip()).result()
        return json.dumps(office.chatter.model.prompts[-1].body["messages"])

    whole, clean = first_prompt(), first_prompt("--clean")
    assert "Count the parcels." in whole and "Reply 1." in whole
    assert "Count the parcels." in clean and "Reply 1." not in clean


def test_a_goal_is_given_at_the_start(project, stage):
    model = ScriptedModel(say("Some."), say("All."), verdicts=["Two are left.", True])
    stage.serve(Agent("judged", model, "Count."))

    session = stage.session(project.run("start", "judged", "Go.", "--goal", "All are counted.").stdout.strip())

    assert (session.result().stop_reason, session.result().reply) == ("goal_met", "All.")
    assert "All are counted." in model.prompts[-1].text


def test_a_transcript_begins_at_a_compaction(project, stage):
    session = stage.start(office.chatter, keep_open=True)
    session.idle()
    project.run("compact", session.id)
    session.until(lambda status: status.compactions == 1)
    session.send("More.")
    session.idle(turns=2)

    since = project.run("transcript", session.id, "--compaction", "1").stdout

    assert "More." in since and "Reply 2." in since and "Reply 1." not in since
    assert "it has had 1" in project.refusal("transcript", session.id, "--compaction", "2")
    assert "not both" in project.refusal("transcript", session.id, "--compaction", "1", "--step", "1")


def test_a_batch_runs_one_at_a_time_and_is_listed_by_its_root(project, stage, name):
    stage.start(office.chatter).result()
    starts = '{"message": "Go."}\n' * 3
    members = project.json("batch", "chatter", "-", "--id", name, "--running", "1", input=starts)

    times = [entry.header.at for each in members for entry in stage.session(each["id"]).entries()]
    assert len(members) == 3 and times == sorted(times)

    async def all_indexed():
        return len((await stage.sessions.page(root=name)).items) == 3

    eventually(stage, all_indexed)
    assert {each["id"] for each in project.json("ls", "--root", name, "--limit", "0")} == {m["id"] for m in members}
    cut = project.run("ls", "--root", name, "--limit", "2", "--json")
    assert len(json.loads(cut.stdout)) == 2 and "These are the first 2" in cut.stderr
    assert not project.run("ls", "--root", name, "--limit", "3").stderr


@pytest.mark.parametrize(("setting", "option"), [(" Error\r\n", ()), ("debug", ("--log-level", "ERROR"))])
def test_the_log_level_is_a_setting_that_the_option_overrides(project, setting, option):
    run = ("run", "office.py", "Go.", "--agent", "payer", "--steps", "1")
    project.env["SOJOURN_LOG_LEVEL"] = " "
    assert "Signing in with" in project.run(*run, code=1).stderr

    project.env["SOJOURN_LOG_LEVEL"] = setting
    done = project.run(*run, *option, code=1)

    assert "cost 480" in done.stdout and "Signing in with" not in done.stderr


def test_worker_py_takes_its_app_from_a_setting_that_ends_in_a_line_break(project):
    project.program, project.fresh, project.env["SOJOURN_APP"] = sys.executable, True, "missing.py\r\n"
    assert "There is no file missing.py;" in project.refusal(str(ROOT / "worker.py"))
