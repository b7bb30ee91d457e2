"""The API's limits on all the files of one request, and which files to leave out to keep within them."""

import asyncio
import base64
import io
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from cachetools import LRUCache, cached

from sojourn.agent.models import facts_of, on_bedrock
from sojourn.core.brief import Content
from sojourn.core.text import size, to_json
from sojourn.core.window import messages, prompts
from sojourn.core.window.view import View
from sojourn.core.wire import Json

from .deployment import Deployment

MANY_FILES, SIDE_OF_MANY = 20, 2_000
FRAMING_BYTES, SETTINGS_BYTES = 300, 20_000
"""Upper bounds on the JSON around one file, and on what a request has besides its window."""


class _Size(NamedTuple):
    bytes: int
    pages: int = 0
    side: int = 0


# The key does not keep the file alive, and Python remembers a string's hash.
@cached(LRUCache(10_000), key=lambda file: hash(file["source"]["data"]), lock=threading.Lock())
def _size_of(file: Json) -> _Size:
    from PIL import Image
    from pypdf import PdfReader

    encoded = file["source"]["data"]
    data, length = io.BytesIO(base64.b64decode(encoded)), len(encoded) + FRAMING_BYTES
    if file["type"] == "document":
        return _Size(length, pages=len(PdfReader(data).pages))
    with Image.open(data) as image:
        return _Size(length, side=max(image.size))


@dataclass(frozen=True)
class FileLimits:
    """A file is measured, in a thread, the first time that a worker meets it."""

    model: str
    images: int
    pages: int
    bytes: int

    @classmethod
    def of(cls, deployment: Deployment, agent_name: str) -> Self:
        """The tightest of each limit among the agent's models, so that any of them can take over."""
        agent = deployment.agent(agent_name)
        each = [cls._of_one(model.name, str(type(deployment.client(agent, model)).__mro__)) for model in agent.models]
        tightest = {name: min(getattr(one, name) for one in each) for name in ("images", "pages", "bytes")}
        return cls(" or ".join(one.model for one in each), **tightest)

    @classmethod
    def _of_one(cls, model: str, client: str) -> Self:
        most = 600 if facts_of(model).context_tokens >= 1_000_000 else 100
        if on_bedrock(model) or "Bedrock" in client:
            return cls(model, most, 100, 20_000_000 - SETTINGS_BYTES)
        return cls(model, most, most, (30_000_000 if "Vertex" in client else 128_000_000) - SETTINGS_BYTES)

    async def objection(self, content: Content) -> str | None:
        """Why no request could hold the content's files."""
        files = [file.block for file in content.files or ()]
        excess = await asyncio.to_thread(self._excess, files) if files else None
        return f"The files cannot be sent: {excess}. Split them up, and send them in parts." if excess else None

    async def sendable(self, content: Content) -> Content:
        """With a note in place of each file that no request could hold."""
        checked = [(file, await asyncio.to_thread(self._excess, [file.block])) for file in content.files or ()]
        notes = [f"[A file was left out: {excess}. Ask for a part of it.]" for _, excess in checked if excess]
        text, kept = "\n\n".join(filter(None, [content.text, *notes])), [file for file, excess in checked if not excess]
        return content.model_copy(update={"text": text, "files": kept or None})

    async def trimmed(self, view: View, conversation: list[Json]) -> list[Json] | None:
        """The conversation with only its newest files, or None if they all fit."""
        return await asyncio.to_thread(self._trimmed, view, conversation) if messages.files_in(conversation) else None

    def _trimmed(self, view: View, conversation: list[Json]) -> list[Json] | None:
        """Files that the model has seen fill only half of each limit, so that the window can grow for a while."""
        files, unseen = messages.files_in(conversation), len(messages.unseen_files(conversation))
        rest = [view.opening.system, view.opening.tools, messages.with_notes(conversation, lambda *_: "")]
        room = replace(self, bytes=self.bytes - size(to_json(rest)))
        if not room._excess(files):
            return None
        kept: list[Json] = []
        notes: dict[int, str | None] = {}
        for age, file in enumerate(reversed(files)):
            if alone := room._excess([file]):
                notes[len(files) - 1 - age] = f"(A file was here. It was left out: {alone}.)"
            elif not room._excess([file, *kept], share=1 if age < unseen else 0.5):
                kept.append(file)
                notes[len(files) - 1 - age] = None
        rules = view.boundary.rules
        trimmed = messages.with_notes(
            conversation, lambda index, name: notes.get(index, prompts.file_left_out(name, rules))
        )
        return messages.without_thinking(trimmed)

    def _excess(self, files: Sequence[Json], share: float = 1) -> str | None:
        sizes = [_size_of(file) for file in files]
        counts = {
            "PDF pages": (sum(each.pages for each in sizes), self.pages),
            "images": (sum(each.side > 0 for each in sizes), self.images),
            "bytes as base64": (sum(each.bytes for each in sizes), self.bytes),
        }
        if any(each.side > SIDE_OF_MANY for each in sizes):  # On some clouds a PDF counts too.
            counts[f"files, with an image of over {SIDE_OF_MANY:,} pixels"] = (len(files), MANY_FILES)
        for what, (count, most) in counts.items():
            if count > most * share:
                return f"that is {count:,} {what}, and a request to {self.model} has room for {most:,}"
        return None
