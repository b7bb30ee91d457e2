"""What `recall` finds, and how much of it the model is shown."""

import asyncio
import re
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sojourn import tool
from sojourn.activities.built_ins import recall
from sojourn.testing import call, say, together

WORDS = ["pay", "PAY", "\u0130zmir", "izmir", "Straße", "a.b", "x"]


@given(st.lists(st.sampled_from([*WORDS, "\n"]), max_size=30), st.lists(st.sampled_from(WORDS), min_size=1, max_size=3))
def test_slices_hide_no_match(text, words):
    text = " ".join(text)
    with patch.object(recall, "SLICE_CHARACTERS", 7):
        matches, scattered = asyncio.run(recall.search(text, words))
    phrase = re.search(r"\s+".join(map(re.escape, words)), text, re.I)
    each = [re.search(re.escape(word), text, re.I) for word in sorted(words, key=len, reverse=True)]
    assert [match.span() for match in matches[:1]] == ([phrase.span()] if phrase else [])
    assert phrase or (scattered and scattered.span()) == (each[0].span() if all(each) else None)


async def test_other_work_goes_on_during_a_long_search():
    searching = asyncio.create_task(recall.search("lorem " * recall.SLICE_CHARACTERS, ["ipsum"]))
    for _ in range(5):
        await asyncio.sleep(0)
    assert not searching.done() and await searching == ([], None)


def recalled(virtual, desk, texts, *queries):
    """What the last query finds in a session that has seen the texts."""

    @tool(effect="read")
    def letter(number: int) -> str:
        return texts[number]

    seeing = together(*(call("letter", number=number) for number in range(len(texts))))
    script = seeing, *(call("recall", query=query) for query in queries), say("Done.")
    virtual.start(desk.agent(*script, tools=[letter])).result()
    return desk.model.result(len(queries)).text


@pytest.mark.parametrize("query", ["late invoice", "invoice late"], ids=["as a phrase", "as words"])
@pytest.mark.parametrize("seen", [recall.MAX_HITS, recall.MAX_HITS + 3])
def test_a_few_matches_are_shown_and_the_model_is_told_if_there_are_more(virtual, desk, query, seen):
    found = recalled(virtual, desk, [f"late invoice #{number}" for number in range(seen)], query)
    assert len(re.findall(r"#\d+", found)) == recall.MAX_HITS
    assert ("There are more" in found) == (seen > recall.MAX_HITS)


def test_matches_in_one_result_share_an_excerpt_unless_they_are_far_apart(virtual, desk):
    found = recalled(virtual, desk, ["refund A, refund B" + " filler" * 100 + " refund C"], "refund")
    assert [found.count(f"refund {letter}") for letter in "ABC"] == [1, 1, 1]


def test_a_search_does_not_find_an_earlier_searchs_excerpts(virtual, desk):
    assert recalled(virtual, desk, ["invoice #1"], "invoice", "invoice").count("#1") == 1
