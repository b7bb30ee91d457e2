"""A command's output, and its end."""

import asyncio
import fcntl
import os
import sys
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import psutil
import pytest

from sojourn.core.errors import Refused
from sojourn.core.workspace import Shell
from sojourn.sandbox.bash import parse_bash
from sojourn.sandbox.output import Output
from sojourn.sandbox.sandbox import MAX_OUTPUT_BYTES
from tests.sandbox.support import Nap, eventually, output, run


@pytest.mark.parametrize(
    ("arguments", "command"), [({"command": "ls", "restart": False}, "ls"), ({"restart": True}, None)]
)
def test_a_call_is_a_command_or_a_restart(arguments, command):
    assert parse_bash(arguments) == command


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        *((given, "Give `command`") for given in ({}, {"command": " "}, {"command": ["ls"]}, {"restart": False})),
        ({"command": "ls", "restart": True}, "not both"),
        ({"restart": "yes"}, "true or false"),
        ({"command": "a\0b"}, "NUL"),
        ({"command": "\ud800"}, "surrogate"),
    ],
)
def test_any_other_call_is_refused(arguments, remedy):
    with pytest.raises(Refused, match=remedy):
        parse_bash(arguments)


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        (b"0123456789" * 2, b"0123456789" * 2),
        (b"one\ntwo\nsecret\nsecret\nsix\n", b"one\ntwo\n[14 bytes left out]\nsix\n"),
        (b"one two secret secret six", b"one two \n[14 bytes left out]\nsix"),
        (b"x" * 21, b"x" * 10 + b"\n[1 bytes left out]\n" + b"x" * 10),
    ],
)
@pytest.mark.parametrize("step", [1, 7, 100])
def test_long_output_is_cut_between_lines_or_words(written, kept, step):
    collected = Output(20)
    for start in range(0, len(written), step):
        collected.add(written[start : start + step])
    assert bytes(collected) == kept


async def test_output_is_text_in_the_order_written_and_there_is_no_input(either):
    command = r"echo 1; echo 2 >&2; echo 3 >/dev/stderr; cat; printf '\xff\0é\n'; (: </dev/tty) 2>/dev/null || nope"
    done = await run(either, command)
    assert (done.exit_code, done.output) == (127, "1\n2\n3\n\ufffd\ufffdé\nbash: line 1: nope: command not found\n")
    assert await output(either, "set -x; true") == "++ true\n"


async def test_a_flood_of_output_keeps_its_start_and_its_end(sandbox):
    done = await run(sandbox, f"echo first; yes 123456789 | head -c {3 * MAX_OUTPUT_BYTES}; echo last")
    assert done.output.startswith("first\n") and done.output.endswith("\nlast\n")
    assert len(done.output) < MAX_OUTPUT_BYTES + 100 and "middle was left out" in done.notes[0]


async def test_a_command_may_be_larger_than_an_argument(either):
    assert await output(either, f"wc -c <<'END'\n{'é' * 500_000}\nEND") == "1000001\n"
    with pytest.raises(Refused, match="NUL"):
        await run(either, "echo \0")


async def test_signals_work_as_in_any_shell(either):
    assert (await run(either, "sh -c 'kill -INT $$; echo ignored'")).exit_code == 130
    assert (await run(either, "kill -KILL $$")).exit_code == 137


async def test_background_processes_have_ended_when_it_returns(either):
    nap = Nap()
    done = await run(either, f"(trap '' TERM HUP; {nap}) & {nap} & while :; do echo >>log; done & echo started")
    assert (nap.count(), done.output) == (0, "started\n") and "Background processes were ended" in done.notes[0]
    assert (await run(either, "true & wait")).notes == []


async def test_no_process_is_left_to_write_even_one_that_left_the_group(sandbox):
    """Its lock is released only when it has ended, and a large process is slow to end."""
    hold = """if True:
        import fcntl, signal
        fcntl.flock(lock := open('lock', 'w'), fcntl.LOCK_EX)
        large = b'x' * 10**8
        print(flush=True)
        signal.pause()"""
    await output(sandbox, f'read < <(setsid python3 -c "{hold}")')
    with (sandbox.folder / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


async def test_a_time_out_keeps_the_output_so_far_and_the_earlier_shell(either, monkeypatch):
    nap, shell, limits, timeout = Nap(), Shell(variables={"A": "1"}), [], asyncio.timeout
    monkeypatch.setattr(asyncio, "timeout", lambda seconds: limits.append(timeout(seconds)) or limits[-1])
    running = asyncio.create_task(run(either, f"export A=2; echo begun; trap '' TERM; {nap} & {nap}", shell))
    await eventually(lambda: nap.count() == 2)
    limits[-1].reschedule(0)
    done = await running
    assert (done.timed_out, done.exit_code, done.output, done.shell) == (True, 124, "begun\n", shell)
    assert nap.count() == 0 and (await either.run(str(nap), timeout=timedelta(0))).timed_out


async def test_cancelling_it_waits_for_its_processes_however_often_it_is_cancelled(either):
    nap = Nap()
    running = asyncio.create_task(run(either, f"{nap} & {nap}"))
    await eventually(lambda: nap.count() == 2)
    while running.cancel():  # noqa: ASYNC110
        await asyncio.sleep(0)
    assert running.cancelled() and nap.count() == 0


async def test_cancelling_it_at_any_moment_leaves_nothing_running(either, monkeypatch):
    sessions, start = set(), asyncio.create_subprocess_exec

    async def start_and_note(*arguments, **options):
        sessions.add((process := await start(*arguments, **options)).pid)
        return process

    def is_ours(process):
        with suppress(OSError, psutil.Error):
            return os.getsid(process.pid) in sessions and process.status() != psutil.STATUS_ZOMBIE

    monkeypatch.setattr(asyncio, "create_subprocess_exec", start_and_note)
    nap, sandbox = Nap(), replace(either, hosts=[["a.test"]] if either.kind == "bubblewrap" else [])
    for milliseconds in (0, 0.1, 1, 1.5, 2, 2.5, 3, 4, 6, 8, 16, 32, 64):
        running = asyncio.create_task(run(sandbox, str(nap)))
        await asyncio.sleep(milliseconds / 1000)
        running.cancel()
        await asyncio.wait([running])
        assert running.cancelled()
    assert sessions and nap.count() == 0
    await eventually(lambda: not any(map(is_ours, psutil.process_iter())))


WORKER = """
import asyncio, datetime, pathlib, sys
from sojourn.sandbox.sandbox import Sandbox
asyncio.run(Sandbox(pathlib.Path(sys.argv[1]), sys.argv[2]).run(sys.argv[3], timeout=datetime.timedelta(minutes=5)))
"""


async def test_commands_end_with_a_worker_that_is_killed(either, tmp_path):
    nap, arguments = Nap(), (sys.executable, "-c", WORKER, either.folder, either.kind)
    worker = await asyncio.create_subprocess_exec(
        *arguments, f"{nap} & {nap}", env=os.environ | {"TMPDIR": str(tmp_path)}
    )
    await eventually(lambda: nap.count() == 2)
    worker.kill()
    await worker.wait()
    await eventually(lambda: nap.count() == 0)


async def test_the_values_of_env_are_in_no_process_list(either):
    nap = Nap()
    running = asyncio.create_task(run(replace(either, env={"TOKEN": "canary-token"}), str(nap)))
    await eventually(nap.count)
    listed = [process.info["cmdline"] for process in psutil.process_iter(["cmdline"])]
    running.cancel()
    await asyncio.wait([running])
    assert "canary-token" not in str(listed)
