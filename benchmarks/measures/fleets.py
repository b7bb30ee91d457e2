"""Quotas and batches: what they cost, and whether they hold."""

import asyncio
import signal
import time
from datetime import UTC, datetime

from benchmarks import workload
from benchmarks.measures.endurance import POLL_SECONDS, park
from benchmarks.measures.footprint import ACTIONS
from benchmarks.processes import BenchError, Process
from benchmarks.rig import Rig, s3_server
from benchmarks.sizes import Sizes
from benchmarks.workload import Json
from sojourn import Batch, Start
from sojourn.agent.models import facts_of
from sojourn.core.contracts import KEEPER
from sojourn.core.pools import Pool, PoolId
from sojourn.core.pricing import bill
from sojourn.journal.pools import key_of, pool_in

BATCH_WIDTH = 100
USD_FOR_EACH = 0.1
"""Of `ceiling`'s sessions: a small part of what each wants."""
SPENT_OUT = 0.03
"""A quota that one reservation fits, until a few calls have been made."""


async def _worker(rig: Rig, *, warm: bool = True, **settings: str) -> Process:
    return (await rig.worker("sojourn", warm=warm, **settings)).ignore_output()


async def quota(rig: Rig, sizes: Sizes) -> Json:
    """Time a step on S3, with many sessions of one owner under a dollar quota and under none."""
    figures: Json = {"sessions": sizes.sessions_at_once, "steps": sizes.short_steps, "reader": [], "metered": []}
    with s3_server() as server:
        worker = await _worker(rig, SOJOURN_STORE=server.new_location(), **server.environment)
        await rig.timed("sojourn", worker, 1, at_once=sizes.sessions_at_once, agent="metered")
        for agent in ("reader", "metered", "metered", "reader") * sizes.quota_repeats:
            timed = await rig.timed("sojourn", worker, sizes.short_steps, at_once=sizes.sessions_at_once, agent=agent)
            figures[agent].append(timed["ms"])
        await worker.stop()
    return figures


async def ceiling(rig: Rig, sizes: Sizes) -> Json:
    """The true bill of sessions that want far more than their quota, while their two workers are killed in turn."""
    usd = USD_FOR_EACH * sizes.capped_sessions
    settings = {"BENCH_QUOTA_USD": str(usd)}
    workers = [await _worker(rig, warm=False, **settings) for _ in range(2)]
    task = f"{workload.slowly(0.2)} {workload.task(100)}"
    await asyncio.gather(*(rig.sessions.start("capped", task) for _ in range(sizes.capped_sessions)))
    for kill in range(sizes.kills):
        while (await _dollars(rig)).used("ever") < usd * 0.8 * (kill + 1) / sizes.kills:  # noqa: ASYNC110
            await asyncio.sleep(POLL_SECONDS)
        await workers[kill % 2].stop(signal.SIGKILL)
        workers[kill % 2] = await _worker(rig, warm=False, **settings)
    while len((pool := await _dollars(rig)).line) < sizes.capped_sessions or pool.holds:  # noqa: ASYNC110
        await asyncio.sleep(POLL_SECONDS)
    price = facts_of(workload.MODEL).price
    assert price
    return {
        "sessions": sizes.capped_sessions,
        "kills": sizes.kills,
        "quota_usd": usd,
        "billed_usd": bill(await rig.mock_usage(), price).usd,
        "charged_usd": pool.used("ever"),
        "least_reservation_usd": min(stake.amount for stake in pool.line),
    }


async def _dollars(rig: Rig) -> Pool:
    id = PoolId(unit="usd", scope="owner")
    return pool_in(await rig.sessions.store.get(key_of(id)), id, datetime.now(UTC))


async def handover(rig: Rig, sizes: Sizes) -> Json:
    """From one session's last reply to the first of the next in line, against a new session's time to its first."""
    await _worker(rig)
    await rig.run("sojourn", 1, agent="narrow")
    figures: Json = {"new_ms": [], "next_ms": []}
    for _ in range(sizes.timing_repeats):
        began = time.time()
        figures["new_ms"].append(1000 * ((await _replies(rig, await rig.run("sojourn", 1)))[0] - began))
        pair = await asyncio.gather(*(rig.run("sojourn", sizes.short_steps, agent="narrow") for _ in range(2)))
        first, second = sorted([await _replies(rig, session) for session in pair])
        if second[0] < first[-1]:
            raise BenchError("Two sessions worked at once under a quota of one.")
        figures["next_ms"].append(1000 * (second[0] - first[-1]))
    return figures


async def _replies(rig: Rig, session: str) -> list[float]:
    entries = rig.sessions.entries(session)
    return [entry.header.at.timestamp() async for entry in entries if entry.event.kind == "reply"]


async def queued(rig: Rig, sizes: Sizes) -> Json:
    """The worker's CPU and Temporal's actions, while many sessions wait for next month's money."""
    worker = await _worker(rig, BENCH_QUOTA_USD=str(SPENT_OUT))
    await park(rig, "capped", 100, "queued", range(sizes.waiting_sessions))
    await asyncio.sleep(sizes.idle_seconds)
    events = await _session_events(rig)
    actions, cpu, began = await _keeper_actions(rig), worker.cpu_seconds, time.perf_counter()
    await asyncio.sleep(sizes.queued_seconds)
    cpu, actions = worker.cpu_seconds - cpu, await _keeper_actions(rig) - actions
    seconds = time.perf_counter() - began
    actions += await _session_events(rig) - events
    return {"sessions": sizes.waiting_sessions, "seconds": seconds, "cpu_seconds": cpu, "actions": actions}


async def _session_events(rig: Rig) -> int:
    """Any new event in a session's history is taken for an action."""
    client, found = rig.sessions.client, "WorkflowType = 'AgentSession'"
    ids = {run.id async for run in client.list_workflows(found)}
    return sum([(await client.get_workflow_handle(id).describe()).history_length for id in ids])


async def _keeper_actions(rig: Rig) -> int:
    histories = rig.sessions.client.list_workflows(f"WorkflowType = '{KEEPER}'").map_histories()
    return sum([event.event_type in ACTIONS async for history in histories for event in history.events])


async def batch(rig: Rig, sizes: Sizes) -> Json:
    """One-step sessions a second, as a batch on one budget and started directly."""
    await _worker(rig)
    count, gate = sizes.batch_sessions, asyncio.Semaphore(BATCH_WIDTH)

    async def one() -> None:
        async with gate:
            await rig.run("sojourn", 0)

    async def directly(count: int) -> float:
        began = time.perf_counter()
        await asyncio.gather(*(one() for _ in range(count)))
        return time.perf_counter() - began

    await directly(count // 10)
    before, began = await directly(count // 2), time.perf_counter()
    id = await rig.sessions.batch("reader", Batch([Start(workload.task(0))] * count, usd=1e6, running=BATCH_WIDTH))
    await rig.sessions.handle(id).result()
    seconds = time.perf_counter() - began
    if not (status := await rig.sessions.batch_status(id)).finished:
        raise BenchError(f"The batch did not finish: {status.closed}")
    return {"sessions": count, "batch_seconds": seconds, "direct_seconds": before + await directly(count // 2)}
