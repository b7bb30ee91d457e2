"""Which tools a session may run, with which arguments, until when."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

from pydantic import AwareDatetime, BeforeValidator, Field

from sojourn.core.durations import Duration
from sojourn.core.errors import Refused
from sojourn.core.text import to_json
from sojourn.core.wire import Given, Json, Name, as_json, at_most

MAX_GRANTS = 200


class Grant(Given):
    """The tool may run, with those argument values, for that long."""

    tool: Name
    arguments: (
        Annotated[Json, BeforeValidator(as_json), at_most(4_096, "name only the arguments that matter")] | None
    ) = None
    expires: Duration | None = None
    expires_at: AwareDatetime | None = None
    by: Name | None = None

    def issued(self, now: datetime, by: str | None) -> "Grant":
        """The grant with its expiry fixed, so that no child or fork restarts its clock."""
        ends = [end for end in (self.expires_at, self.expires and now + self.expires) if end]
        update = {"expires": None, "expires_at": min(ends, default=None), "by": by or self.by}
        return self.model_copy(update=update)


Grants = Annotated[list[Grant], Field(max_length=MAX_GRANTS)]


def unexpired(grants: list[Grant], now: datetime) -> list[Grant]:
    return [grant for grant in grants if grant.expires_at is None or now < grant.expires_at]


def objection(
    grants: list[Grant] | None, tool: str, arguments: Json, validate: Callable[[Json], Json], now: datetime
) -> str | None:
    """Why the call is outside the grants, or None if it is inside them. No list at all grants everything.

    Values are compared as the tool would receive them, so 5 and "5.00" are the same amount.
    """
    if grants is None:
        return None

    def covers(grant: Grant) -> bool:
        fixed = grant.arguments or {}
        if fixed and is_same(arguments, arguments | fixed):  # A default such as `uuid4` would differ each time.
            return True
        try:
            asked, allowed = validate(arguments), validate(arguments | fixed)
        except Refused:
            return False
        # A parameter with an alias comes back under its own name, so then all of them are compared.
        return all(is_same(asked[name], allowed[name]) if name in asked else is_same(asked, allowed) for name in fixed)

    named = [grant for grant in grants if grant.tool == tool]
    live = unexpired(named, now)
    if any(map(covers, live)):
        return None
    if any(map(covers, named)):
        return f"This session's grant for {tool} has expired."
    if live:
        return f"This session may call {tool} only with {' or '.join(to_json(g.arguments) for g in live)}."
    return f"This session has no grant for {tool}."


def is_same(left: Any, right: Any) -> bool:
    """Equal, and at no depth is True taken for 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(is_same(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(is_same, left, right))
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)
