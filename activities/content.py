"""Making whatever a tool returned or a person sent into content without secrets, that the API will take."""

import logging
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from sojourn.agent import secrets
from sojourn.agent.agent import Agent
from sojourn.agent.rules import Window
from sojourn.core.brief import Content
from sojourn.core.status import Status
from sojourn.core.text import PREVIEW_BYTES, clean, clean_json, clip, head, preview, size, to_json, without_callbacks
from sojourn.core.wire import Json

logger = logging.getLogger("sojourn.session")

MESSAGE_BYTES_PER_TOKEN = 2
"""A message is shown whole up to this many bytes for each token of `compact_at`: about half a window."""


@dataclass(frozen=True)
class Redactor:
    """Removes secrets from whatever is stored, logged or shown to the model, and callback URLs from text."""

    declared: Sequence[str] = field(repr=False)

    @property
    def secrets(self) -> Sequence[str]:
        """The app's, and any that the running activity's code has named."""
        named = secrets.current().forms.copy()
        return secrets.longest_first([*self.declared, *named]) if named else self.declared

    def text(self, text: str) -> str:
        return without_callbacks(clean(text, self.secrets))

    def json(self, value: Any) -> Any:
        return clean_json(value, self.secrets)

    def status(self, status: Status) -> Status:
        """The workflow has some of it straight from a person."""
        said = self.json(status.model_dump(include={"detail", "purpose"}))
        pending = [request.model_copy(update=self.json({"purpose": request.purpose})) for request in status.pending]
        return status.model_copy(update=said | {"pending": pending})

    def describe(self, error: BaseException) -> str:
        return clip(self.text("".join(traceback.format_exception_only(error)).strip()), 4_000)

    def log_failure(self, what: str, error: BaseException) -> None:
        logger.warning("%s\n%s", what, self.text("".join(traceback.format_exception(error)).rstrip()))


class Blobs(Protocol):
    async def keep(self, value: Json, *, temporary: bool = False) -> str: ...


async def fitted(blobs: Blobs, content: Content, max_bytes: int, *, temporary: bool = False) -> Content:
    """As much of the text as the model is shown. If that is not all, the whole is kept in a blob."""
    if size(content.text) <= max_bytes:
        return content
    whole = await blobs.keep({"text": content.text}, temporary=temporary)
    return content.model_copy(
        update={"text": head(content.text, max_bytes), "whole": whole, "length": len(content.text)}
    )


async def fitted_message(blobs: Blobs, content: Content, agent: Agent | None) -> Content:
    window = agent.window if agent else Window()
    return await fitted(blobs, content, max(window.max_result_bytes, window.compact_at * MESSAGE_BYTES_PER_TOKEN))


async def previewed(blobs: Blobs, values: Json) -> tuple[Json, str | None]:
    """What the workflow may carry of an object, and the blob that has the rest, if there is more."""
    if size(to_json(values)) <= PREVIEW_BYTES:
        return values, None
    return preview(values), await blobs.keep(values)
