"""What the model can look back on in a journal."""

from dataclasses import dataclass
from datetime import datetime

from sojourn.core.boundary import Classification
from sojourn.core.brief import Content, Given
from sojourn.core.entries import Entry
from sojourn.core.events import Received, Replied, Returned, Started, Summarised
from sojourn.core.inputs import Origin
from sojourn.core.text import to_json
from sojourn.journal.journal import Journal


@dataclass(frozen=True)
class Item:
    """A result, a message, or something that the model wrote."""

    id: str
    about: str
    content: Content
    journal: Journal
    classification: Classification = "evidence"
    private: str | None = None
    stale_at: datetime | None = None
    files_of: tuple[Origin, str] | None = None
    """For evidence: the session that cited it, which has its files, and its id there."""

    @property
    def is_from_recall(self) -> bool:
        """Whether it only shows other items again."""
        return self.about in ("recall", "read_result")

    @property
    def freshness(self) -> str:
        """A line to go before its text, wherever that is shown again."""
        return f"[Stale after {self.stale_at:%Y-%m-%d %H:%M:%S} UTC.]\n" if self.stale_at else ""

    async def load(self) -> Content | None:
        """With its whole text. None if it was temporary and has been deleted."""
        content = self.content
        if self.private:
            if (kept := await self.journal.fetch(self.private)) is None:
                return None
            content = Content.model_validate(kept)
        return Content(text=await self.journal.whole_text(content), files=content.files)


def items_in(entry: Entry, journal: Journal) -> list[Item]:
    match event := entry.event:
        case Returned():
            kind = event.classification or "evidence"
            return [Item(event.call, event.tool, event.content, journal, kind, event.private, event.stale_at)]
        case Received():
            return [Item(entry.name, "a message", event.content, journal)]
        case Started(message=message, origin=origin):
            given = [_given(each, origin, journal) for each in event.given or ()]
            return [Item(message.id, "a message", message.content, journal), *given] if message else given
        case Summarised():
            return [Item(entry.name, "a summary", Content(text=event.summary), journal)]
        case Replied():
            calls = [f"{call['name']} {to_json(call['input'])}" for call in event.calls if call["name"] != "recall"]
            text = "\n".join([event.text, *calls])
            return [Item(entry.name, "your own reply", Content(text=text), journal)]
    return []


def _given(given: Given, origin: Origin | None, journal: Journal) -> Item:
    files_of = (origin, given.files_of) if origin and given.files_of else None
    return Item(given.id, "another session", Content(text=given.text), journal, files_of=files_of)
