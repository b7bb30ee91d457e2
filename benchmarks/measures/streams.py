"""Replies that take seconds to arrive, as real ones do: how many a worker can follow, and what it does with more."""

import asyncio

from benchmarks import workload
from benchmarks.processes import Process
from benchmarks.rig import Rig, s3_server
from benchmarks.sizes import Sizes
from benchmarks.workload import Json
from sojourn import Status
from sojourn.core import contracts

STEPS = 5
OVERLOAD_STEPS = 3


async def streams(rig: Rig, sizes: Sizes) -> Json:
    """Worker CPU a step with paced replies, and then the calls that a worker loses with far too many sessions."""
    figures: Json = {"reply_seconds": sizes.paced_reply_seconds}
    with s3_server() as server:
        stores = {"folder": {}, "s3": {"SOJOURN_STORE": server.new_location(), **server.environment}}
        for store, settings in stores.items():
            worker = (await rig.worker("sojourn", **settings)).ignore_output()
            figures[store] = {
                "usual": await _followed(rig, worker, sizes.paced_sessions, STEPS, sizes.paced_reply_seconds),
                "overload": await _followed(
                    rig, worker, sizes.overload_sessions, OVERLOAD_STEPS, sizes.paced_reply_seconds
                ),
            }
            await worker.stop()
    return figures


async def _followed(rig: Rig, worker: Process, sessions: int, steps: int, reply_seconds: float) -> Json:
    """Their starts are spread over the time of one reply."""
    clock, manner = asyncio.get_running_loop().time, workload.paced(reply_seconds / workload.REPLY_EVENTS)

    async def session(number: int) -> tuple[float, bool]:
        await asyncio.sleep(reply_seconds * number / sessions)
        began = clock()
        name = await rig.run("sojourn", steps, manner=manner)
        status = contracts.unpack(Status, await rig.sessions.handle(name).result())
        return clock() - began, status.spent.unconfirmed_usd > 0

    before = worker.cpu_seconds
    seconds, lost = zip(*await asyncio.gather(*map(session, range(sessions))), strict=True)
    return {
        "sessions": sessions,
        "cpu_ms": 1000 * (worker.cpu_seconds - before) / (sessions * steps),
        "step_seconds": sum(seconds) / (sessions * steps),
        "with_lost_calls": sum(lost),
    }
