"""The commands that look at sessions and steer them. The stage is their worker."""

import json
import re
from pathlib import Path

import pytest

from tests.cli import office
from tests.site import SOJOURN
from tests.web.archive import PICTURE


def test_start_takes_values_as_they_are_typed(project, stage):
    stage.serve(office.chatter)
    (project.folder / "notes.txt").write_text("From the file.")
    options = ["--usd", "$2", "--steps", "none", "--time", "90", "--tokens", "200k", "--keep-open", "--owner", "o'neil"]
    options += ["--fact", "query=a=b", "--fact", "zip=00501", "--file", "notes.txt", "--grant", "look_up"]

    session = stage.session(project.run("start", "chatter", "-", *options, input="From stdin.").stdout.strip())

    session.idle()
    status, started = project.json("show", session.id), session.entries()[0].event
    assert status["limits"] == {"usd": 2, "steps": None, "time": 90, "tokens": 200_000, "on_limit": "stop"}
    assert (status["state"], status["stop_reason"], status["output"], status["pending"]) == ("idle", None, None, [])
    boundary = started.opening.brief.boundary
    assert boundary.facts == {"query": "a=b", "zip": "00501"}
    assert [grant.tool for grant in boundary.grants] == ["look_up"]
    assert started.by == "tester"
    assert re.search(r"(?s)From stdin\..*From the file\.", started.message.content.text)
    assert [each["id"] for each in project.listed("ls", "--owner", "o'neil", "--state", "Idle")] == [session.id]


def test_the_inbox_shows_all_that_a_decision_needs_and_keeps_text_as_text(project, stage):
    session = stage.start(office.payer, facts={"customer": "c-17"}, id="a" * 200)
    [request] = session.pending()

    assert project.listed("approvals") == [request.model_dump(mode="json")]
    inbox = project.run("approvals").stdout
    for needed in ("end of memo", "Large refunds need finance.", 'customer: "c-17"', session.id):
        assert needed in inbox
    assert re.search("expires in (1d|23h)", inbox)
    assert "tester may not decide" in project.refusal("approve", session.id, request.id)

    edit = ["--arguments", '{"order": "A-1", "amount": 9}', "--by", "head of finance"]
    assert project.json("approve", session.id, request.id, *edit) == {"session": session.id, "queued": False}

    assert session.result().finished
    assert project.ledger == ["A-1 9"]
    transcript = project.run("transcript", session.id).stdout
    assert "approved by head of finance" in transcript
    assert r"[bold]x[/bold] \x1b]0;title\x07\x1b[2J \u202egnp.exe\r:smile:" in transcript
    assert (inbox + transcript).replace("\n", "").isprintable()
    decided = project.run("show", session.id, request.id).stdout
    assert "approved with an edit by head of finance" in decided and "The call ran." in decided
    assert "expires" not in decided and "sojourn approve" not in decided
    assert project.json("show", session.id, request.id)["outcome"]["kind"] == "done"


def test_a_parent_shows_the_request_that_blocks_it(project, stage):
    parent = stage.start(office.manager)
    [inboxed] = project.listed("approvals")
    shown = project.run("show", parent.id).stdout
    assert "Its subagent clerk waits" in shown and f"sojourn approve {inboxed['session']} {inboxed['id']}" in shown


def test_a_question_is_answered_and_a_review_denied(project, stage):
    session = stage.start(office.asker)

    project.run("answer", session.id, session.pending()[0].id, "Teal.")
    [review] = session.until(lambda status: status.pending and status.pending[0].kind == "review").pending
    assert "use approve or deny" in project.refusal("resolve", session.id, review.id, "happened")
    project.run("deny", session.id, review.id, "--note", "Too short.")

    session.until(lambda status: status.turns == 2 and status.pending)
    items = project.json("transcript", session.id)
    assert [(item["status"], item["text"]) for item in items if item["kind"] == "decision"] == [
        ("answered", ""),
        ("denied", "Too short."),
    ]


def test_a_session_is_steered_forked_and_stopped(project, stage, name):
    session = stage.start(office.chatter, keep_open=True, id=name)
    session.idle()

    project.run("pause", name)
    assert f"sojourn resume {name}" in project.run("show", name).stdout
    project.run("send", name, "More.")
    project.run("set-limits", name, "--usd", "none")
    project.run("authorize", name, "--grant", "none", "--purpose", "Chat.")
    project.run("resume", name)
    status = session.idle(turns=2)
    assert (status.reply, status.limits.usd, status.purpose) == ("Reply 2.", None, "Chat.")

    assert [(each["number"], each["step"]) for each in project.json("checkpoints", name)] == [(0, 0), (1, 1), (2, 2)]
    fork = project.run("fork", name, "--at", "1", "--message", "Otherwise.").stdout.strip()
    assert stage.session(fork).result().reply == "Reply 2."
    again = project.run("fork", name, "--before", "2", "--id", f"{name}-again").stdout.strip()
    assert stage.session(again).result().reply == "Reply 2."
    assert [each["id"] for each in project.listed("ls", "--id", f"{name}-a")] == [again]
    assert [item["text"] for item in project.json("transcript", name, "--step", "2")] == ["Reply 2."]

    project.run("rewind", name, "1")
    project.run("compact", name)
    project.run("stop", name, "--by", "an operator")
    updates = [json.loads(line) for line in project.run("watch", name, "--json").stdout.splitlines()]
    titles = {update["item"]["title"] for update in updates if "item" in update}
    assert {"Rewound to checkpoint 1", "Compact by tester", "Stop by an operator"} <= titles
    assert updates[-1]["status"]["stop_reason"] == "stopped"
    assert "has closed" in project.refusal("send", name, "Too late.")


