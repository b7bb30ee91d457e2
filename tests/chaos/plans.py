"""What a seed decides: the work of each session, what people will say to it, and the order of the faults."""

from dataclasses import dataclass, field
from itertools import count

KINDS = ("effects", "approvals", "compaction", "subagents", "tight")
FAULTS = ("kill",) * 2 + ("freeze",) * 2 + ("server",) + ("store",) * 2 + ("streams",) * 3
RULINGS = ("approve", "approve", "edit", "deny")
PAGE_BYTES = 8_000


@dataclass(frozen=True)
class Call:
    tool: str
    ref: str
    """Names this call in the ledger and in requests, without relying on any of Sojourn's ids."""
    amount: int
    ruling: str


@dataclass
class Plan:
    id: str
    agent: str = "desk"
    steps: list[list[Call]] = field(default_factory=list)
    delegated: dict[str, list[list[Call]]] = field(default_factory=dict)
    """The steps of each subagent, by the `ref` of the call that starts it."""
    limits: dict[str, float] = field(default_factory=lambda: {"usd": 5})
    output_tokens: int = 100
    messages: dict[str, float] = field(default_factory=dict)
    """Each message's text, and the seconds to wait before sending it."""

    @property
    def calls(self):
        return [call for steps in (self.steps, *self.delegated.values()) for step in steps for call in step]


def dealt(deck, number, rng):
    """From a deck that is shuffled whenever it runs out, so that even a short run has every card."""
    cards = []
    while len(cards) < number:
        cards += rng.sample(deck, len(deck))
    return cards[:number]


def make_plans(number, rng):
    return [_plan(f"job-{index}", kind, rng) for index, kind in enumerate(dealt(KINDS, number, rng))]


def _plan(job, kind, rng):
    plan, serials = Plan(job), count()

    def steps(*shape):
        return [[call(tool) for tool in step.split()] for step in shape]

    def call(tool):
        amount = PAGE_BYTES if (kind, tool) == ("compaction", "look") else rng.randrange(10, 100)
        return Call(tool, f"{job}.{next(serials)}", amount, rng.choice(RULINGS))

    match kind:
        case "effects":
            plan.steps = steps("look upsert", "charge", "upsert charge")
        case "approvals":
            plan.steps = steps("refund", "charge refund refund")
        case "compaction":
            plan.agent, plan.steps = "reader", steps("look charge", "look", "look look", "refund")
        case "subagents":
            plan.steps = steps("delegate delegate", "charge")
        case "tight":
            plan.steps = steps("charge", rng.choice(["look", "delegate"]), "upsert", "charge")
            plan.output_tokens = 2_000
            plan.limits |= rng.choice([{"usd": rng.randrange(4, 20) / 100}, {"tokens": rng.randrange(12, 40) * 1_000}])
    for delegation in (each for each in plan.calls if each.tool == "delegate"):
        plan.delegated[delegation.ref] = steps(rng.choice(["look charge", "upsert refund"]))
    plan.messages = {f"(note {job}.{index})": rng.uniform(0, 4) for index in range(rng.randrange(3))}
    return plan
