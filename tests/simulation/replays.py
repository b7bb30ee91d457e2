"""`python -m tests.simulation.replays FIRST COUNT`: replay simulated sessions on the app that ran them."""

import asyncio
import sys
from dataclasses import replace

from sojourn.replay.replays import replay_all
from sojourn.replay.selection import cards_of
from sojourn.store.in_memory import InMemoryStore
from tests.simulation.plan import FAULTS, OPERATIONS, Plan
from tests.simulation.simulation import simulate

SAME_APP = {*OPERATIONS, *FAULTS} - {"deploy", "bad_deploy", "damage"}


def outcomes(seed, kinds):
    """Of recorded replays of that seed's sessions, with only those kinds of disturbance."""
    plan = Plan.of(seed)
    disturbances = tuple(each for each in plan.disturbances if each.kind in kinds)
    simulation = simulate(replace(plan, disturbances=disturbances, for_replay=True))
    assert not simulation.failure
    store, app = InMemoryStore(simulation.workers.data, "simulated"), simulation.workers.latest.app

    async def replayed():
        return await replay_all(app, store, await cards_of(store, list(app.agents), None), recorded=True)

    return [(each.outcome, each.detail) for each in asyncio.run(replayed())]


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for name, kinds in {"undisturbed": (), "with operations": OPERATIONS, "with faults too": SAME_APP}.items():
        found = [(seed, outcome) for seed in range(first, first + count) for outcome, _ in outcomes(seed, kinds)]
        others = [seed for seed, outcome in found if outcome != "same"]
        print(f"{name}: {len(others)} of {len(found)} are not the same {others}", flush=True)
