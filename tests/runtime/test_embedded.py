"""The embedded server, shared between real processes that get killed."""

import asyncio
import errno
import fcntl
import os
import shutil
import signal
import socket
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import psutil
import pytest
from temporalio.client import Client

from sojourn.core.errors import SojournError, Unavailable
from sojourn.runtime import dev_server, embedded
from sojourn.runtime.binary import find_temporal
from sojourn.runtime.embedded import embedded_server, temporary_server


def processes_in(folder):
    found = psutil.process_iter(["cwd", "cmdline"])
    return [each for each in found if each.info["cwd"] and Path(each.info["cwd"]).is_relative_to(folder)]


def servers_in(folder):
    return [each for each in processes_in(folder) if "start-dev" in (each.info["cmdline"] or [])]


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.02)


async def start_workflow(address, name):
    client = await Client.connect(address)
    await client.start_workflow("Anything", id=name, task_queue="nobody")


async def has_workflow(address, name):
    client = await Client.connect(address)
    return (await client.get_workflow_handle(name).describe()).id == name


def page_at(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return response.read().decode()


class Command:
    """Another process inside `embedded_server`, in its own process group as a shell would put it."""

    @classmethod
    async def start(cls, *arguments, **options):
        self = cls()
        script = Path(__file__).with_name("server_user.py")
        self.process = await asyncio.create_subprocess_exec(
            sys.executable, script, *arguments, stdin=PIPE, stdout=PIPE, process_group=0, **options
        )
        self.address = (await self.process.stdout.readline()).decode().strip()
        assert self.address
        return self

    async def leave(self):
        self.process.stdin.close()
        assert await self.process.stdout.read() == b"answered\n"
        assert await self.process.wait() == 0

    async def kill(self):
        self.process.kill()
        await self.process.wait()


@pytest.fixture
def folder(tmp_path):
    yield tmp_path / "50% off? #1 é" / ".sojourn"
    for server in servers_in(tmp_path):
        with suppress(psutil.NoSuchProcess):
            server.kill()


@pytest.fixture
def wrap_temporal(tmp_path, monkeypatch):
    """Put a shell script on PATH as `temporal`. In it, $REAL is the real one."""
    real = find_temporal()

    def wrap(script):
        wrapper = tmp_path / "temporal"
        wrapper.write_text(f"#!/bin/sh\n{script}\n")
        wrapper.chmod(0o755)
        monkeypatch.setenv("REAL", str(real))
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        return wrapper

    return wrap


async def test_work_outlives_the_server(folder):
    async with embedded_server(folder) as server:
        await start_workflow(server.address, "kept")
        assert server.ui_url is None
    assert servers_in(folder) == []
    assert (folder / ".gitignore").read_text() == "*\n"

    async with embedded_server(folder) as server:
        assert await has_workflow(server.address, "kept")


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
async def test_the_last_one_out_stops_the_server(folder, order):
    commands = [await Command.start(folder) for _ in order]
    for index in order:
        assert len(servers_in(folder)) == 1
        await commands[index].leave()
    assert servers_in(folder) == []


async def test_commands_that_come_and_go_together_share_one_server(folder):
    commands = await asyncio.gather(*(Command.start(folder) for _ in range(4)))
    assert len({command.address for command in commands}) == len(servers_in(folder)) == 1

    await asyncio.gather(*(command.leave() for command in commands))
    assert servers_in(folder) == []


async def test_a_server_is_never_stopped_under_a_newcomer(folder):
    async def visit(visitor):
        for number in range(4):
            async with embedded_server(folder) as server:
                await start_workflow(server.address, f"{visitor}-{number}")
                assert len(servers_in(folder)) == 1

    await asyncio.gather(*map(visit, "abc"))
    assert servers_in(folder) == []


async def test_an_orphan_is_taken_over_and_cleaned_up(folder):
    command = await Command.start(folder)
    await command.kill()
    (orphan,) = servers_in(folder)

    async with embedded_server(folder) as server:
        assert server.address == command.address
        assert servers_in(folder) == [orphan]
    assert servers_in(folder) == []


async def test_work_survives_the_death_of_everything(folder):
    command = await Command.start(folder)
    await start_workflow(command.address, "kept")
    await command.kill()
    servers_in(folder)[0].kill()

    async with embedded_server(folder) as server:
        assert await has_workflow(server.address, "kept")


async def test_a_killed_server_comes_back_at_the_same_address(folder):
    async with embedded_server(folder, ui=True) as server:
        await start_workflow(server.address, "kept")
        (first,) = servers_in(folder)
        first.kill()
        await until(lambda: servers_in(folder) not in ([], [first]))

        async with embedded_server(folder) as joined:
            assert joined.address == server.address
        assert await has_workflow(server.address, "kept")
    assert servers_in(folder) == []


async def test_a_newcomer_restarts_a_killed_server_where_the_others_expect_it(folder):
    command = await Command.start(folder)
    command.process.send_signal(signal.SIGSTOP)
    servers_in(folder)[0].kill()
    try:
        async with embedded_server(folder) as server:
            assert server.address == command.address
    finally:
        command.process.send_signal(signal.SIGCONT)
    await command.leave()
    assert servers_in(folder) == []


async def test_ctrl_c_leaves_the_server_up_until_the_command_has_finished(folder):
    command = await Command.start(folder, stderr=PIPE)
    os.killpg(command.process.pid, signal.SIGINT)
    output, errors = await command.process.communicate()

    assert output == b"answered\n"
    assert b"KeyboardInterrupt" in errors
    assert b"died" not in errors
    assert servers_in(folder) == []


async def test_a_copied_folder_gets_its_own_server(folder, tmp_path):
    async with embedded_server(folder, ui=True) as original:
        await start_workflow(original.address, "before")
        shutil.copytree(folder, tmp_path / "copy")
        async with embedded_server(tmp_path / "copy", ui=True) as copy:
            assert copy.address != original.address
            assert copy.ui_url != original.ui_url
            assert await has_workflow(copy.address, "before")
        assert await has_workflow(original.address, "before")


async def test_a_moved_folder_keeps_its_server(folder, tmp_path):
    async with embedded_server(folder) as original:
        folder.rename(tmp_path / "moved")
        async with embedded_server(tmp_path / "moved") as moved:
            assert moved == original
            await start_workflow(moved.address, "after")
    assert servers_in(tmp_path) == []

    async with embedded_server(tmp_path / "moved") as server:
        assert await has_workflow(server.address, "after")


async def test_the_server_of_a_deleted_folder_is_still_stopped(folder):
    async with embedded_server(folder):
        (process,) = servers_in(folder)
        shutil.rmtree(folder)
    assert process not in processes_in(folder.parent)


async def test_a_folder_made_afresh_does_not_get_the_server_of_the_deleted_one(folder, caplog):
    async with embedded_server(folder):
        (ghost,) = servers_in(folder)
        shutil.rmtree(folder)
        async with embedded_server(folder) as new:
            assert ghost not in servers_in(folder)
            await start_workflow(new.address, "after")
            await until(lambda: "has been replaced" in caplog.text)
    async with embedded_server(folder) as server:
        assert await has_workflow(server.address, "after")


async def test_deleting_the_lock_files_does_not_make_a_second_server(folder):
    async with embedded_server(folder) as first:
        for lock in folder.glob("*.lock"):
            lock.unlink()
        async with embedded_server(folder) as second:
            assert second == first
            assert len(servers_in(folder)) == 1


async def test_a_folder_held_by_a_server_out_of_sight_is_refused(folder, monkeypatch):
    monkeypatch.setattr(embedded, "DYING_SECONDS", 0.1)
    folder.mkdir(parents=True)
    holder = os.open(folder, os.O_RDONLY)
    fcntl.flock(holder, fcntl.LOCK_EX)
    with pytest.raises(Unavailable, match="another user or container"):
        async with embedded_server(folder):
            pass
    os.close(holder)


async def test_a_frozen_orphan_is_reported_and_replaced(folder, monkeypatch):
    await (await Command.start(folder)).kill()
    servers_in(folder)[0].suspend()
    with monkeypatch.context() as patch, pytest.raises(Unavailable, match="has not answered"):
        patch.setattr(dev_server, "START_TIMEOUT_SECONDS", 0)
        async with embedded_server(folder):
            pass

    async with embedded_server(folder) as server:
        await start_workflow(server.address, "fresh")


async def test_a_latecomer_gets_a_working_ui_and_all_is_on_loopback(folder):
    async with embedded_server(folder), embedded_server(folder, ui=True) as server:
        assert '"name":"default"' in page_at(f"{server.ui_url}/api/v1/namespaces").replace(" ", "")
        assert {each.laddr.ip for each in servers_in(folder)[0].net_connections()} == {"127.0.0.1"}


def test_a_preferred_port_is_used_only_when_free():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        preferred = dev_server.Ports(ui=taken.getsockname()[1])
        assert dev_server._free_ports(preferred).ui != preferred.ui
    assert dev_server._free_ports(preferred).ui == preferred.ui


async def test_a_database_interrupted_while_being_made_is_made_again(folder, wrap_temporal):
    wrapper = wrap_temporal("echo half > temporal.db; exec sleep 600")
    entering = asyncio.create_task(embedded_server(folder).__aenter__())
    await until((folder / "temporal.db").exists)
    entering.cancel()
    await asyncio.wait([entering])
    assert processes_in(folder) == []

    wrapper.unlink()
    async with embedded_server(folder) as server:
        await start_workflow(server.address, "fresh")


async def test_a_damaged_database_is_reported_and_kept(folder):
    folder.mkdir(parents=True)
    (folder / "temporal.db").write_text("precious " * 100)
    with pytest.raises(Unavailable, match=r"file is not a database.*temporal\.log"):
        async with embedded_server(folder):
            pass
    assert (folder / "temporal.db").read_text() == "precious " * 100


async def test_a_database_on_a_failing_disk_is_not_taken_for_a_missing_one(folder, monkeypatch, wrap_temporal):
    def stat(path, **options):
        if str(path).endswith("temporal.db"):
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return sound_stat(path, **options)

    folder.mkdir(parents=True)
    (folder / "temporal.db").write_text("precious " * 100)
    wrap_temporal("echo disk I/O error; exit 1")
    sound_stat = os.stat
    monkeypatch.setattr(os, "stat", stat)
    with pytest.raises(Unavailable, match="disk I/O error"):
        async with embedded_server(folder):
            pass
    assert (folder / "temporal.db").read_text() == "precious " * 100


async def test_a_start_that_fails_once_is_tried_again(folder, wrap_temporal):
    wrap_temporal('[ -e tried ] || { touch tried; exit 1; }; exec "$REAL" "$@"')
    async with embedded_server(folder) as server:
        await start_workflow(server.address, "fresh")
    assert (folder / "tried").exists()


async def test_a_server_behind_a_wrapper_is_joined_and_stopped(folder, wrap_temporal):
    wrap_temporal('"$REAL" "$@"; exit')
    async with embedded_server(folder) as first, embedded_server(folder) as second:
        assert first == second
    await until(lambda: processes_in(folder) == [])


async def test_the_server_gets_the_name_and_home_that_a_containers_user_may_lack(folder, wrap_temporal, monkeypatch):
    wrap_temporal('[ "$USER" ] && [ "$HOME" ] && exec "$REAL" "$@"')
    monkeypatch.delenv("USER", raising=False)
    monkeypatch.setenv("HOME", "")
    async with embedded_server(folder) as server:
        await start_workflow(server.address, "nameless")


async def test_a_program_for_another_machine_is_blamed_and_not_the_folder(folder, wrap_temporal):
    wrap_temporal("").write_bytes(b"\xcf\xfa\xed\xfe")
    with pytest.raises(Unavailable, match=r"Cannot start .*temporal: Exec format error. Install the Temporal CLI"):
        async with embedded_server(folder):
            pass


async def test_a_file_in_place_of_the_folder_is_refused(tmp_path):
    (tmp_path / ".sojourn").touch()
    with pytest.raises(SojournError, match=r"Cannot run Temporal in .*File exists"):
        async with embedded_server(tmp_path / ".sojourn"):
            pass


async def test_a_temporary_server_leaves_nothing_behind(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    async with temporary_server(ui=True) as server:
        await start_workflow(server.address, "passing")
        assert "<html" in page_at(server.ui_url)
        assert "passing" in page_at(f"{server.ui_url}/api/v1/namespaces/default/workflows/passing")
    await until(lambda: servers_in(tmp_path) == [])
    assert os.listdir(tmp_path) == []  # noqa: PTH208
    assert caplog.messages == []


async def test_a_temporary_server_dies_with_its_owner(tmp_path):
    command = await Command.start(cwd=tmp_path)
    assert servers_in(tmp_path)
    await command.kill()
    await until(lambda: processes_in(tmp_path) == [])


async def test_a_temporary_server_that_dies_in_use_says_why(tmp_path, monkeypatch, wrap_temporal, caplog):
    monkeypatch.chdir(tmp_path)
    wrap_temporal('echo "out of memory"; exec "$REAL" "$@" >/dev/null 2>&1')
    async with temporary_server():
        server = dev_server.DevServer.find(tmp_path.stat())
        await server.stop()
    [said] = caplog.messages
    assert "died while in use" in said
    assert "out of memory" in said


async def test_a_temporary_server_that_cannot_start_says_why(wrap_temporal):
    wrap_temporal("echo 'out of\nmemory' >&2; exit 1")
    with pytest.raises(Unavailable, match="out of memory"):
        async with temporary_server():
            pass
