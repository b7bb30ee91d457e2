"""All that a seed decides in advance, and making a plan that fails as small as it can be."""

from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

FAULTS = {
    "kill": 10,
    "freeze": 10,
    "lose_result": 6,
    "deploy": 5,
    "bad_deploy": 1,
    "store_outage": 4,
    "worker_outage": 2,
    "new_run": 6,
    "api_fault": 6,
    "tool_fault": 6,
    "hook_fault": 1,
    "bad_signal": 1,
    "damage": 0.05,
    "terminate": 0.05,
}
OPERATIONS = {
    "message": 3,
    "pause": 1,
    "compact": 1,
    "rewind": 1,
    "set_limits": 3,
    "authorize": 1,
    "decide_wrongly": 1,
    "stop": 0.1,
    "cancel": 0.05,
}
"""Each with its weight. A seed uses only some of them, so that the rare ones get their turn."""


class Disturbance(NamedTuple):
    at: int
    """How many points have gone by: calls to the store, and the ends of activities, requests and tools."""
    kind: str
    seed: int


@dataclass(frozen=True)
class Plan:
    seed: int
    steps: int
    """About how many the model takes before it finishes."""
    disturbances: tuple[Disturbance, ...]
    old_rules: bool = False
    for_replay: bool = False
    """A replay needs every result, and has no quotas."""

    @property
    def fleet(self):
        """Whether several sessions draw on the same pools."""
        return self.seed % 8 == 3 and not (self.old_rules or self.for_replay)

    @classmethod
    def of(cls, seed, *, old_rules=False):
        random = Random(seed)
        weights = {kind: weight for kind, weight in (FAULTS | OPERATIONS).items() if random.random() < 0.6}
        weights, gap, at, disturbances = weights or FAULTS, random.choice([2, 2, 3, 3, 5, 10, 40]), 0, []
        for kind in random.choices(list(weights), list(weights.values()), k=random.randint(4, 600 // gap)):
            at += random.randrange(2 * gap)
            disturbances.append(Disturbance(at, kind, random.getrandbits(32)))
        return cls(seed, random.randint(2, 10), tuple(disturbances), old_rules)


def shrunk(plan, fails):
    """A plan that still fails, and would not without any one of its disturbances, nor with fewer steps."""
    size = len(plan.disturbances)
    while size:
        before, start = plan, 0
        while start < len(plan.disturbances):
            without = replace(plan, disturbances=plan.disturbances[:start] + plan.disturbances[start + size :])
            plan, start = (without, start) if fails(without) else (plan, start + size)
        size = size // 2 if size > 1 else int(plan != before)
    return next(filter(fails, (replace(plan, steps=steps) for steps in range(plan.steps))), plan)
