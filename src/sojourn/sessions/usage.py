"""Reading the usage ledger, for a period as people write it, and what is left of quotas. It needs only the store."""

from collections.abc import Collection
from datetime import UTC, date, datetime

from sojourn.journal.pools import Balance, quota_balances
from sojourn.sessions.dates import When, days_between
from sojourn.sessions.index import OneOrMore
from sojourn.store import Store
from sojourn.usage import report
from sojourn.usage.days import Line
from sojourn.usage.ledger import Ledger


async def lines(
    store: Store,
    since: When | None,
    until: When | None,
    owner: OneOrMore,
    agent: OneOrMore,
) -> dict[date, list[Line]]:
    found = await Ledger(store).lines(*days_between(since, until, datetime.now(UTC)))
    return report.only(found, _names(owner), _names(agent))


async def quotas(store: Store, owner: OneOrMore, agent: OneOrMore) -> list[Balance]:
    """An agent's own quota counts every owner's sessions, so it is not among any owner's."""
    owners, agents = _names(owner), _names(agent)
    return [
        balance
        for balance in await quota_balances(store)
        if owners is None or (balance.scope == "owner" and balance.name in owners)
        if agents is None or not set(agents).isdisjoint(balance.agents)
    ]


def _names(given: OneOrMore) -> Collection[str] | None:
    return [given.strip()] if isinstance(given, str) else given
