"""What starts an agent's sessions when nobody is there: a schedule, a webhook or a queue."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Literal
from zoneinfo import available_timezones

from sojourn.agent import callables, checks, cron
from sojourn.agent.batch import Batch
from sojourn.agent.later import Complete
from sojourn.agent.start import Start
from sojourn.core.durations import DurationLike
from sojourn.core.errors import AppError, Refused

Overlap = Literal["skip", "buffer_one", "buffer_all", "cancel_other", "allow_all"]
Scheme = Literal["standard", "github", "stripe", "slack"]
SchemeFunction = Callable[[Mapping[str, str], bytes, str], str | Awaitable[str]]
"""Of the headers, the raw body and the secret. It returns the event's id, or raises if the request is not genuine."""

SHORTEST_CATCH_UP_SECONDS = 10
"""Temporal's own minimum."""


@dataclass(frozen=True)
class TriggerEvent:
    """What a trigger's `start` function is given. Build one to test yours."""

    id: str
    """The same whenever this event is delivered."""
    text: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """With lower-case names."""

    @cached_property
    def json(self) -> Any:
        try:
            return json.loads(self.text)
        except (ValueError, RecursionError) as error:
            raise Refused(f"the event is not JSON ({error}); send JSON, or have start read event.text") from None


Handling = Start | Batch | Complete | None
StartRule = Start | Callable[[TriggerEvent], Handling | Awaitable[Handling]]
FiringRule = Start | Callable[..., Start | Batch | Awaitable[Start | Batch | None] | None]


@dataclass(frozen=True)
class Trigger:
    name: str

    def __post_init__(self) -> None:
        named = isinstance(self.name, str) and re.fullmatch(r"\w[\w.-]{0,63}", self.name, re.ASCII)
        checks.require(named, f"{self.name!r:.80} is not a trigger's name; use up to 64 letters, digits, - and _")
        with checks.about(f"trigger {self.name!r}"):
            self._check()

    @property
    def actor(self) -> str:
        """Who the record says started a session, or sent it a message."""
        return f"{type(self).__name__.lower()}:{self.name}"

    def _check(self) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class Cron(Trigger):
    """Starts a session at set times, as a Temporal Schedule."""

    schedule: str
    start: FiringRule
    """A function runs on a worker at each firing. It may take the event, and may return a `Batch`, or None."""
    _: KW_ONLY
    timezone: str = "UTC"
    overlap: Overlap = "skip"
    """What a firing does while the last one's session is still open."""
    catch_up: DurationLike = "1h"
    """How late a firing may be made, after Temporal has been down."""

    @property
    def takes_event(self) -> bool:
        """A default, as in `lambda tenant=tenant:`, is kept, unless it is for `event`."""
        parameters = callables.signature(self.start).parameters.values() if callable(self.start) else ()
        return any(each.default is each.empty or each.name == "event" for each in list(parameters)[:1])

    def _check(self) -> None:
        if callable(self.start):
            checks.takes(self.start, ("event",) * self.takes_event, "start")
        else:
            self._check_start(self.start)
        self._check_times()

    def _check_start(self, start: Start) -> None:
        checks.require(isinstance(start, Start), 'start must be Start("…"), or a function that returns one or a Batch')
        checks.require(
            start.id is None and start.if_running == start.if_closed == "ignore",
            "each firing is a new session, named for its time; leave out id, if_running and if_closed",
        )
        checks.require(not start.files, "a schedule cannot carry files; give the agent a tool that reads them")
        try:
            start.as_input("agent", {"message": start.message})
        except Refused:
            raise AppError(
                "its message is too long for a schedule; give the agent a tool that reads the text"
            ) from None

    def _check_times(self) -> None:
        checks.require(isinstance(self.schedule, str), 'schedule must be text, such as "0 6 * * *"')
        object.__setattr__(self, "schedule", " ".join(self.schedule.lower().split()))
        cron.parse(self.schedule)
        checks.require(
            self.timezone == "UTC"
            or (isinstance(self.timezone, str) and self.timezone in available_timezones() - {"localtime"}),
            f'{self.timezone!r:.60} is not a time zone; give its IANA name, such as "Europe/Berlin"',
        )
        checks.one_of(self.overlap, Overlap, "overlap")
        seconds = checks.span(self.catch_up, "catch_up").total_seconds()
        checks.require(seconds >= SHORTEST_CATCH_UP_SECONDS, f"catch_up must be {SHORTEST_CATCH_UP_SECONDS}s or more")


@dataclass(frozen=True)
class EventTrigger(Trigger):
    start: StartRule
    """A function may also return a `Batch`; `Complete`, to give a waiting call its result; or None, to do nothing."""

    def _check(self) -> None:
        checks.require(
            isinstance(self.start, Start) or callable(self.start),
            "start must be Start(…), or a function from the event to a Start, a Batch, a Complete or None",
        )
        if callable(self.start):
            checks.takes(self.start, ("event",), "start")


@dataclass(frozen=True)
class Webhook(EventTrigger):
    """Takes signed events at `POST /hooks/NAME`."""

    secret_env: str | Sequence[str]
    """With several, as while a secret is replaced, a request may be signed with any that is set."""
    _: KW_ONLY
    scheme: Scheme | SchemeFunction = "standard"

    @property
    def variables(self) -> Sequence[str]:
        names = self.secret_env
        return names if isinstance(names, Sequence) and not isinstance(names, str) else [names]

    def _check(self) -> None:
        super()._check()
        names = self.variables
        checks.require(
            names and all(isinstance(n, str) and n.isidentifier() and not n.startswith("whsec_") for n in names),
            "secret_env takes the name of an environment variable, not its value",
        )
        if callable(self.scheme):
            checks.takes(self.scheme, ("headers", "body", "secret"), "scheme")
        else:
            checks.one_of(self.scheme, Scheme, "scheme, unless it is a function,")


@dataclass(frozen=True)
class Sqs(EventTrigger):
    """Takes events from an Amazon SQS queue."""

    queue_url: str

    def _check(self) -> None:
        super()._check()
        checks.require(
            isinstance(self.queue_url, str) and re.fullmatch(r"https?://[^/\s]+/\S+", self.queue_url),
            f"{self.queue_url!r:.100} is not a queue's URL; give one like https://sqs.REGION.amazonaws.com/ACCOUNT/NAME",
        )


def is_a_trigger(actor: str | None) -> bool:
    return bool(actor and actor.startswith(tuple(f"{kind.__name__.lower()}:" for kind in (Cron, Webhook, Sqs))))
