"""All that a run leaves to be judged, as plain data, and how often it took each path."""

from collections import Counter
from dataclasses import dataclass, field

from sojourn.core.errors import SojournError


@dataclass
class Session:
    """Sojourn's own account of one session."""

    id: str
    stop_reason: str | None
    detail: str | None = None
    audit_fault: str | None = None
    usd: float = 0
    unconfirmed_usd: float = 0
    messages: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)


@dataclass
class Job:
    """A tree of sessions, the root first, beside what the harness and the provider know of it."""

    sessions: list[Session]
    limits: dict[str, float]
    billed: dict[str, float]
    writes: list[str]
    """The calls with side effects that the root has to make if it is to finish."""
    invalid_requests: list[str] = field(default_factory=list)

    @property
    def root(self):
        return self.sessions[0]


@dataclass
class Evidence:
    jobs: list[Job]
    ledger: list[dict]
    decisions: list[dict]
    messages: list[dict]
    surprises: list[str] = field(default_factory=list)
    faults: list[dict] = field(default_factory=list)
    broken_replies: int = 0

    @property
    def sessions(self):
        return [session for job in self.jobs for session in job.sessions]

    def runs_of(self, *tools):
        return [run for run in self.ledger if run["tool"] in tools]

    def counts(self):
        repeats = Counter((run["tool"], run["ref"]) for run in self.ledger)
        return Counter(
            [
                *("sessions" for _ in self.jobs),
                *("subagents" for job in self.jobs for _ in job.sessions[1:]),
                *(f"sessions closed as {job.root.stop_reason}" for job in self.jobs),
                *("sessions with unconfirmed spend" for job in self.jobs if job.root.unconfirmed_usd),
                *(path for session in self.sessions for path in session.paths),
                *(f"faults: {fault['kind']}" for fault in self.faults),
                *("faults with a session open" for fault in self.faults if fault["open"]),
                *("replies broken" for _ in range(self.broken_replies)),
                *(f"decisions: {decision['ruling']}" for decision in self.decisions),
                *(f"tool runs: {run['tool']}" for run in self.ledger),
                *(f"calls run more than once: {tool}" for (tool, _), runs in repeats.items() if runs > 1),
                *("messages acknowledged" for message in self.messages if message["acknowledged"]),
                *("messages shown to the model" for message in self.messages if message["shown"]),
            ]
        )


async def read_job(sessions, plan, model):
    try:
        tree = [await _read_session(sessions, node.status) for node in (await sessions.tree(plan.id)).walk()]
    except SojournError as error:
        tree = [Session(plan.id, stop_reason=None, detail=str(error))]
    calls = [call for step in plan.steps for call in step if (call.tool, call.ruling) != ("refund", "deny")]
    return Job(
        sessions=tree,
        limits=plan.limits,
        billed={"usd": model.usd, "tokens": model.usage.total()},
        writes=[call.ref for call in calls if call.tool in ("upsert", "charge", "refund")],
        invalid_requests=model.violations,
    )


async def _read_session(sessions, status):
    events = [entry.event async for entry in sessions.entries(status.id)]
    verified = await sessions.verify(status.id)
    return Session(
        id=status.id,
        stop_reason=status.stop_reason if status.state == "closed" else None,
        detail=status.detail,
        audit_fault=None if verified.ok and verified.anchored_in else str(verified.fault or "it has no anchor"),
        usd=status.spent.usd,
        unconfirmed_usd=status.spent.unconfirmed_usd,
        messages=[event.content.text for event in events if event.kind == "message"],
        paths=[path for event in events if (path := _path(event))],
    )


def _path(event):
    match event.kind:
        case "summary":
            return "compactions"
        case "reply":
            return "replies"
        case "attempt":
            return f"model attempts missed: {event.cause}"
        case "interruption":
            return f"tool attempts interrupted: {event.cause}"
        case "request":
            return f"requests: {event.about}"
    return None
