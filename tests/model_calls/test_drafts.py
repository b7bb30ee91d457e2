"""How often a worker stores the text of the replies that are streaming."""

import asyncio
from collections import Counter

import pytest

from sojourn.activities.drafts import Drafts
from tests.simulation.clock import virtual_time


async def shown_in(drafts, replies, seconds):
    """Each reply's text is the time, so it always has more to show."""
    clock, shown = asyncio.get_running_loop().time, Counter()

    async def reply(number):
        async def show(text):
            assert text == str(clock())
            shown[number] += 1

        with drafts.showing(lambda: str(clock()), show):
            await asyncio.sleep(seconds)

    await asyncio.gather(*map(reply, range(replies)))
    return [shown[number] for number in range(replies)]


@pytest.mark.parametrize(("replies", "each"), [(1, 109), (10, 108), (100, 11), (500, 2)])
def test_replies_share_the_workers_drafts_evenly(replies, each):
    with virtual_time() as loop:
        counts = loop.run_until_complete(shown_in(Drafts(), replies, 60))
    assert sum(counts) <= 20 * 60 and set(counts) <= {each, each + 1}


def test_replies_that_have_ended_hold_up_no_later_one():
    with virtual_time() as loop:
        drafts = Drafts()
        loop.run_until_complete(shown_in(drafts, 500, 1))
        assert loop.run_until_complete(shown_in(drafts, 1, 2)) == [3]
