"""Where a result from outside waits for its call. The store, not the workflow, decides which result stands.

A sender and the recording of the call's end each update the call's one mailbox: the sender to put a result in, and the
recording to seal it and take what is there. So a result is either taken or refused, however close the two come.
"""

import hmac
import re
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self

from pydantic import Field

from sojourn.core.brief import Content
from sojourn.core.entries import Entry, Unreadable
from sojourn.core.errors import NotFound, Refused
from sojourn.core.events import Replied, Returned
from sojourn.core.inputs import JournalId
from sojourn.core.requests import Arrival, event_request_id
from sojourn.core.text import CALLBACK_SECRET, CALLBACK_SECRET_PREFIX
from sojourn.core.window.view import View
from sojourn.core.wire import Wire
from sojourn.journal import stored
from sojourn.journal.cards import Cards
from sojourn.journal.documents import parse_document
from sojourn.journal.journal import Journal
from sojourn.store import Store, segment

CALLBACKS = "/callbacks"
_TOKEN = re.compile(r"([a-z0-9-]{24,65})\.([A-Za-z0-9-]{1,64})\.([0-9]{1,9})\.([0-9]{1,3})\." + CALLBACK_SECRET.pattern)
_READ_AHEAD = 16
_WAIT_OVER = "its request has expired or was withdrawn or denied"

Wake = Callable[[JournalId, Arrival | None], Awaitable[bool]]
"""Signals the session, if there is an arrival to tell it of. False if it has closed."""


class Gone(Refused):
    """Nothing can take the result any more."""


class Address(Wire):
    """Of one call."""

    journal: JournalId
    reply: int
    """The position of the reply that made it."""
    call: str
    request: str

    @classmethod
    def of(cls, journal: JournalId, reply: Entry, call: str) -> Self:
        request = event_request_id(journal.run, reply.header.step + 1, call)
        return cls(journal=journal, reply=reply.position, call=call, request=request)


class Result(Wire):
    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    content: Content
    at: datetime
    by: str | None = None
    error: bool | None = None
    denial: bool | None = None
    """Whether an operator gave it by denying the request."""


class _Contents(Wire):
    result: Result | None = None
    sealed: bool | None = None
    position: int | None = None
    """The last slot whose activity sealed or reopened it. One for an earlier slot has been given up for lost."""
    announced: bool | None = None
    """Whether Temporal has the signal, so that a stream of repeats cannot fill the session's history."""


