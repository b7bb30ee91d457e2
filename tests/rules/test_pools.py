"""A pool's own rules, and how a worker writes it."""

import asyncio
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from sojourn.activities.pool_writer import PoolWriter
from sojourn.activities.retrying_store import HangDetector
from sojourn.core.inputs import JournalId
from sojourn.core.pools import Pool, PoolId, Stake, period_of
from tests.activities import MemoryStore

NOW = datetime(2031, 12, 31, 23, 59, 59, tzinfo=UTC)
DOLLARS = PoolId(unit="usd", scope="owner")


def stake(name, amount, cap=10, **more):
    return Stake(journal=JournalId(session=name, run=name), amount=amount, caps={"day": cap}, **more)


def called(pool):
    return [journal.run for journal in pool.advance()]


@pytest.fixture
def pool():
    pool = Pool(id=DOLLARS)
    pool.roll(NOW)
    return pool


@pytest.mark.parametrize(
    ("span", "now", "begins", "ends"),
    [
        ("hour", "2031-12-31T23:59:59Z", "2031-12-31T23:00Z", "2032-01-01T00:00Z"),
        ("day", "2032-01-01T01:00+05:30", "2031-12-31T00:00Z", "2032-01-01T00:00Z"),
        ("month", "2032-01-31T12:00Z", "2032-01-01T00:00Z", "2032-02-01T00:00Z"),
        ("month", "2032-02-29T12:00Z", "2032-02-01T00:00Z", "2032-03-01T00:00Z"),
    ],
)
def test_periods_are_in_utc(span, now, begins, ends):
    assert period_of(span, datetime.fromisoformat(now)) == tuple(map(datetime.fromisoformat, (begins, ends)))


def test_a_change_that_is_applied_twice_counts_once(pool):
    call = stake("a", 6, position=1)
    assert pool.take(call) and pool.take(call) and len(pool.holds) == 1
    for _ in range(2):
        pool.settle(call.journal, 1, 4)
    assert (pool.used("day"), pool.holds) == (4, {})


def test_a_call_that_spans_midnight_counts_in_the_new_day_and_a_slow_clock_takes_nothing_back(pool):
    pool.take(call := stake("a", 6, position=1))
    pool.roll(NOW + timedelta(seconds=1))
    assert not pool.take(stake("b", 6, position=1))
    pool.settle(call.journal, 1, 5)
    pool.roll(NOW)
    assert pool.used("day") == 5


def test_nobody_overtakes_one_that_waits_for_holds_but_one_that_waits_for_tomorrow_holds_up_nobody(pool):
    pool.take(call := stake("a", 6, position=1))
    assert not pool.ask(stake("young", 1, since=NOW, cap=1))
    assert not pool.ask(stake("large", 8, since=NOW - timedelta(seconds=2)))
    assert not pool.ask(stake("small", 1, since=NOW - timedelta(seconds=1)))
    assert called(pool) == [] and not pool.take(stake("b", 1, position=1))
    other_agents = stake("c", 1, cap=20, position=1)
    assert pool.take(other_agents)
    pool.settle(other_agents.journal, 1, 0)
    pool.settle(call.journal, 1, 3)
    assert called(pool) == ["small"]
    pool.roll(NOW + timedelta(seconds=1))
    assert called(pool) == ["large"]


def test_a_call_is_not_held_up_by_one_that_is_still_waiting_for_tomorrow(pool):
    pool.take(call := stake("a", 6, position=1))
    pool.settle(call.journal, 1, 6)
    assert not pool.ask(stake("large", 8, since=NOW))
    assert pool.take(stake("b", 1, position=1))


def test_a_call_that_is_taken_again_keeps_its_hold_though_the_pool_is_full(pool):
    call = stake("a", 10, position=1)
    assert pool.take(call)
    assert pool.take(call) and list(pool.holds) == ["a/1"]


@pytest.mark.parametrize(
    ("asked", "taken"),
    [({"amount": 4}, True), ({"amount": 5}, False), ({"amount": 4, "position": 1}, False)],
    ids=["the same again", "more", "the call itself"],
)
def test_a_turn_does_not_carry_money_past_a_cap_that_was_lowered_meanwhile(pool, asked, taken):
    assert pool.ask(stake("a", 4)) and pool.take(stake("b", 6, position=1))
    assert pool.take(stake("a", cap=8, **asked)) is taken


@pytest.mark.parametrize(
    ("span", "until", "waits"),
    [
        ("day", None, True),
        ("day", NOW + timedelta(seconds=2), True),
        ("day", NOW + timedelta(seconds=1), False),
        ("ever", None, False),
    ],
)
def test_a_session_waits_only_for_a_period_that_begins_before_its_deadline(pool, span, until, waits):
    pool.take(call := stake("a", 9, position=1))
    pool.settle(call.journal, 1, 9)
    late = stake("b", 2, until=until).model_copy(update={"caps": {span: 10}})
    assert not pool.ask(late)
    assert (bool(pool.line), pool.hopeless(late)) == (waits, None if waits else span)


def test_a_family_takes_one_place_whether_it_finds_room_or_waits_for_it():
    pool = Pool(id=PoolId(unit="sessions", scope="owner"))

    def place(name, group):
        return stake(name, 1, cap=2, group=group, since=NOW)

    assert all(pool.ask(place(*each)) for each in [("a", "a"), ("a.1", "a"), ("b", "b"), ("a.2", "a")])
    waiting = [("c", "c"), ("c.1", "c"), ("d", "d"), ("e", "e"), ("d.1", "d")]
    assert not any(pool.ask(place(*each)) for each in waiting)
    for held in list(pool.holds.values()):
        pool.leave(held.journal)
    assert called(pool) == ["c", "c.1", "d", "d.1"]


def test_an_asking_that_was_lost_cannot_undo_a_later_one(pool):
    session = stake("a", 1).journal
    pool.remember(session, 2)
    assert pool.ask(stake("a", 1, ticket=2))
    pool.leave(session, 1)
    assert pool.holds
    pool.remember(session, 3)
    pool.leave(session, 3)
    assert not pool.ask(stake("a", 1, ticket=2)) and (pool.holds, pool.line) == ({}, [])


async def test_a_workers_changes_to_one_pool_share_a_write():
    store, calls = MemoryStore(), []

    async def before(call, key):
        calls.append(call)

    store.before, writer = before, PoolWriter(HangDetector(store), asyncio.create_task)
    takes = (partial(Pool.take, stake=stake(f"s{number}", 1, position=1)) for number in range(50))
    taken = await asyncio.gather(*(writer.change(DOLLARS, take) for take in takes))
    assert taken == [True] * 10 + [False] * 40 and calls.count("update") == 1


@pytest.mark.parametrize(("sharing", "pause"), [(1, 0), (2, 0.05), (4, 0.15), (50, 0.25)])
def test_only_a_write_that_was_shared_is_followed_by_a_pause(virtual, sharing, pause):
    store, began = MemoryStore(), []

    async def slowly(call, key):
        began.append(virtual.loop.time())
        await asyncio.sleep(0.05)

    async def change_twice():
        writer = PoolWriter(HangDetector(store), asyncio.create_task)
        for _ in range(2):
            await asyncio.gather(*(writer.change(DOLLARS, lambda _: None) for _ in range(sharing)))

    store.before = slowly
    virtual.run(change_twice())
    first, second = began
    assert second - first == pytest.approx(0.05 + pause, abs=0.005)
