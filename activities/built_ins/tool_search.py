"""`find_tools`: loading the tools that were kept out of the prompt."""

import re
from collections import Counter
from collections.abc import Iterator
from math import log
from typing import Annotated, Any

from pydantic import Field

from sojourn.core.brief import Content
from sojourn.core.text import clip
from sojourn.core.wire import Json

from . import BuiltInContext, Outcome, built_in

MAX_FOUND = 5
LISTED_BYTES = 4_000
_WORD = re.compile(r"[^\W_]+")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_ENDING = re.compile(r"(?<=\w{3})(ies|ing|ed|es|[esy])$")


@built_in()
async def find_tools(context: BuiltInContext, query: Annotated[str, Field(pattern=r"\S", max_length=500)]) -> Outcome:
    """You have more tools than are shown. Load those that best match a few keywords, or their names."""
    offered = {tool["name"]: tool for tool in context.view.opening.tools if "name" in tool}
    deferred = [name for name, tool in offered.items() if tool.get("defer_loading")]
    if found := best_matches(query, [offered[name] for name in deferred]):
        return Outcome(Content(text=f"Loaded {', '.join(found)}."), fields={"found": found})
    carried = [offered[name] for name in context.view.opening.brief.found or () if name in offered]
    if loaded := best_matches(query, carried):
        return Outcome(Content(text=f"You already have {', '.join(loaded)}."))
    names = clip(", ".join(deferred), min(LISTED_BYTES, context.max_result_bytes))
    return Outcome(Content(text=f"Nothing matches. The tools that can be loaded are: {names or 'none'}."))


def best_matches(query: str, tools: list[Json]) -> list[str]:
    """The tools that a list of names asks for, or else those with the most of its rarer words, in a name above all."""
    asked = dict.fromkeys(re.findall(r"[\w-]+", query))
    if asked and asked.keys() <= {tool["name"] for tool in tools}:
        return list(asked)
    wanted = _words(query)
    hits = {tool["name"]: wanted & _words(" ".join([tool["name"], *_descriptions(tool)])) for tool in tools}
    counts = Counter(word for words in hits.values() for word in words)

    def score(name: str) -> tuple[bool, float]:
        return name in asked, sum(
            log(1 + len(tools) / counts[w]) * (1 + (w in _words(name))) for w in sorted(hits[name])
        )

    return sorted((name for name in hits if hits[name]), key=score, reverse=True)[:MAX_FOUND]


def _words(text: str) -> set[str]:
    return {_ENDING.sub("", word) for word in _WORD.findall(_HUMP.sub(" ", text).casefold())}


def _descriptions(part: Any) -> Iterator[str]:
    """Of a tool and its arguments, with their names."""
    for key, value in part.items() if isinstance(part, dict) else enumerate(part) if isinstance(part, list) else ():
        if key == "description" and isinstance(value, str):
            yield value
        elif key == "properties" and isinstance(value, dict):
            yield from value
        yield from _descriptions(value)
