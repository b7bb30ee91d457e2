"""All that a run leaves to be judged, as plain data, and how often it took each path."""

from collections import Counter
from dataclasses import dataclass, field
from statistics import median


@dataclass
class Result:
    """How the journal says that a call went."""

    ref: str
    status: str
    text: str = ""
    interrupted: bool = False
    """Whether any attempt at it was."""


@dataclass
class Session:
    """Sojourn's own account of one session."""

    id: str
    stop_reason: str | None
    relation: str | None = None
    """How it came from another: fork, delegate or handoff."""
    detail: str | None = None
    successor: str | None = None
    began: float = 0
    ended: float = 0
    audit_fault: str | None = None
    usd: float = 0
    unconfirmed_usd: float = 0
    messages: list[str] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    notifications: list[str] = field(default_factory=list)
    """The ids of the entries that its hooks should hear of, in order."""
    checkpoints: list[dict] = field(default_factory=list)
    """For each, the digest of the files that the model was `told`, and that of those `restored` from the store."""
    uncited: list[str] = field(default_factory=list)
    """Stored pieces of files that no entry cites."""
    paths: list[str] = field(default_factory=list)


@dataclass
class Branch:
    """The calls that the model last knew of after a fork or a rewind, and those that it should have."""

    before: list[str]
    after: list[str]
    """The calls that were planned on each side of the checkpoint, before the branch."""
    in_conversation: list[str]
    mentioned: list[str]
    rewinds: int


@dataclass
class Job:
    """Its sessions, oldest first, beside what the harness and the provider know of it."""

    id: str
    kind: str
    sessions: list[Session]
    starts: list[str]
    endings: tuple[str, ...]
    ceilings: dict[str, float]
    billed: dict[str, float]
    writes: list[str] = field(default_factory=list)
    """The calls with side effects that it has to make if it is to finish."""
    blocked: list[str] = field(default_factory=list)
    messages: list[dict] = field(default_factory=list)
    outputs: list[tuple] = field(default_factory=list)
    """Those of the commands in each prompt."""
    branch: Branch | None = None
    at_once: int | None = None
    quotas: list[dict] = field(default_factory=list)
    batch: dict | None = None
    """Its status."""
    invalid_requests: list[str] = field(default_factory=list)

    @property
    def cut_short(self):
        return any(session.stop_reason in ("budget", "stopped") for session in self.sessions)

    @property
    def results(self):
        return {result.ref: result for session in self.sessions for result in session.results}

    def spent(self, field):
        """A subagent's is in its parent's."""
        return sum(getattr(session, field) for session in self.sessions if session.relation != "delegate")


@dataclass
class Evidence:
    jobs: list[Job]
    runs: list[dict]
    notifications: list[str] = field(default_factory=list)
    decisions: list[dict] = field(default_factory=list)
    results: list[dict] = field(default_factory=list)
    """Those that were sent from outside, in order."""
    surprises: list[str] = field(default_factory=list)
    faults: list[dict] = field(default_factory=list)
    broken_replies: int = 0
    new_runs: int = 0

    @property
    def sessions(self):
        return [session for job in self.jobs for session in job.sessions]

    def runs_of(self, *tools):
        return [run for run in self.runs if run["tool"] in tools]

    def counts(self):
        jobs, sessions = self.jobs, self.sessions
        repeats = Counter((run["tool"], run["ref"]) for run in self.runs)
        messages = [message for job in jobs for message in job.messages]
        totals = {
            "sessions": len(sessions),
            "sessions: started": sum(len(job.starts) for job in jobs),
            "sessions: with unconfirmed spend": sum(bool(session.unconfirmed_usd) for session in sessions),
            "sessions: with an audit that verifies": sum(not session.audit_fault for session in sessions),
            "continued as new": self.new_runs,
            "faults": len(self.faults),
            "jobs open at a fault: median": round(median(fault["open"] for fault in self.faults)),
            "jobs open at a fault: fewest": min(fault["open"] for fault in self.faults),
            "replies broken": self.broken_replies,
            "messages: acknowledged": sum(message["acknowledged"] for message in messages),
            "messages: shown to the model": sum(message["shown"] for message in messages),
            "hooks: calls blocked": sum(ref in job.results for job in jobs for ref in job.blocked),
            "hooks: notifications": len(set(self.notifications)),
            "hooks: notifications repeated": len(self.notifications) - len(set(self.notifications)),
            "checkpoints restored": sum(len(session.checkpoints) for session in sessions),
        }
        return Counter(totals) + Counter(
            [
                *(f"jobs: {job.kind}" for job in jobs),
                *(f"sessions: by {session.relation}" for session in sessions if session.relation),
                *(f"sessions: closed as {session.stop_reason}" for session in sessions),
                *(path for session in sessions for path in session.paths),
                *(f"faults: {fault['kind']}" for fault in self.faults),
                *(f"decisions: {decision['ruling']}" for decision in self.decisions),
                *(f"results from outside: by {result['route']}" for result in self.results if result["outcome"]),
                *(f"results from outside: {result['outcome']}" for result in self.results if result["outcome"]),
                *(f"tool runs: {run['tool']}" for run in self.runs),
                *(f"calls run more than once: {tool}" for (tool, _), runs in repeats.items() if runs > 1),
            ]
        )
