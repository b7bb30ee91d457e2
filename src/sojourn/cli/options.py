"""The arguments and options that several commands share. `parsing` reads their values."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

from sojourn.cli import parsing
from sojourn.core.limits import Limits
from sojourn.runtime.settings import os_user
from sojourn.sessions.parsing import read_facts, read_grants

SessionId = Annotated[str, Argument(metavar="ID", help="The session's id.")]
AppName = Annotated[str, Argument(metavar="APP", help="A Python file, or a module's name, that declares agents.")]
AgentName = Annotated[str, Argument(metavar="AGENT", help="The agent's name.")]
OnlyAgent = Annotated[str | None, Option(metavar="NAME", help="Only this agent's.")]
OnlyOwner = Annotated[str | None, Option(metavar="NAME", help="Only this owner's.")]
Since = Annotated[
    str | None, Option(metavar="DATE", help="Only those started since a date (2026-01-31, in UTC) or an age (12h).")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask first.")]
By = Annotated[str, Option(metavar="NAME", help="Who is acting.", default_factory=os_user, show_default="OS user")]
"""It brings its own default, so declare it after a `*` and give it none."""
Note = Annotated[str | None, Option(metavar="TEXT", help="A note for the model and the record.")]

MESSAGE_HELP = "What to tell the agent, or - to read it from stdin."
Message = Annotated[str, Argument(metavar="MESSAGE", help=MESSAGE_HELP)]

_session_option = partial(Option, rich_help_panel="The session")
_limit_option = partial(Option, rich_help_panel="Limits (none lifts one)")

NewId = Annotated[str | None, _session_option("--id", metavar="ID", help="The new session's id.")]
Files = Annotated[
    list[str] | None, _session_option("--file", metavar="PATH", help="Text, a PDF or an image. Repeatable.")
]
Grants = Annotated[
    list[str] | None,
    _session_option(
        "--grant",
        metavar="GRANT",
        help='Allow only these tools: a name, {"tool", "arguments", "expires"} as JSON, or none. Repeatable.',
    ),
]
KeepOpen = Annotated[bool, _session_option("--keep-open", help="Wait for more messages after each turn.")]


@dataclass
class LimitOptions:
    usd: Annotated[str | None, _limit_option(metavar="DOLLARS", help="The most to spend.")] = None
    tokens: Annotated[str | None, _limit_option(metavar="N", help="The most tokens, such as 200k.")] = None
    steps: Annotated[str | None, _limit_option(metavar="N", help="The most model replies.")] = None
    time: Annotated[str | None, _limit_option(metavar="DURATION", help="Seconds, or such as 90s, 4h or 2d.")] = None
    on_limit: Annotated[str | None, _limit_option(metavar="stop|ask", help="Whether to close or ask at a limit.")] = (
        None
    )

    def parsed(self) -> Limits | None:
        return parsing.limits(**asdict(self))


@dataclass(kw_only=True)
class StartOptions:
    id: NewId = None
    owner: Annotated[str | None, _session_option(metavar="NAME", help="Whose session it is.")] = None
    purpose: Annotated[str | None, _session_option(metavar="TEXT", help="What it is for.")] = None
    goal: Annotated[
        str | None, _session_option(metavar="TEXT", help="What must be true at the end. A model judges.")
    ] = None
    facts: Annotated[
        list[str] | None, _session_option("--fact", metavar="K=V", help="A fact that is never summarised. Repeatable.")
    ] = None
    files: Files = None
    grants: Grants = None
    keep_open: KeepOpen = False
    limits: LimitOptions

    def parsed(self) -> dict[str, Any]:
        """Those that were given, as `Start` takes them. The files are not among them, as they go with the message."""
        values = {
            "id": self.id,
            "owner": self.owner,
            "purpose": self.purpose,
            "goal": self.goal,
            "facts": read_facts(self.facts) or None,
            "grants": read_grants(self.grants),
            "keep_open": self.keep_open or None,
            "limits": self.limits.parsed(),
        }
        return {name: value for name, value in values.items() if value is not None}
