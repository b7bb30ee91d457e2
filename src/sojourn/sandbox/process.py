"""Running one script under `supervisor.sh`, and leaving no process behind however it ends."""

import asyncio
import os
import re
import signal
import socket
from collections.abc import Coroutine
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sojourn.core.text import line
from sojourn.sandbox.isolation import Isolation, SandboxFailed, script
from sojourn.sandbox.output import Output, collecting, drain

TIMED_OUT, KILLED = 124, 137
_SUPERVISOR = script("supervisor.sh")
_MAX_REPORT_BYTES = 5 << 20
_REPORT = re.compile(rb"(?:(?P<group>\d{1,9})\n(?:(?P<code>\d{1,3}) (?P<left>[01])\n(?P<saved>.*))?)?", re.DOTALL)


@dataclass(frozen=True)
class Ended:
    exit_code: int
    timed_out: bool
    left_processes: bool
    saved: bytes
    """What `shell.sh` saved, if anything."""


async def execute(
    isolation: Isolation,
    program: str,
    given: bytes,
    output: Output,
    limit: timedelta,
    network: AbstractAsyncContextManager[None] | None = None,
) -> Ended:
    """Run bash's `program` with `given` as its input. `network` is entered once the sandbox stands."""
    stack, loop, report = isolation.stack, asyncio.get_running_loop(), Output(_MAX_REPORT_BYTES)
    control, their_control = map(stack.enter_context, socket.socketpair())
    control.setblocking(False)
    reading, writing = os.pipe()
    stack.callback(os.close, reading)
    stack.callback(os.close, writing)
    parts = (_SUPERVISOR.encode(), b"\0", program.encode(), b"\0", given)
    arguments = ("bash", str(isolation.pass_file(*parts)), isolation.scratch)
    starting = asyncio.create_subprocess_exec(
        *(*isolation.bash(), "--norc", "-c", 'read -rd "" -u "$1" __; eval "$__"', *arguments),
        stdin=their_control.fileno(),
        stdout=writing,
        stderr=writing,
        pass_fds=isolation.descriptors,
        env={},  # Whatever bwrap is given stays readable in /proc.
        cwd="/",
        start_new_session=True,
    )
    started = asyncio.create_task(starting)
    ready = timed_out = False

    async def end() -> None:
        process = await started
        with suppress(OSError):
            control.shutdown(socket.SHUT_WR)
        if process.returncode is None:
            # The whole group, because a child of bwrap's that is not yet under way would wait for it for ever.
            with suppress(ProcessLookupError):
                if not (ready and _killed(isolation, process.pid)):
                    os.killpg(process.pid, signal.SIGKILL)
        await process.wait()

    try:
        with collecting(reading, output):
            try:
                async with asyncio.timeout(limit.total_seconds()):
                    process = await asyncio.shield(started)
                    their_control.close()
                    if ready := bool(await loop.sock_recv(control, 100)):
                        async with network or nullcontext():
                            await loop.sock_sendall(control, b"\n")
                            with collecting(control.fileno(), report):
                                await process.wait()
            except TimeoutError:
                timed_out = True
            finally:
                await _finish(end())
    finally:
        drain(control.fileno(), report)
        found = _REPORT.match(bytes(report))
        assert found
        if found["group"]:
            await _finish(isolation.wait(int(found["group"])))
    if timed_out:
        return Ended(TIMED_OUT, True, False, b"")
    if not ready:
        raise SandboxFailed(isolation.explain(line(bytes(output).decode(errors="replace"), 500)))
    return Ended(int(found["code"] or KILLED), False, found["left"] == b"1", found["saved"] or b"")


def _killed(isolation: Isolation, pid: int) -> bool:
    """False if the worker lacks what that takes, such as a descriptor to look for the supervisor with."""
    with suppress(OSError):
        isolation.kill(pid)
        return True
    return False


async def _finish(work: Coroutine[Any, Any, None]) -> None:
    """See it through, however often the caller is cancelled meanwhile."""
    task, cancelled = asyncio.create_task(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    task.result()
    if cancelled:
        raise cancelled
