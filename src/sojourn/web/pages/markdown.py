"""A model's reply as HTML. Nothing in it is markup of the model's own, and nothing in it is fetched."""

import re

from markdown_it import MarkdownIt
from markdown_it.parser_inline import ParserInline
from markdown_it.rules_block import StateBlock
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup, escape

_REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")
_TOP_HEADING = 3
"""A page's own headings rank above a reply's."""
_FREE_STEPS = 50_000
"""Enough for a paragraph with a hundred unclosed brackets, as a histogram's bins or a log's colour codes have."""
_STEPS_PER_CHARACTER = 3
"""A table of one-letter cells takes two. Unclosed brackets take dozens, and rows that are short of cells hundreds."""
_ADDRESS_CHARACTERS_PER_STEP = 20


class _TooIntricate(Exception):
    pass


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))


class _Inline(ParserInline):
    def skipToken(self, state: StateInline) -> None:
        _take_step(state)
        super().skipToken(state)


def markdown(text: str) -> Markup:
    try:
        html = _parser.render(text, {"steps": _FREE_STEPS + _STEPS_PER_CHARACTER * len(text)})
    except _TooIntricate:
        html = f'<p class="text">{escape(text)}</p>'
    html = _REORDERING.sub(lambda found: f"<mark>U+{ord(found[0]):04X}</mark>", html)
    return Markup(f'<div class="markdown">{html}</div>')


def _take_step(state: StateCore | StateBlock | StateInline, *_: object) -> bool:
    """A rule that matches nothing. Parsing holds the event loop, so its work is kept in step with the text's length."""
    state.env["steps"] -= 1
    if state.env["steps"] < len(state.tokens):
        raise _TooIntricate
    return False


def _adapt(state: StateCore) -> None:
    # An address that is defined once is written out wherever it is used.
    values = (value for block in state.tokens for token in block.children or () for value in token.attrs.values())
    state.env["steps"] -= sum(len(str(value)) for value in values) // _ADDRESS_CHARACTERS_PER_STEP
    _take_step(state)
    for block in state.tokens:
        if block.type in ("heading_open", "heading_close"):
            block.tag = f"h{min(6, int(block.tag[1]) + _TOP_HEADING - 1)}"
        if style := block.attrs.pop("style", None):  # A column's alignment. The page's policy allows no styles.
            block.attrs["class"] = str(style).removeprefix("text-align:")
        block.children = block.children and [shown for token in block.children for shown in _fetching_nothing(token)]


def _fetching_nothing(token: Token) -> list[Token]:
    """An image becomes a link: its address could carry off whatever the model has read."""
    if token.type == "image":
        opening = Token("link_open", "a", 1, attrs={"href": token.attrs["src"]})
        label = Token("text", "", 0, content=token.content or "image")
        return [*_fetching_nothing(opening), label, Token("link_close", "a", -1)]
    if token.type == "link_open":
        token.attrs |= {"title": token.attrs["href"], "rel": "noreferrer nofollow", "target": "_blank"}
    return [token]


_parser = _Parser("js-default", {"html": False, "breaks": True})
_parser.core.ruler.push("adapt", _adapt)
# With `alt`, also for each line that a block looks ahead at. Every quote may do so to the end of the text.
_parser.block.ruler.before("table", "step", _take_step, {"alt": ["paragraph", "reference", "blockquote"]})
_parser.inline = _Inline()
