"""Reaching what has left the window, or never fitted in it."""

import re
from typing import Annotated

from pydantic import Field

from sojourn.agent.tools import ToolError
from sojourn.core.boundary import Classification
from sojourn.core.brief import Content
from sojourn.core.text import head, to_json
from sojourn.journal import past

from ..scene import Scene
from .base import Inside, Outcome, built_in

MAX_HITS = 8
EXCERPT_CHARACTERS = 160
"""On each side of a match."""


async def find(scene: Scene, call_id: str) -> tuple[past.Seen, Content]:
    async for item in past.seen(scene.journal, scene.slot.position, scene.view.opening.brief.sources):
        if item.id == call_id:
            if (content := await item.load()) is None:
                raise ToolError(f"The result of {call_id} was temporary and has been deleted.")
            return item, content
    raise ToolError(f"There is no result with the id {call_id}. Use recall to find the right id.")


@built_in()
async def read_result(inside: Inside, call_id: str, offset: Annotated[int, Field(ge=0)] = 0) -> Outcome:
    """Read an earlier result or message again, from a character offset."""
    item, content = await find(inside.scene, call_id)
    length, most = len(content.text), inside.scene.agent.window.max_result_bytes
    if offset and offset >= length:
        raise ToolError(f"That result has only {length:,} characters.")
    page = head(content.text[offset : offset + most], most)
    if (end := offset + len(page)) < length:
        page += f"\n\n[{length - end:,} characters remain: read_result(call_id={to_json(call_id)}, offset={end})]"
    return Outcome(Content(text=page, files=None if offset else content.files), item.classification)


@built_in()
async def recall(inside: Inside, query: Annotated[str, Field(pattern=r"\S", max_length=500)]) -> Outcome:
    """Search all that this session has seen, summarised parts included, for a phrase or a few words."""
    scene, words = inside.scene, query.strip().strip('"').split() or [query.strip()]
    phrase = re.compile(r"\s+".join(map(re.escape, words)), re.I)
    patterns = [re.compile(re.escape(word), re.I) for word in sorted(words, key=len, reverse=True)]
    exact: list[tuple[past.Seen, str]] = []
    loose: list[tuple[past.Seen, str]] = []
    async for item in past.seen(scene.journal, scene.slot.position, scene.view.opening.brief.sources):
        if item.classification == "sensitive" or item.about in ("recall", "read_result"):
            continue
        text = content.text if (content := await item.load()) else ""
        if matches := [match for match, _ in zip(phrase.finditer(text), range(3), strict=False)]:
            exact += [(item, _excerpt(item, match)) for match in _apart(matches)]
        elif len(loose) < MAX_HITS and all(found := [pattern.search(text) for pattern in patterns]) and found[0]:
            loose.append((item, _excerpt(item, found[0])))
        if len(exact) > MAX_HITS:
            break
    hits = [*exact, *loose]
    lines = [excerpt for _, excerpt in hits[:MAX_HITS]] or ["Nothing matches. Try fewer or other words."]
    lines += ["There are more, and older, matches. Add words to narrow the search."] * (len(hits) > MAX_HITS)
    classification: Classification = "scratch" if any(item.private for item, _ in hits[:MAX_HITS]) else "evidence"
    return Outcome(Content(text="\n\n".join(lines)), classification)


def _apart(matches: list[re.Match[str]]) -> list[re.Match[str]]:
    """Those that an earlier one's excerpt does not already show."""
    kept = matches[:1]
    for match in matches[1:]:
        if match.end() > kept[-1].end() + EXCERPT_CHARACTERS:
            kept.append(match)
    return kept


def _excerpt(item: past.Seen, match: re.Match[str]) -> str:
    start = max(0, match.start() - EXCERPT_CHARACTERS)
    text = match.string[start : min(match.end(), match.start() + 1_000) + EXCERPT_CHARACTERS]
    return f"[{item.about}, call_id={to_json(item.id)}, offset={start}]\n{text}"
