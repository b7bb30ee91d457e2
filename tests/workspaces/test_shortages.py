"""A worker that runs short of disk, descriptors or processes, or loses its copy of the files."""

import asyncio
import errno
import os
import shutil
from unittest.mock import Mock

import pytest

from sojourn import File, Workspace
from sojourn.sandbox import sandbox
from sojourn.sandbox.bubblewrap import Bubblewrap
from sojourn.snapshots.restore import Restore
from sojourn.testing import bash, edit, say
from tests.sessions.support import events, eventually

DONE, TEXT, SENT = say("Done."), "A line.\n" * 2_000 + "The end.", File(b"x" * 20_000, "text/plain", name="sent.txt")


def workspace(**options):
    return Workspace(setup=lambda _, folder: (folder / "a.txt").write_text(TEXT), **options)


def fail_once(monkeypatch, owner, name, code):
    real = getattr(owner, name)

    def failing(*_, **__):
        monkeypatch.setattr(owner, name, real)
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(owner, name, failing)


def fill_the_disk(monkeypatch):
    """Part-way through the next file that is written."""
    real = sandbox.execute

    def execute(isolation, program, *rest):
        if program.endswith("write_file\nexit"):
            monkeypatch.setattr(sandbox, "execute", real)
            program = "full() { head -c 4096; cat >/dev/full; }\n" + program.replace("exec cat", "full")
        return real(isolation, program, *rest)

    monkeypatch.setattr(sandbox, "execute", execute)


def run_out_of_processes(monkeypatch):
    fail_once(monkeypatch, asyncio, "create_subprocess_exec", errno.EAGAIN)


def test_an_edit_that_fails_part_way_changes_nothing(stage, desk, monkeypatch):
    fill_the_disk(monkeypatch)
    script = edit("str_replace", "a.txt", old_str="The end.", new_str="More."), bash("wc -c <a.txt"), DONE
    (session := stage.start(desk.agent(*script, workspace=workspace()))).result()
    assert "No space left" in desk.model.result(0).text and desk.model.result(1).text.strip() == str(len(TEXT))
    assert session.files() == {"a.txt": TEXT.encode()}


@pytest.mark.parametrize("shortage", [fill_the_disk, run_out_of_processes])
@pytest.mark.parametrize("with_the_start", [True, False])
def test_sent_files_wait_for_a_worker_that_can_save_them(stage, desk, monkeypatch, shortage, with_the_start):
    stage.serve(agent := desk.agent(DONE, DONE, workspace=workspace()))
    if with_the_start:
        shortage(monkeypatch)
        status = (session := stage.start(agent, files=[SENT], keep_open=True)).idle()
    else:
        (session := stage.start(agent, keep_open=True)).idle()
        shortage(monkeypatch)
        session.send("Here.", files=[SENT])
        status = session.idle(turns=2)
    assert "inputs/sent.txt" in session.files() and not status.spent.unconfirmed_usd


def test_a_call_waits_for_a_worker_that_can_restore_its_files(stage, desk, monkeypatch, cache):
    (session := stage.start(desk.agent(DONE, bash("ls"), DONE, workspace=workspace()), keep_open=True)).idle()
    shutil.rmtree(cache)
    fail_once(monkeypatch, Restore, "_write", errno.ENOSPC)
    session.send("Look.")
    session.idle(turns=2)
    assert [each.cause for each in events(session, "interruption")] == ["not_begun"]
    assert "a.txt" in desk.model.result(1).text


def test_a_copy_that_is_deleted_under_a_command_is_not_stored_as_empty(stage, desk, cache):
    async def flags():
        return list(cache.glob("*/*/begun"))

    command = bash("touch begun; until [[ -e go ]]; do sleep 0.01; done")
    session = stage.start(desk.agent(command, DONE, workspace=workspace()))
    (eventually(stage, flags)[0].parent.rename(cache / "gone") / "go").touch()
    (eventually(stage, flags)[0].parent / "go").touch()  # In the copy of its second try.
    assert session.result().finished and "a.txt" in session.files()


def test_a_command_that_times_out_is_ended_even_if_its_supervisor_cannot_be_found(stage, desk, monkeypatch):
    monkeypatch.setattr(Bubblewrap, "kill", Mock(side_effect=OSError(errno.EMFILE, "Too many open files")))
    stage.start(desk.agent(bash("sleep 600"), DONE, workspace=workspace(timeout="0.5s"))).result()
    assert "The command timed out" in desk.model.result(0).text
