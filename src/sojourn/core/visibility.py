"""What a session publishes to Temporal, so that it can be found and read with no worker running."""

from collections.abc import Iterable
from datetime import UTC, datetime
from urllib.parse import quote, unquote

from temporalio.common import Priority, SearchAttributeKey, SearchAttributePair, TypedSearchAttributes

from sojourn.core.inputs import SessionInput
from sojourn.core.text import fingerprint

AGENT = SearchAttributeKey.for_keyword("SojournAgent")
STATE = SearchAttributeKey.for_keyword("SojournState")
OWNER = SearchAttributeKey.for_keyword("SojournOwner")
STOP_REASON = SearchAttributeKey.for_keyword("SojournStopReason")
ROOT = SearchAttributeKey.for_keyword("SojournRoot")
USD = SearchAttributeKey.for_float("SojournUsd")
EXPIRES = SearchAttributeKey.for_keyword("SojournExpires")
"""The second in which a session's requests for people expire, or VARIOUS or NONE. It lets the inbox read less."""
REQUIRED = (AGENT, STATE, OWNER, STOP_REASON, ROOT, USD)
SEARCH_ATTRIBUTES = (*REQUIRED, EXPIRES)
SCHEDULED_AT = SearchAttributeKey.for_datetime("TemporalScheduledStartTime")
"""Temporal's own, on what a schedule starts."""
VARIOUS, NONE = "various", "none"

MEMO = "sojourn"
"""The memo field that holds the status."""

_MAX_KEYWORD = 255


def keyword(value: str) -> str:
    """The value as a Keyword that a list filter can quote and match.

    Temporal cannot match quotes or backslashes, so those are percent-encoded.
    """
    encoded = "".join(quote(c, errors="replace") if c in "%'\"\\" or not c.isprintable() else c for c in value)
    return encoded if len(encoded) <= _MAX_KEYWORD else f"{encoded[:200]}~{fingerprint(value)}"


def literal(value: str) -> str:
    """The value as it is written in a list filter."""
    return f"'{keyword(value)}'"


def value_of(stored: str | None) -> str | None:
    return stored and unquote(stored)


def second(moment: datetime) -> str:
    """They sort as they come, and before any word."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def expiry(moments: Iterable[datetime]) -> str:
    seconds = set(map(second, moments))
    return VARIOUS if len(seconds) > 1 else next(iter(seconds), NONE)


def first_attributes(given: SessionInput) -> TypedSearchAttributes:
    """So that a session can be listed before any worker has taken it up."""
    keywords = {AGENT: given.agent, OWNER: given.owner, STATE: "running", ROOT: given.batch and given.batch.id}
    return TypedSearchAttributes([SearchAttributePair(key, keyword(value)) for key, value in keywords.items() if value])


def fair_share(owner: str | None) -> Priority:
    """Temporal takes a key of 64 bytes. A session's activities and children inherit it."""
    return Priority(fairness_key=owner if owner is None or len(owner.encode()) <= 64 else fingerprint(owner))
