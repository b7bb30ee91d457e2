"""Looking back through all that a session has seen, in its own journal and those that it was forked from."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace

from sojourn.core.brief import Content, Message
from sojourn.core.entries import Unreadable
from sojourn.core.window.messages import FILE_ID, file_id
from sojourn.core.window.view import View
from sojourn.journal import outline
from sojourn.journal.items import Item, items_in
from sojourn.journal.journal import Journal
from sojourn.journal.sources import sources_of


async def items_of(journal: Journal, view: View, words: list[str]) -> AsyncIterator[Item]:
    """Newest first, without those of a journal that has been erased.

    It may leave out any that lack one of the words, in their text or as their id.
    """
    for entry in reversed(view.entries):
        for item in items_in(entry, journal):
            yield item
    async for item in _backwards(journal, view.entries[0].position, words):
        yield item
    async for source in sources_of(journal.store, view):
        with suppress(Unreadable):
            async for item in _backwards(Journal(journal.store, source.journal), source.entries, words):
                yield item


async def _backwards(journal: Journal, stop: int, words: list[str]) -> AsyncIterator[Item]:
    positions = (await outline.candidates(journal, stop, words))[::-1]
    async for entry in journal.written(positions):
        for item in items_in(entry, journal):
            yield item


async def find_item(journal: Journal, view: View, id: str) -> Item | None:
    """By its id, or by that of one of its files, which it then stands for. Evidence gets its sender's files."""
    async for item in items_of(journal, view, id.split()):
        if item.id == id:
            return await _with_cited_files(item)
        if id.startswith(FILE_ID) and (content := await item.load()):
            for file in content.files or ():
                if file_id(file.block) == id:
                    return replace(item, content=Content(files=[file]), private=None)
    return None


async def _with_cited_files(item: Item) -> Item:
    if item.files_of is None:
        return item
    origin, id = item.files_of
    with suppress(Unreadable):
        sender = Journal(item.journal.store, origin.journal)
        if cited := await find_item(sender, await sender.view(origin.window, origin.entries), id):
            return replace(item, content=Content(text=item.content.text, files=cited.content.files))
    return replace(item, content=Content(text=f"[Its files are gone.]\n{item.content.text}"))


async def as_sent(journal: Journal, view: View, said: Message) -> Message:
    """With the files and the long text that a brief leaves in the entry that brought them."""
    item = await find_item(journal, view, said.id)
    return await item.journal.whole_message(said.model_copy(update={"content": item.content})) if item else said
