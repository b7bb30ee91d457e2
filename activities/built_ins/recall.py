"""`recall` and `read_result`: reaching what has left the window, or never fitted in it."""

import asyncio
import re
from itertools import islice
from typing import Annotated

from pydantic import Field

from sojourn.agent.exceptions import ToolError
from sojourn.core.boundary import Classification
from sojourn.core.brief import Content
from sojourn.core.sieve import folded
from sojourn.core.text import head, to_json
from sojourn.journal.items import Item
from sojourn.journal.search import find_item, items_of

from . import BuiltInContext, Outcome, built_in

MAX_HITS = 8
EXCERPT_CHARACTERS = 160
"""On each side of a match."""
MATCHES_IN_AN_ITEM = 3
SLICE_CHARACTERS, OVERLAP_CHARACTERS = 200_000, 5_000


async def find(context: BuiltInContext, call_id: str) -> tuple[Item, Content]:
    if (item := await find_item(context.journal, context.view, call_id)) is None:
        advice = " Use recall to find the right id." * context.view.boundary.rules.offers("recall")
        raise ToolError(f"There is no result with the id {call_id}.{advice}")
    if (content := await item.load()) is None:
        raise ToolError(f"The result of {call_id} was temporary and has been deleted.")
    return item, content


@built_in()
async def read_result(context: BuiltInContext, call_id: str, offset: Annotated[int, Field(ge=0)] = 0) -> Outcome:
    """Read an earlier result or message again, from a character offset."""
    item, content = await find(context, call_id)
    length, most = len(content.text), context.max_result_bytes
    if offset and offset >= length:
        raise ToolError(f"That result has only {length:,} characters.")
    page = head(content.text[offset : offset + most], most)
    if (end := offset + len(page)) < length:
        page += f"\n\n[{length - end:,} characters remain: read_result(call_id={to_json(call_id)}, offset={end})]"
    return Outcome(Content(text=item.freshness + page, files=None if offset else content.files), item.classification)


@built_in()
async def recall(context: BuiltInContext, query: Annotated[str, Field(pattern=r"\S", max_length=500)]) -> Outcome:
    """Search all that this session has seen, summarised parts included, for a phrase or a few words."""
    words = query.strip().strip('"').split() or [query.strip()]
    exact: list[tuple[Item, str]] = []
    loose: list[tuple[Item, str]] = []
    async for item in items_of(context.journal, context.view, words):
        if item.classification == "sensitive" or item.is_from_recall:
            continue
        matches, scattered = await search(content.text if (content := await item.load()) else "", words)
        if matches:
            exact += [(item, _excerpt(item, match)) for match in _apart(matches)]
        elif len(loose) <= MAX_HITS and scattered:
            loose.append((item, _excerpt(item, scattered)))
        if len(exact) > MAX_HITS:
            break
    hits = [*exact, *loose]
    lines = [excerpt for _, excerpt in hits[:MAX_HITS]] or ["Nothing matches. Try fewer or other words."]
    lines += ["There are more, and older, matches. Add words to narrow the search."] * (len(hits) > MAX_HITS)
    classification: Classification = "scratch" if any(item.private for item, _ in hits[:MAX_HITS]) else "evidence"
    return Outcome(Content(text="\n\n".join(lines)), classification)


async def search(text: str, words: list[str]) -> tuple[list[re.Match[str]], re.Match[str] | None]:
    """The first matches of the phrase; and the first of its longest word, if all of the words are somewhere.

    It goes a slice at a time, since a search holds the GIL, and takes a pattern only to a slice that has its words.
    """
    phrase, longest = re.compile(r"\s+".join(map(re.escape, words)), re.I), max(words, key=len)
    wanted, seen, first = set(map(folded, words)), set[str](), None
    matches: list[re.Match[str]] = []
    for start in range(0, len(text), SLICE_CHARACTERS):
        end = start + SLICE_CHARACTERS
        piece = folded(text[start : end + OVERLAP_CHARACTERS])
        seen |= (present := {word for word in wanted if word in piece})
        if first is None and folded(longest) in present:
            first = re.compile(re.escape(longest), re.I).search(text, start, end + OVERLAP_CHARACTERS)
        if present == wanted:
            found = islice(phrase.finditer(text, start, end + OVERLAP_CHARACTERS), MATCHES_IN_AN_ITEM - len(matches))
            matches += [match for match in found if match.start() < end]
        if len(matches) == MATCHES_IN_AN_ITEM:
            break
        await asyncio.sleep(0)
    return matches, first if seen == wanted else None


def _apart(matches: list[re.Match[str]]) -> list[re.Match[str]]:
    """Those that an earlier one's excerpt does not already show."""
    kept = matches[:1]
    for match in matches[1:]:
        if match.end() > kept[-1].end() + EXCERPT_CHARACTERS:
            kept.append(match)
    return kept


def _excerpt(item: Item, match: re.Match[str]) -> str:
    start = max(0, match.start() - EXCERPT_CHARACTERS)
    text = match.string[start : min(match.end(), match.start() + 1_000) + EXCERPT_CHARACTERS]
    return f"[{item.about}, call_id={to_json(item.id)}, offset={start}]\n{item.freshness}{text}"
