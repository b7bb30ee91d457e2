"""A session as one file: the objects that a replay reads, under their keys in the store."""

import asyncio
import json
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from sojourn.core.errors import Refused
from sojourn.core.text import digest
from sojourn.core.wire import Wire
from sojourn.journal.cards import Card, Cards
from sojourn.replay.source import Source
from sojourn.store import Store
from sojourn.store.in_memory import InMemoryStore


class Export(Wire):
    sojourn_export: Literal[1] = 1
    cards: list[Card] = Field(min_length=1)
    """The session's, and then those of its subagents and successors."""
    objects: dict[str, str]
    """Their entries and what those cite. Never a scratch or sensitive result, nor a workspace's files."""
    digest: str = ""

    def digest_of_contents(self) -> str:
        """A formatter may lay the file out anew, and a later release may give cards more fields."""
        named = [[card.journal.session, card.journal.run] for card in self.cards]
        return digest(json.dumps([named, self.objects], sort_keys=True).encode())


async def export_to(path: Path, store: Store, card: Card, *, overwrite: bool = False) -> list[str]:
    """The subagents and successors that it lacks. Raises Unreadable if any of the sessions was erased or is damaged."""
    data, lacking = await _exported(store, card)

    def write() -> None:
        with path.open("wb" if overwrite else "xb") as file:
            file.write(data)

    try:
        await asyncio.to_thread(write)
    except FileExistsError:
        raise Refused(f"{path} exists; choose another name, or add --overwrite.") from None
    except OSError as error:
        raise Refused(
            f"Cannot write {path}: {error.strerror}. Choose a file in a folder that you can write to."
        ) from None
    return lacking


async def _exported(store: Store, card: Card) -> tuple[bytes, list[str]]:
    exported, lacking = Export(cards=[card], objects={}), []
    for each in exported.cards:
        source = await Source.read(store, each)
        exported.cards += [call.child for call in source.calls if call.child]
        results = (call.result for call in source.calls if call.result and not call.child)
        lacking += [result.child for result in results if result.child and result.status == "ok"]
        keys = [source.journal.key(entry.position) for entry in source.entries]
        keys += await store.list(f"{source.journal.prefix}/blobs")
        found = await asyncio.gather(*map(store.get, keys))
        exported.objects |= {key: data.decode() for key, data in zip(keys, found, strict=True) if data}
        if inherited := source.entries[0].inherited:
            exported.objects[inherited.key] = (await source.journal.inheritance.alone(inherited)).decode()
    exported.digest = exported.digest_of_contents()
    return exported.model_dump_json(indent=1, exclude_none=True).encode() + b"\n", lacking


async def imported(path: Path) -> tuple[Store, Card]:
    """Raises Refused unless the file is whole, so that no test passes because there was nothing to replay."""
    try:
        exported = Export.model_validate_json(await asyncio.to_thread(path.read_text, encoding="utf-8-sig"))
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}. Write it with `sojourn export`.") from None
    except (ValidationError, UnicodeError):
        raise Refused(
            f"{path} is not as this release's `sojourn export` writes it; export the session again."
        ) from None
    if exported.digest != exported.digest_of_contents():
        raise Refused(f"{path} has been edited since it was written; restore it, or export the session again.")
    store = InMemoryStore({key: text.encode() for key, text in exported.objects.items()}, str(path))
    for card in exported.cards:
        await Cards(store).file(card)
    return store, exported.cards[0]
