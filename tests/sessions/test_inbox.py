"""A page of the inbox reads little of the index, and is the page that reading it all would give."""

import asyncio
from datetime import UTC, datetime, timedelta
from functools import partial
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from sojourn.core.visibility import VARIOUS, expiry, second
from sojourn.sessions.inbox import enough_for_a_page, ranked

NOW = datetime(2030, 1, 1, 0, 0, 0, 500_000, UTC)


class Index:
    """Each session is a list of its requests' seconds to expiry, and whether they are one's own."""

    def __init__(self, sessions):
        self.read = self.counts = 0
        self.statuses = [
            SimpleNamespace(
                pending=[
                    SimpleNamespace(session=str(n), kind="tool", own=own, expires_at=NOW + timedelta(seconds=seconds))
                    for seconds, own in requests
                ]
            )
            for n, requests in enumerate(sessions)
        ]
        self.keys = [expiry(request.expires_at for request in status.pending) for status in self.statuses]

    def where(self, holds):
        return [status for status, key in zip(self.statuses, self.keys, strict=True) if holds(key)]

    async def out_of_order(self, now):
        return self.where(lambda key: key == VARIOUS or key <= second(now))

    async def between(self, start, end):
        first, last = second(start), second(end)
        self.read += len(found := self.where(lambda key: first <= key <= last))
        return found

    async def count(self, start, end):
        self.counts, first, last = self.counts + 1, second(start), second(end)
        return len(self.where(lambda key: first <= key <= last))

    def page(self, size, last=None):
        rank = partial(ranked, now=NOW, last=last, first=lambda request: request.own)
        return rank(asyncio.run(enough_for_a_page(self, rank, NOW, last, size)))[: size + 1]


seconds = st.floats(-3, 8) | st.floats(0, 1e8)


@settings(max_examples=40)
@given(st.lists(st.lists(st.tuples(seconds, st.booleans()), max_size=2), max_size=25), st.integers(1, 5))
def test_every_page_is_as_if_all_had_been_read(sessions, size):
    index = Index(sessions)
    whole = ranked(index.statuses, NOW, first=lambda request: request.own)
    for start in range(0, len(whole) + 1, size):
        assert index.page(size, whole[start - 1][0] if start else None) == whole[start : start + size + 1]


def test_a_page_may_begin_at_the_end_of_time():
    assert (
        Index([[(60, True)]]).page(5, (True, False, datetime.fromisoformat("9999-12-31T23:59:59-05:00"), "", 0)) == []
    )


def test_what_a_page_reads_follows_its_size_and_not_the_number_that_wait():
    index = Index([[(86_400 + n / 30, True)] for n in range(5_000)])
    first = index.page(100)
    assert index.read <= 202 and index.counts <= 20
    index.page(100, first[99][0])
    assert index.read <= 6 * 202
