"""What a long reply costs: in the worker's CPU, and in Temporal's actions."""

import time

import anthropic

from benchmarks import workload
from benchmarks.measures.footprint import history_totals
from benchmarks.rig import Rig
from benchmarks.sizes import Sizes
from benchmarks.workload import Json

LONG_FAILOVER = "60s"


async def long_call(rig: Rig, sizes: Sizes) -> Json:
    """Worker CPU for a whole session with one 60 KB call, against the SDK's stream helper on that one reply."""
    worker, figures = await rig.worker("sojourn"), {"sojourn_ms": list[float](), "helper_ms": list[float]()}
    task = f"{workload.COPIOUSLY} {workload.task(1)}"
    async with anthropic.AsyncAnthropic(api_key="unused", base_url=rig.environment["ANTHROPIC_BASE_URL"]) as client:
        for _ in range(sizes.timing_repeats):
            before = worker.cpu_seconds
            await rig.run("sojourn", 1, manner=workload.COPIOUSLY)
            figures["sojourn_ms"].append(1000 * (worker.cpu_seconds - before))
            before = time.process_time()
            helper = client.messages.stream(
                model=workload.MODEL, max_tokens=1, messages=[{"role": "user", "content": task}]
            )
            async with helper as stream:
                await stream.get_final_message()
            figures["helper_ms"].append(1000 * (time.process_time() - before))
    return figures


async def actions(rig: Rig, sizes: Sizes) -> Json:
    """Temporal actions for a step whose reply is slow, heartbeats included, by default and with a long failover."""

    async def of_a_session(steps: int) -> int:
        before = await rig.heartbeats()
        session = await rig.run("sojourn", steps, manner=workload.slowly(sizes.slow_reply_seconds))
        return (await history_totals(rig, session))["actions"] + await rig.heartbeats() - before

    figures: Json = {"seconds": sizes.slow_reply_seconds}
    for name, failover in (("default", ""), ("long_failover", LONG_FAILOVER)):
        worker = await rig.worker("sojourn", SOJOURN_FAILOVER=failover)
        figures[name] = (await of_a_session(3) - await of_a_session(1)) / 2
        await worker.stop()
    return figures
