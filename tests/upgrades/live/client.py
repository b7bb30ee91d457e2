"""A program written for 253ae4e, and run on it: `client.py before` an upgrade of the workers, and `client.py after`."""

import asyncio
import os
import sys
from pathlib import Path

import sojourn
from sojourn import Sessions

PREFIX = os.environ["SOJOURN_TASK_QUEUE"]
"""Of each id, since tests share a server."""


async def before(sessions):
    for name in ("model", "once", "idempotent", "approval", "wait", "subagent", "idle", "compacted"):
        await sessions.start("desk", f"Do {name}.", id=PREFIX + name, keep_open=name == "idle")
    await until(sessions, "approval", lambda status: status.pending)
    await until(sessions, "compacted", lambda status: status.pending and status.compactions)
    await until(sessions, "idle", lambda status: status.state == "idle")


async def after(sessions):
    for name in ("approval", "compacted"):
        [request] = (await until(sessions, name, lambda status: status.pending)).pending
        await sessions.approve(request.session, request.id, by="ann")
    for name in ("wait", "idle"):
        await sessions.send(PREFIX + name, "Go on.")
    await until(sessions, "idle", lambda status: status.state == "idle" and status.turns == 2)
    await sessions.stop(PREFIX + "idle")
    [request] = (await until(sessions, "once", lambda status: status.pending)).pending
    await sessions.resolve(request.session, request.id, "happened", by="ann")


async def until(sessions, name, condition):
    async for status in sessions.changes(PREFIX + name):
        if condition(status):
            return status
    raise AssertionError(f"{name} closed first: {status!r}")


async def main(when):
    assert Path(sojourn.__file__).is_relative_to(Path.cwd()), "This is not the released code."
    async with Sessions.connect() as sessions:
        await {"before": before, "after": after}[when](sessions)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
