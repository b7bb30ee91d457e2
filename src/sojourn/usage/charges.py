"""What the ledger keeps of one model call, and finding those in a journal."""

from collections.abc import Iterable, Iterator
from datetime import date, datetime

from sojourn.agent.models import plain_name
from sojourn.core.entries import Entry
from sojourn.core.events import Judged, ModelFailed, Replied, Summarised
from sojourn.core.inputs import JournalId
from sojourn.core.limits import Spend
from sojourn.core.text import fingerprint
from sojourn.core.wire import Wire
from sojourn.journal import stored
from sojourn.journal.cards import Card
from sojourn.journal.journal import Journal
from sojourn.store import Store


class Charge(Wire):
    """`session` and `position` name the call, so a charge may be posted any number of times."""

    session: str
    """A digest, since an id may be personal data."""
    position: int
    day: date
    owner: str | None = None
    agent: str
    model: str | None = None
    spend: Spend
    unsealed: bool | None = None
    """Whether it is only the reservation of a call that has no entry. One that is written late takes its place."""


def charges_in(entries: Iterable[Entry], journal: JournalId, agent: str, owner: str | None) -> Iterator[Charge]:
    """Only the session's own calls: the spend in a subagent's result is in that subagent's journal too."""
    model: str | None = None
    for entry in entries:
        event = entry.event
        if isinstance(event, Replied | Summarised | ModelFailed | Judged) and event.spend:
            model = event.model or model  # In the first release, only a reply names its model.
            yield _charge(journal, entry.position, entry.header.at, agent, owner, model, event.spend)


async def charges_of(store: Store, card: Card, *, closed_at: datetime | None = None) -> list[Charge]:
    """All that can still be read. Given `closed_at`, also the calls that were in flight then, and never sealed."""
    journal, paid = Journal(store, card.journal), list[Charge]()
    written = await stored.positions(journal)
    async for entries in stored.readable(journal, written):
        paid += charges_in(entries, card.journal, card.agent, card.owner)
    if closed_at is None:
        return paid
    for position, claim in (await stored.unsealed_claims(journal, written)).items():
        paid.append(_charge(card.journal, position, closed_at, card.agent, card.owner, claim.model, claim.held))
        paid[-1].unsealed = True
    return paid


def _charge(
    journal: JournalId, position: int, at: datetime, agent: str, owner: str | None, model: str | None, spend: Spend
) -> Charge:
    return Charge(
        session=fingerprint(journal.session, journal.run, length=16),
        position=position,
        day=at.date(),
        owner=owner,
        agent=agent,
        model=model and plain_name(model),
        spend=spend,
    )
