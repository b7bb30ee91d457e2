"""What makes a thread of events one conversation: a receipt for each event, and the place to carry on from.

Both outlive Temporal's retention. A receipt holds no content, so it outlives erasure too.
"""

from sojourn.core.events import Started
from sojourn.core.inputs import JournalId, Origin
from sojourn.core.text import fingerprint
from sojourn.journal import stored
from sojourn.journal.cards import Cards
from sojourn.journal.journal import Journal
from sojourn.store import Store, segment

_EVENT = "event:"


def message_id(agent: str, event_id: str) -> str:
    """The id of the message that an event becomes."""
    return _EVENT + fingerprint(agent, event_id, length=32)


class Threads:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def taker(self, message: str) -> JournalId | None:
        """The session that the event went to, if it has gone to one."""
        data = await self._store.get(_key(message))
        return None if data is None else JournalId.model_validate_json(data)

    async def take(self, message: str | None, session: JournalId) -> bool:
        """Write the receipt for a message that is an event. False if another session had the event first."""
        if message is None or not message.startswith(_EVENT):
            return True
        return await self._store.create(_key(message), session.encode()) or await self.taker(message) == session

    async def end_before(self, session: JournalId, agent: str, owner: str | None) -> Origin | None:
        """The very end of the last session with this one's id. None if there is nothing that it may carry on."""
        for card in reversed(await Cards(self._store).of(session.session)):
            if card.journal == session:
                continue
            if card.erased_at or (card.agent, card.owner) != (agent, owner):
                break
            if end := await self._end_of(card.journal):
                return end
        return None

    async def _end_of(self, journal: JournalId) -> Origin | None:
        """None if a hook blocked its start, since a fork would show the model what was blocked."""
        window = length = 0
        async for entry in stored.entries(Journal(self._store, journal)):
            if isinstance(entry.event, Started) and entry.event.blocked:
                return None
            window, length = entry.position if entry.opens_window else window, entry.position + 1
        return Origin(kind="fork", journal=journal, window=window, entries=length)


def _key(message: str) -> str:
    return f"receipts/{segment(message)}"
