"""What makes a thread of events one conversation: a receipt for each event, and the place to carry on from.

Both outlive Temporal's retention. A receipt holds no content, so it outlives erasure too.
"""

from contextlib import aclosing
from typing import NamedTuple

from sojourn.core.brief import Message
from sojourn.core.events import Authorized, Received
from sojourn.core.inputs import JournalId, Origin
from sojourn.core.text import fingerprint
from sojourn.core.window.transcript import message_in
from sojourn.journal import stored
from sojourn.journal.cards import Cards
from sojourn.journal.checkpoints import end_of
from sojourn.journal.documents import read_document
from sojourn.journal.journal import Journal
from sojourn.store import Store, segment

_EVENT = "event:"


def message_id(agent: str, event_id: str) -> str:
    """The id of the message that an event becomes."""
    return _EVENT + fingerprint(agent, event_id, length=32)


def is_event(message: str) -> bool:
    return message.startswith(_EVENT)


class ThreadEnd(NamedTuple):
    origin: Origin | None
    """None if there is nothing to carry on."""
    unanswered: list[Message]
    """Messages that were sent to the sessions passed over, and never answered."""
    authorized: list[Authorized]
    """The changes of grants that were sent to them."""


class Threads:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def taker(self, message: str) -> JournalId | None:
        """The session that the event went to, if it has gone to one."""
        return await read_document(JournalId, self._store, _key(message))

    async def take(self, message: str | None, session: JournalId) -> bool:
        """Write the receipt for a message that is an event. False if another session had the event first."""
        if message is None or not is_event(message):
            return True
        return await self._store.create(_key(message), session.encode()) or await self.taker(message) == session

    async def end_before(self, session: JournalId, agent: str, owner: str | None) -> ThreadEnd:
        """Where the last session with this one's id left off.

        One whose start a hook blocked is passed over, since a fork would show the model what was blocked.
        """
        end = ThreadEnd(None, [], [])
        async with aclosing(Cards(self._store).newest_first(session.session, remember=True)) as cards:
            async for card in cards:
                if card.journal == session:
                    continue
                if card.erased_at or (card.agent, card.owner) != (agent, owner):
                    break
                journal = Journal(self._store, card.journal)
                if not getattr((await journal.read(0)).event, "blocked", None):
                    return end._replace(origin=(await end_of(journal, card.entries)).left_off)
                entries = [entry async for entry in stored.entries(journal)]
                sent = [message_in(entry, entry.event) for entry in entries if isinstance(entry.event, Received)]
                end.unanswered[:0] = [await journal.whole_message(said) for said in sent]
                end.authorized[:0] = [entry.event for entry in entries if isinstance(entry.event, Authorized)]
        return end


def _key(message: str) -> str:
    return f"receipts/{segment(message)}"
