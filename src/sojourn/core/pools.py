"""A pool: dollars or places that many sessions draw on. A quota and a batch's budget are both caps on one.

What a session draws is first *held*, and later settled: a model call at what it cost, and a place for nothing. One that
finds no room joins the line. Every change may be applied twice, as it is after a lost response from the store.
"""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from math import inf
from typing import Literal

from pydantic import ConfigDict

from sojourn.core.inputs import JournalId
from sojourn.core.wire import Wire

Per = Literal["hour", "day", "month"]
Span = Per | Literal["ever"]
Unit = Literal["usd", "sessions"]
Caps = dict[Span, float]
"""The most that may be spent in each span of time, with all that is held."""

SPANS: tuple[Span, ...] = ("hour", "day", "month", "ever")
TURN = "sojourn.turn"
"""The signal that has a queued session ask again. It carries the session's own `JournalId`."""
REMEMBERED_TICKETS = 100
_ROUNDING = 1e-9


class PoolId(Wire):
    model_config = ConfigDict(frozen=True)

    unit: Unit
    scope: Literal["batch", "owner", "agent"]
    name: str | None = None

    @property
    def rank(self) -> tuple[bool, int, str]:
        """Every session draws on its pools in this order, so no two can each hold what the other waits for."""
        return self.unit != "usd", ("batch", "owner", "agent").index(self.scope), self.name or ""

    def describe(self, span: Span, cap: float) -> str:
        if self.scope == "batch":
            return f"the batch's budget of ${cap:g}"
        whose = f"the {self.scope} {self.name}" if self.name else "sessions with no owner"
        period = "an hour" if span == "hour" else f"a {span}"
        return f"the quota of {f'${cap:g} {period}' if self.unit == 'usd' else f'{cap:g} at work'} for {whose}"


class Stake(Wire):
    """What one session holds in a pool, or waits for."""

    journal: JournalId
    amount: float
    caps: Caps
    """Those that bind this session. Another agent's, on the same pool, may differ."""
    position: int | None = None
    """The slot of the model call that it is for. Without one it is a place, or money for a call that is yet to come."""
    group: str | None = None
    """Sessions of one group share a place."""
    ticket: int | None = None
    """It grows with each time that the session asks."""
    since: datetime | None = None
    """Its rank in the line."""
    until: datetime | None = None
    """The deadline of a batch's session. Waiting in vain for a later period, it would hold up the rest of the batch."""
    plan: str | None = None
    """The same for sessions of one agent and owner, whose caps are expected to change together."""
    window: tuple[int, int] | None = None
    """The entries that give its boundary, from which its caps can be worked out again."""
    holds_others: bool | None = None
    """While it waits: whether it holds money in other pools, which it must give back if this one runs out."""
    called: bool | None = None
    """Whether it has to be told to ask again, and has yet to."""

    @property
    def most_places(self) -> float:
        return self.caps.get("ever", inf)

    def shares(self, places: dict[str | None, float]) -> bool:
        """It shares its group's place without asking only if that was taken under a cap as tight."""
        return self.group in places and places[self.group] <= self.most_places

    @property
    def key(self) -> str:
        return self.journal.run if self.position is None else f"{self.journal.run}/{self.position}"


class Spent(Wire):
    since: datetime
    amount: float


def period_of(span: Span, now: datetime) -> tuple[datetime, datetime | None]:
    """When the current one began and when it ends, in UTC."""
    hour = now.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
    day, month = hour.replace(hour=0), hour.replace(hour=0, day=1)
    return {
        "hour": (hour, hour + timedelta(hours=1)),
        "day": (day, day + timedelta(days=1)),
        "month": (month, (month + timedelta(days=32)).replace(day=1)),
        "ever": (datetime(2000, 1, 1, tzinfo=UTC), None),
    }[span]


def total(stakes: Iterable[Stake]) -> float:
    return sum({stake.group or stake.key: stake.amount for stake in stakes}.values())


