"""Fitting whatever a tool returned or a person sent to a size, with the whole kept in a blob."""

from typing import Protocol

from sojourn.agent.agent import Agent
from sojourn.agent.rules import Window
from sojourn.core.brief import Content
from sojourn.core.text import PREVIEW_BYTES, head, preview, size, to_json
from sojourn.core.wire import Json

MESSAGE_BYTES_PER_TOKEN = 2
"""A message is shown whole up to this many bytes for each token of `compact_at`: about half a window."""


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


def window_of(agent: Agent | None) -> Window:
    """The default, if this worker does not serve the agent."""
    return agent.window if agent else Window()


async def fitted_message(blobs: Blobs, content: Content, agent: Agent | None) -> Content:
    window = window_of(agent)
    return await fitted(blobs, content, max(window.max_result_bytes, window.compact_at * MESSAGE_BYTES_PER_TOKEN))


async def previewed(blobs: Blobs, values: Json) -> tuple[Json, str | None]:
    """What the workflow may carry of an object, and the blob that has the rest, if there is more."""
    if size(to_json(values)) <= PREVIEW_BYTES:
        return values, None
    return preview(values), await blobs.keep(values)
