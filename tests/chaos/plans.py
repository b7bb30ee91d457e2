"""What a seed decides: the work of each job, and what people and senders will say to it."""

from dataclasses import dataclass, field
from itertools import count, islice

from tests.chaos import files

KINDS = (
    *("effects", "approvals", "compaction", "subagents", "tight", "hooks", "handoffs", "mcp"),
    *("events", "webhooks", "queues", "workspaces", "forks", "rewinds", "quotas", "batches"),
)
RULINGS = ("approve", "approve", "edit", "deny")
ROUTES = ("callback", "webhook", "client")
WRITES = ("upsert", "charge", "refund", "launch")
PAGE_BYTES = 8_000
LARGEST_CHARGE = 1_000
"""A hook blocks any more."""
POOL_USD, AT_ONCE = 0.15, 2
"""What the sessions of one quota or one batch may spend, and how many of them may work together."""
POOLED_MAX_TOKENS = 2_500
LARGEST_RESERVATION_USD = 0.07
"""For a reply of that length, with room to spare."""


@dataclass(frozen=True)
class Call:
    tool: str
    ref: str
    """Names this call in the ledger and in requests, without relying on any of Sojourn's ids."""
    amount: int
    fate: str | None = None
    """A refund's ruling, the route of a launch's result, a command's text, or `block`."""


@dataclass
class Script:
    """What the model does once it has been given `task`."""

    ref: str
    agent: str
    steps: list[list[Call]]
    first: int = 0
    """The checkpoint that a fork or a rewind starts it from."""

    @property
    def task(self):
        return f"Do {self.ref} now."

    @property
    def reply(self):
        return f"Finished {self.ref}."

    @property
    def calls(self):
        return [call for step in self.steps for call in step]


@dataclass
class Plan:
    """A job: one or more sessions with one owner, and one bill."""

    id: str
    kind: str
    starts: dict[str, Script] = field(default_factory=dict)
    """By the id of the session."""
    scripts: list[Script] = field(default_factory=list)
    """Those, and then the scripts of subagents, successors, forks and rewinds."""
    limits: dict[str, float] = field(default_factory=lambda: {"usd": 5})
    pooled: bool = False
    endings: tuple[str, ...] = ("done",)
    output_tokens: int = 100
    messages: dict[str, float] = field(default_factory=dict)
    """Each message's text, and the seconds to wait before sending it."""

    @property
    def calls(self):
        return [call for script in self.scripts for call in script.calls]

    @property
    def branch(self):
        """The script that follows a fork or a rewind."""
        return self.scripts[-1] if self.kind in ("forks", "rewinds") else None


def dealt(deck, rng):
    """Without end, shuffled whenever it runs out. Each card comes before any repeat, so a short run has them all."""
    yield from rng.sample(distinct := list(dict.fromkeys(deck)), len(distinct))
    while True:
        yield from rng.sample(deck, len(deck))


def make_plans(sessions, rng, kinds=KINDS):
    """Jobs that start at least that many sessions. Subagents, successors, forks and continuations come on top."""
    plans, deck = [], dealt(kinds, rng)
    fates = {"refund": dealt(RULINGS, rng), "launch": dealt(ROUTES, rng), "bash": files.commands(rng)}
    while sum(len(plan.starts) for plan in plans) < sessions:
        plans.append(_plan(Plan(f"job-{len(plans)}", next(deck)), fates, rng))
    return plans


def _plan(plan, fates, rng):
    refs = (f"{plan.id}#{serial}" for serial in count())

    def script(agent, *shape, ref=None, first=0):
        plan.scripts.append(made := Script(ref or next(refs), agent, [], first))
        made.steps = [[call(tool) for tool in step.split()] for step in shape]
        return made

    def call(tool):
        ref = next(refs)
        match tool:
            case "page":
                return Call("look", ref, PAGE_BYTES)
            case "overcharge":
                return Call("charge", ref, LARGEST_CHARGE + 1, "block")
            case "delegate":
                script("analyst", rng.choice(["look charge", "upsert refund"]), ref=ref)
            case "handoff":
                script("senior", "overcharge charge", ref=ref)
        return Call(tool, ref, rng.randrange(10, 100), next(fates[tool]) if tool in fates else None)

    def start(agent, *shape, suffix=""):
        plan.starts[plan.id + suffix] = script(agent, *shape)

    def send(number, longest_gap):
        plan.messages |= {f"(note {ref})": rng.uniform(0, longest_gap) for ref in islice(refs, number)}

    match plan.kind:
        case "effects":
            start("desk", "look upsert", "charge", "upsert charge")
        case "approvals":
            start("desk", "refund", "charge refund refund refund")
        case "compaction":
            start("reader", "page charge", "page", "page page", "refund")
        case "subagents":
            start("desk", "delegate delegate", "charge")
        case "tight":
            start("desk", "charge", rng.choice(["look", "delegate"]), "upsert", "charge")
            plan.output_tokens, plan.endings = 2_000, ("done", "budget")
            plan.limits |= rng.choice([{"usd": rng.randrange(4, 20) / 100}, {"tokens": rng.randrange(12, 40) * 1_000}])
        case "hooks":
            start("guard", "charge overcharge", "refund")
        case "handoffs":
            start("guard", "charge", "handoff")
            plan.endings = ("done", "handed_off")
        case "mcp":
            start("remote", "look upsert", "charge", "upsert charge", "charge")
        case "events":
            start("desk", "launch launch", "launch charge")
        case "webhooks" | "queues":
            start("desk", "charge")
            send(4, longest_gap=8)
            return plan
        case "workspaces":
            start("coder", *["bash"] * 6)
        case "forks" | "rewinds":
            start("coder", *["bash charge"] * 3)
            script("coder", "bash charge", first=rng.randrange(3))
            plan.endings = ("stopped",) if plan.kind == "rewinds" else ("done",)
            return plan
        case "quotas" | "batches":
            agent = "metered" if plan.kind == "quotas" else "batched"
            for number in range(1, AT_ONCE + 2):
                start(agent, "charge", "upsert", suffix=f".{number}")
            if plan.kind == "batches":
                start(agent, "charge", suffix=".then")
            plan.pooled, plan.output_tokens = True, rng.choice([100, 100, 2_000])
            plan.endings = ("done", "stopped" if plan.kind == "quotas" else "budget")
            return plan
    send(rng.randrange(3), longest_gap=4)
    return plan