@dataclass(frozen=True)
class Mailbox:
    """It is among the session's temporary files, so a close or an erasure deletes whatever is left in it."""

    store: Store
    address: Address
    position: int = 0
    """The slot of the activity that is using it, if one is."""

    @property
    def name(self) -> str:
        return f"temporary/mailbox-{self.address.request}"

    async def deliver(
        self, result: Result, wake: Wake, *, if_earlier: bool = False
    ) -> Literal["delivered", "duplicate"]:
        """Returns only once the session is sure to take the first result. Raises Gone if it never will."""
        await self._refuse_if_erased()
        try:
            return await self._deliver(result, wake, if_earlier)
        except Unreadable:
            await self._refuse_if_erased()
            raise

    async def _deliver(self, result: Result, wake: Wake, if_earlier: bool) -> Literal["delivered", "duplicate"]:
        if ended := await self._returned():
            await self.delete()  # An earlier try may have been killed before it could.
            return self._after(ended, result)
        found = await self.put(result, if_earlier=if_earlier)
        arrival = None if found.announced else Arrival(request=self.address.request)
        is_open = found.result is not None and await wake(self.address.journal, arrival)
        # Recording writes the journal and then deletes the mailbox. This has done the reverse, so one sees the other.
        if ended := await self._returned():
            await self.delete()
            self._after(ended, result)
            is_ours = ended.delivery == result.id
        elif found.result is None:
            raise self._gone(_WAIT_OVER)
        elif not is_open:
            await self.delete()
            raise self._gone("the session has closed")
        else:
            is_ours = found.result.id == result.id
            if not found.announced:
                await self._change(lambda held: held.model_copy(update={"announced": True}) if held.result else None)
            if found.result.denial and not is_ours:
                raise self._gone(_WAIT_OVER)
        return "delivered" if is_ours else "duplicate"

    async def put(self, result: Result, *, if_earlier: bool = False) -> _Contents:
        """The first stands. `if_earlier` is for one that was kept under a key before the call had claimed it."""

        def first(held: _Contents) -> _Contents | None:
            stands = held.result and not (if_earlier and result.at < held.result.at)
            return None if held.sealed or stands else held.model_copy(update={"result": result})

        return await self._change(first)

    async def has_result(self) -> bool:
        return _parsed(self._key, await self.store.get(self._key)).result is not None

    async def seal(self) -> Result | None:
        """From now on it gives the same answer, until it is reopened or deleted."""
        return (await self._mark(sealed=True)).result

    async def reopen(self) -> None:
        """For another attempt at the call. The last may have sealed it, and been lost before it could end the call."""
        await self._mark(sealed=None)

    async def delete(self) -> None:
        await self.store.delete(self._key)

    @property
    def _journal(self) -> Journal:
        return Journal(self.store, self.address.journal)

    @property
    def _key(self) -> str:
        return f"{self._journal.prefix}/{self.name}"

    async def _mark(self, *, sealed: bool | None) -> _Contents:
        def change(held: _Contents) -> _Contents | None:
            is_moot = (held.position or 0) > self.position or (held.position, held.sealed) == (self.position, sealed)
            return None if is_moot else held.model_copy(update={"sealed": sealed, "position": self.position})

        return await self._change(change)

    async def _change(self, change: Callable[[_Contents], _Contents | None]) -> _Contents:
        """Returns what it then holds."""
        outcome = _Contents()

        def on_bytes(data: bytes | None) -> bytes | None:
            nonlocal outcome
            changed = change(held := _parsed(self._key, data))
            outcome = changed or held
            return changed.encode() if changed else None

        await self.store.update(self._key, on_bytes)
        return outcome

    async def _returned(self) -> Returned | None:
        """The call's result, if the journal has it. Entries before it may still be in flight."""
        start = self.address.reply + 1
        while positions := await stored.positions(self._journal, start, _READ_AHEAD):
            for entry in await self._journal.find_all(positions):
                if entry and isinstance(entry.event, Returned) and entry.event.call == self.address.call:
                    return entry.event
            start = positions[-1] + 1
        return None

    async def _refuse_if_erased(self) -> None:
        card = await Cards(self.store).get(self.address.journal)
        if card is None or card.erased_at:
            await self.delete()
            raise self._gone("the session has been erased")

    def _after(self, ended: Returned, result: Result) -> Literal["duplicate"]:
        if ended.awaited == "arrived" or ended.delivery == result.id:
            return "duplicate"
        raise self._gone(_WAIT_OVER if ended.awaited else "it has another result")

    def _gone(self, why: str) -> Gone:
        return Gone(f"The call in session {self.address.journal.session} no longer waits for this result: {why}.")


def _parsed(key: str, data: bytes | None) -> _Contents:
    return parse_document(_Contents, key, data) or _Contents()


def callback_path(journal: JournalId, reply: Entry, call: str, salt: str) -> str:
    """It names the call, and proves that with the session's salt, which only the store has. So nothing is written."""
    assert isinstance(reply.event, Replied)
    index = [each["id"] for each in reply.event.calls].index(call)
    named = f"{segment(journal.session)}.{journal.run}.{reply.position}.{index}"
    proof = hmac.new(salt.encode(), f"callback {named}".encode(), "sha256").hexdigest()[:32]
    return f"{CALLBACKS}/{named}.{CALLBACK_SECRET_PREFIX}{proof}"


async def called_back(store: Store, token: str) -> Address:
    """The call whose callback URL ends in the token. Raises NotFound, or Gone if erasure has left no way to tell."""
    if (parts := _TOKEN.fullmatch(token)) and (card := await Cards(store).at(parts[1], parts[2])):
        if card.erased_at:
            raise Gone("The session has been erased, so the result was dropped.")
        journal = Journal(store, card.journal)
        reply = await journal.find(int(parts[3]))
        if reply and isinstance(reply.event, Replied) and int(parts[4]) < len(reply.event.calls):
            call = reply.event.calls[int(parts[4])]["id"]
            salt = View([await journal.read(reply.header.window)]).opening.brief.salt
            if hmac.compare_digest(callback_path(card.journal, reply, call, salt), f"{CALLBACKS}/{token}"):
                return Address.of(card.journal, reply, call)
    raise NotFound("There is no such callback; post to the whole URL that the tool was given.")
