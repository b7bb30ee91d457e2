"""What losing a worker costs: in cached tokens, and in time."""

import asyncio
import time
from pathlib import Path

from benchmarks import workload
from benchmarks.processes import BenchError
from benchmarks.rig import Contender, Rig
from benchmarks.sizes import Sizes
from benchmarks.workload import Json
from sojourn.testing import Prompt, Reply, ScriptedModel, call, say


async def cache(rig: Rig, sizes: Sizes) -> Json:
    """Prompt tokens by kind, on the scripted model's own bill, as workers are replaced and windows compacted."""
    steps = sizes.long_steps

    def next_page(prompt: Prompt) -> Reply:
        return call("read", page=prompt.position + 1, of=steps) if prompt.position < steps else say(workload.LAST_WORDS)

    model = ScriptedModel(next_page, name=workload.MODEL)
    with model.serve() as url:
        settings = {"ANTHROPIC_BASE_URL": url, "BENCH_ANNOUNCE_EVERY": str(steps // (sizes.restarts + 1))}
        worker = await rig.worker("sojourn", warm=False, **settings)

        async def restart() -> None:
            nonlocal worker
            for _ in range(sizes.restarts):
                await worker.line()
                await worker.stop()
                worker = await rig.worker("sojourn", warm=False, **settings)

        session, _ = await asyncio.gather(rig.run("sojourn", steps, agent="forgetter"), restart())
    compactions = (await rig.sessions.status(session)).compactions
    return {"steps": steps, "restarts": sizes.restarts, "compactions": compactions, "tokens": dict(model.usage)}


async def recovery(rig: Rig, sizes: Sizes) -> Json:
    """Seconds from SIGKILL, inside a session's last tool call, until a second worker has finished the session."""
    fuses: dict[Contender, Path] = {
        contender: rig.folder / f"{contender}.fuse" for contender in rig.contenders if contender in ("sojourn", "peer")
    }
    pairs = {
        contender: [await rig.worker(contender, BENCH_FUSE=str(fuse)) for _ in range(2)]
        for contender, fuse in fuses.items()
    }

    async def seconds_lost(contender: Contender) -> float:
        fuses[contender].touch()
        session = asyncio.create_task(rig.run(contender, sizes.short_steps))
        deaths = [asyncio.create_task(worker.child.wait()) for worker in pairs[contender]]
        await asyncio.wait([session, *deaths], return_when=asyncio.FIRST_COMPLETED)
        killed = time.perf_counter()
        await session
        if sum(death.done() for death in deaths) != 1:
            raise BenchError(f"Exactly one of the two {contender} workers should have died.")
        return time.perf_counter() - killed

    # Together, since both spend the time waiting for a time-out.
    return dict(zip(fuses, await asyncio.gather(*map(seconds_lost, fuses)), strict=True))