def test_a_transcript_saves_its_images(project, stage):
    session = stage.start(office.chatter, files=[PICTURE])
    session.result()

    project.run("transcript", session.id, "--save", "saved")

    assert (project.folder / "saved" / "entry-0-1.png").read_bytes() == PICTURE.data
    assert "Cannot write to" in project.refusal("transcript", session.id, "--save", "saved/entry-0-1.png")


def test_looking_in_a_folder_with_no_sessions_leaves_nothing_behind(alone):
    assert alone.json("ls") == []
    assert "There is no session 'nobody'" in alone.refusal("show", "nobody")
    assert not (alone.folder / ".sojourn").exists()


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["approve", "s"], 2, "See `sojourn approve --help`"),
        (["start", "a", " "], 1, "say what the agent should do"),
        (["set-limits", "s"], 1, "No limit was given"),
        (["worker", "missing.py"], 1, "There is no file missing.py"),
        (["run", "office.py", "--resume", "s", "--usd", "1"], 1, "takes no limits"),
    ],
)
def test_a_mistake_is_one_line_and_starts_nothing(alone, arguments, code, cause):
    assert cause in alone.refusal(*arguments, code=code)
    assert not (alone.folder / ".sojourn").exists()


@pytest.mark.parametrize("command", [("ls",), ("worker", "shop.app")])
def test_a_deleted_folder_is_named_as_the_cause(alone, command):
    alone.program, alone.fresh = "/bin/sh", True
    line = alone.refusal("-c", 'mkdir gone && cd gone && rmdir ../gone && exec "$@"', "sh", SOJOURN, *command)
    assert line == "error: The current folder has been deleted. Change to one that exists, and try again."


def test_looking_imports_nothing_that_only_a_worker_needs(project):
    project.env["PYTHONPROFILEIMPORTTIME"], project.fresh = "1", True

    imported = {line.rpartition("|")[2].strip() for line in project.run("ls").stderr.splitlines()}

    assert "temporalio.client" in imported
    assert not imported & {"anthropic", "boto3", "prompt_toolkit", "rich.traceback", "sojourn.runtime.plugin"}


def test_two_people_approve_and_each_is_told_what_is_left(project, stage):
    session = stage.start(office.treasurer)
    [first], member = session.pending(), ("--group", "treasury", "--by")
    assert "1 of 2, so it stays open" in project.run("approve", session.id, first.id, *member, "Ann").stdout
    assert re.search(r"(?s)1 of 2: Ann.*--by 'YOUR NAME' --group treasury", project.run("show", session.id).stdout)
    edit = ("--arguments", '{"amount": 90}')
    assert "in a new request" in project.run("approve", session.id, first.id, *edit, *member, "Bo").stdout

    [second] = session.until(lambda status: status.pending and status.pending[0].id != first.id).pending
    session.approve(second, by="Ann", groups=["treasury"])

    assert session.result().finished and project.ledger == ["wired 90"]


def test_show_says_what_a_session_waits_for_and_complete_gives_it(project, stage):
    session = stage.start(office.builder, owner="acme")
    session.pending()
    shown = project.run("show", session.id).stdout
    assert re.search(r"Waiting for the result of build .* expires in (2h|1h)", shown) and "\x1b" not in shown
    assert all(said in shown for said in ("ci-1", "The build.")) and project.ledger[0][-32:] not in shown

    assert "no session without an owner has a call with that key" in project.run("complete", "ci-1", "Lost.").stdout
    done = project.json("complete", "ci-1", "-", "--owner", "acme", "--error", input="2 failed")
    assert done == {"session": session.id, "outcome": "delivered"} and session.result().reply == "2 failed"
    assert "the first one stands" in project.run("complete", "ci-1", "Again.", "--owner", "acme").stdout
    assert "1 to 255" in project.refusal("complete", "", "Nothing.")


@pytest.mark.parametrize("command", [("start", "chatter", "-"), ("batch", "chatter", "-")])
def test_endless_input_is_refused_at_the_limit(project, command):
    with Path("/dev/zero").open("rb") as endless:
        assert "over 50 MB on stdin" in project.run(*command, stdin=endless, code=1).stderr