class Pool(Wire):
    id: PoolId
    spent: dict[Span, Spent] = {}
    holds: dict[str, Stake] = {}
    line: list[Stake] = []
    """Oldest first."""
    tickets: dict[str, int] = {}
    """The latest, of sessions whose earlier asking was lost and so may still arrive."""
    declared: dict[str, Caps] = {}
    """Each agent's caps when it last drew, for those who read the pool without the app."""

    def roll(self, now: datetime) -> None:
        """Begin whatever periods are due. A worker whose clock is behind never takes one back."""
        for span in SPANS if self.id.unit == "usd" else ():
            since, _ = period_of(span, now)
            if span not in self.spent or self.spent[span].since < since:
                self.spent[span] = Spent(since=since, amount=0)

    def declare(self, agent: str, caps: Caps) -> None:
        self.declared = {name: each for name, each in (self.declared | {agent: caps}).items() if each}

    def used(self, span: Span) -> float:
        return self.spent[span].amount if span in self.spent else 0

    def passed(self, stake: Stake, held: float) -> Span | None:
        """The longest span whose cap the stake would pass, if that much is held."""
        spans = (span for span in reversed(SPANS) if span in stake.caps)
        return next((s for s in spans if self.used(s) + held + stake.amount > stake.caps[s] + _ROUNDING), None)

    def hopeless(self, stake: Stake) -> Span | None:
        """The span whose cap no settling and no new period can make room under. What is only held never counts."""
        for span, cap in stake.caps.items():
            if stake.amount + self.used(span) * self._is_last(span, stake) > cap + _ROUNDING:
                return span
        return None

    def _is_last(self, span: Span, stake: Stake) -> bool:
        """Whether the current period is the last that the stake will wait for."""
        ends = period_of(span, self.spent[span].since)[1] if span in self.spent else None
        return ends is None or (stake.until is not None and stake.until <= ends)

    def take(self, stake: Stake) -> bool:
        """Hold it, if there is room and it is this session's turn. It takes the place of what the session held."""
        had_turn = self.holds.pop(stake.journal.run, None)
        if stake.key in self.holds:
            return True
        # Its turn may have come under a cap that has since been lowered. Money is checked again at the call.
        covers = had_turn and had_turn.amount >= stake.amount and had_turn.most_places <= stake.most_places
        covered = covers and stake.position is None
        places = self._places()
        fits = not self.passed(stake, total(self.holds.values()) - stake.amount * (stake.group in places))
        if covered or stake.shares(places) or (fits and (had_turn or self._is_first(stake))):
            self.holds[stake.key] = stake
        return stake.key in self.holds

    def _places(self) -> dict[str | None, float]:
        """For each group that has a place, the tightest cap that it was taken under."""
        grouped = (stake for stake in self.holds.values() if stake.group)
        return {stake.group: stake.most_places for stake in sorted(grouped, key=lambda each: -each.most_places)}

    def _is_first(self, stake: Stake) -> bool:
        older = (other for other in self.line if not (stake.since and other.since and other.since > stake.since))
        return not any(other.caps == stake.caps and not self.passed(other, 0) for other in older)

    def settle(self, journal: JournalId, position: int, cost: float) -> None:
        """A call is charged to the periods in which it ends. It was held in any that it began in."""
        if self.holds.pop(f"{journal.run}/{position}", None):
            for spent in self.spent.values():
                spent.amount = round(spent.amount + cost, 10)
        if (unused := self.holds.get(journal.run)) and not unused.called:
            del self.holds[journal.run]

    def ask(self, stake: Stake) -> bool:
        """Hold it, or else wait in line if there is hope."""
        if self._is_stale(stake.journal, stake.ticket or 0):
            return False
        self._leave_line(stake.journal)
        if not (taken := self.take(stake)) and not self.hopeless(stake):
            stake = stake.model_copy(update={"holds_others": stake.holds_others and not self.passed(stake, 0)})
            insort(self.line, stake, key=lambda each: each.since or datetime.max.replace(tzinfo=UTC))
        return taken

    def leave(self, journal: JournalId, ticket: int | None = None) -> None:
        """Give up what was asked for. With no ticket, the session has closed."""
        if ticket is None or not self._is_stale(journal, ticket):
            self._leave_line(journal)
            self.holds.pop(journal.run, None)

    def remember(self, journal: JournalId, ticket: int) -> None:
        latest = max(ticket, self.tickets.pop(journal.run, 0))
        self.tickets = dict([*self.tickets.items(), (journal.run, latest)][-REMEMBERED_TICKETS:])

    def _is_stale(self, journal: JournalId, ticket: int) -> bool:
        return ticket < self.tickets.get(journal.run, 0)

    def _leave_line(self, journal: JournalId) -> None:
        self.line = [other for other in self.line if other.journal.run != journal.run]

    def advance(self) -> list[JournalId]:
        """Hold what there is room for, oldest first. Returns the sessions that now have to ask again.

        One that waits for holds to be settled keeps back those behind it with the same caps. One that waits for a
        new period keeps back nobody.
        """
        held, places = total(self.holds.values()), self._places()
        blocked: list[Caps] = []
        waiting, called = [], []
        for stake in self.line:
            spent_out = self.passed(stake, 0)
            others, shares = held - stake.amount * (stake.group in places), stake.shares(places)
            if shares or not (stake.caps in blocked or self.passed(stake, others)):
                held = others + stake.amount
                places |= {stake.group: stake.most_places} if stake.group and not shares else {}
                self.holds[stake.key] = stake
                called.append(stake)
                continue
            waiting.append(stake)
            if spent_out and not stake.called and (stake.holds_others or self.hopeless(stake)):
                called.append(stake)
            elif not spent_out and stake.caps not in blocked:
                blocked.append(stake.caps)
        self.line = waiting
        for stake in called:
            stake.called = True
        return [stake.journal for stake in called]

    @property
    def called(self) -> list[Stake]:
        return [stake for stake in (*self.holds.values(), *self.line) if stake.called]

    def plans(self) -> list[list[Stake]]:
        """The line, in groups whose caps are expected to change together."""
        found = defaultdict(list)
        for stake in self.line:
            found[stake.plan, *sorted(stake.caps.items())].append(stake)
        return list(found.values())
