"""How long things take: a step, many sessions at once, and a command."""

import asyncio
import json
import subprocess
import sys
import time
from collections import defaultdict
from random import Random

from benchmarks.processes import ROOT, SOJOURN, BenchError, Process
from benchmarks.rig import Contender, Rig
from benchmarks.sizes import Sizes
from benchmarks.workload import Json

Workers = dict[Contender, Process]


async def steps(rig: Rig, sizes: Sizes) -> Json:
    """Time and worker CPU a step, in short sessions and in long ones."""
    workers = {contender: await rig.worker(contender) for contender in rig.contenders}
    # Each of the peer's model activities holds the transcript, so a long session would outgrow Temporal's history.
    # The bare step is left out to save time.
    lasting = {contender: worker for contender, worker in workers.items() if contender in ("floor", "sojourn")}
    return {
        "short": await _in_turns(rig, _rounds(workers, sizes.short_repeats), sizes.short_steps),
        "long": await _in_turns(rig, [lasting] * sizes.long_repeats, sizes.long_steps),
    }


async def throughput(rig: Rig, sizes: Sizes) -> Json:
    """Steps a second, with many short sessions on one worker."""
    workers, count = {contender: await rig.worker(contender) for contender in rig.contenders}, sizes.sessions_at_once
    await _in_turns(rig, [workers], 1, at_once=count)  # Opens their threads and connections.
    rounds = _rounds(workers, sizes.throughput_repeats)
    return {"sessions": count} | await _in_turns(rig, rounds, sizes.short_steps, at_once=count)


def _rounds(workers: Workers, count: int) -> list[Workers]:
    """The peer takes as long as all the rest together, so it is only in the first half."""
    quick = {contender: worker for contender, worker in workers.items() if contender != "peer"}
    return [workers if number < count / 2 else quick for number in range(count)]


async def _in_turns(rig: Rig, rounds: list[Workers], steps: int, *, at_once: int = 1) -> Json:
    """A sample of each contender from each round, in a shuffled order, since a shared machine's speed drifts."""
    samples: Json = defaultdict(lambda: defaultdict(list))
    for number, workers in enumerate(rounds):
        for contender, worker in Random(number).sample(list(workers.items()), len(workers)):
            for name, value in (await rig.timed(contender, worker, steps, at_once=at_once)).items():
                samples[contender][name].append(value)
    return {"steps": steps, **samples}


async def replay(rig: Rig, sizes: Sizes) -> Json:
    """`sojourn replay --recorded`, against running the same sessions side by side."""
    worker, count = await rig.worker("sojourn", warm=False), sizes.replayed_sessions
    await rig.run("sojourn", 1, agent="forgetter")
    ran = await rig.timed("sojourn", worker, sizes.short_steps, at_once=count)
    await worker.stop()
    command = [SOJOURN, "replay", "benchmarks.contenders.sojourn", "--agent", "reader", "--recorded", "--json"]
    began = time.perf_counter()
    done = await asyncio.to_thread(subprocess.run, command, env=rig.environment, cwd=ROOT, stdout=subprocess.PIPE)
    seconds = time.perf_counter() - began
    if [row["outcome"] for row in json.loads(done.stdout or "[]")] != ["same"] * count:
        raise BenchError("Not every session was replayed as it went.")
    figures = {"sessions": count, "steps": sizes.short_steps, "replay_seconds": seconds}
    return figures | {"run_seconds": ran["ms"] * sizes.short_steps * count / 1000}


async def startup(rig: Rig, sizes: Sizes) -> Json:
    """`sojourn ls`, against importing Temporal's client."""
    worker = await rig.worker("sojourn")
    await asyncio.gather(*(rig.run("sojourn", 1) for _ in range(sizes.short_steps - 1)))
    await worker.stop()
    commands = {
        "ls_ms": [SOJOURN, "ls"],
        "import_ms": [sys.executable, "-c", "import temporalio.client"],
    }
    samples: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(1 + sizes.timing_repeats):
        for name, command in commands.items():
            samples[name].append(await milliseconds_for(command, rig))
    return {"sessions": sizes.short_steps} | {name: after_warming for name, (_, *after_warming) in samples.items()}


async def milliseconds_for(command: list[str], rig: Rig) -> float:
    began = time.perf_counter()
    child = await asyncio.create_subprocess_exec(
        *command, cwd=rig.folder, env=rig.environment, stdout=asyncio.subprocess.DEVNULL
    )
    if await child.wait():
        raise BenchError(f"`{' '.join(command)}` failed; its own error is above.")
    return 1000 * (time.perf_counter() - began)
