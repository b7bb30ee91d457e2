"""Finding sessions by their cards, which needs only the store."""

from collections.abc import Collection
from datetime import datetime

from sojourn.agent.start import session_id
from sojourn.core.errors import NotFound
from sojourn.journal.cards import Card, Cards
from sojourn.store import Store


async def card_of(store: Store, session: str) -> Card:
    """Of the latest session with that id."""
    if cards := await Cards(store).of(session_id(session)):
        return cards[-1]
    raise NotFound(
        f"The store at {store.location} has no session {session!r:.300}; check the id and SOJOURN_STORE, "
        "and that a worker has begun it."
    )


async def cards_of(store: Store, agents: Collection[str], since: datetime | None) -> list[Card]:
    """Oldest first. A subagent or a successor is left out if the session that started it is among them."""
    cards = [card async for card in Cards(store).all() if since is None or card.started_at >= since]
    covered, chosen = set[str](), []
    for card in sorted(cards, key=lambda card: card.started_at):
        if card.source and card.relation != "fork" and card.source.run in covered:
            covered.add(card.journal.run)
        elif card.agent in agents and not card.erased_at:
            covered.add(card.journal.run)
            chosen.append(card)
    return chosen
