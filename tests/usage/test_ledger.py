"""The ledger's arithmetic, on a store in memory."""

import asyncio
import csv
import io
from datetime import UTC, date, datetime, timedelta
from itertools import count

import pytest

from sojourn import Refused
from sojourn.core.entries import Unreadable
from sojourn.core.limits import Spend
from sojourn.runtime.upkeep import fold_abandoned_tabs
from sojourn.sessions.dates import days_between, start_of
from sojourn.store import StoreUnavailable
from sojourn.usage import report
from sojourn.usage.ledger import TAB_LIFE, Ledger, new_tab
from tests.activities import Freeze, MemoryStore
from tests.usage.support import charge, usage

NOW = datetime(2026, 3, 10, 8, 30, tzinfo=UTC)
CHARGES = [
    charge(1, 1, day=1, usd=1),
    charge(1, 2, day=1, usd=2, model="small"),
    charge(1, 3, day=3, usd=4),
    charge(2, 1, day=3, usd=8, agent="other"),
    charge(3, 1, day=2, usd=16, owner=None),
]


def with_tab(store, charges, at=NOW):
    store.data[key := new_tab(at)] = b"".join(each.encode() + b"\n" for each in charges)
    return key


async def total(store):
    [row] = await usage(store, by="")
    return row.usd, row.calls


@pytest.mark.parametrize("folded", [0, 2, 5])
@pytest.mark.parametrize(
    ("by", "period", "expected"),
    [
        ("owner", {}, [(None, 16, 1), ("acme", 15, 2)]),
        ("agent", {}, [("desk", 23, 2), ("other", 8, 1)]),
        ("model", {}, [("m", 29, 3), ("small", 2, 1)]),
        ("day", {}, [("2026-01-01", 3, 1), ("2026-01-02", 16, 1), ("2026-01-03", 12, 2)]),
        ("owner", {"since": "2026-01-03"}, [("acme", 12, 2)]),
        ("owner", {"until": "2026-01-01"}, [("acme", 3, 1)]),
        ("Day, agent", {"since": "3 Jan 2026"}, [("other", "2026-01-03", 8, 1), ("desk", "2026-01-03", 4, 1)]),
        ("owner", {"since": "2026-02"}, []),
    ],
)
async def test_a_row_counts_each_session_once_wherever_its_charges_are(folded, by, period, expected):
    with_tab(store := MemoryStore(), CHARGES[max(0, folded - 1) :])
    await Ledger(store).add(CHARGES[:folded])
    assert [tuple(row.as_json().values())[: len(expected[0])] for row in await usage(store, by, **period)] == expected


async def test_a_fold_may_die_at_any_request_and_be_done_again():
    for dies_at in count():
        tab, requests = with_tab(store := MemoryStore(), CHARGES), count()

        async def dying(call, key, requests=requests, dies_at=dies_at):
            if next(requests) == dies_at:
                raise StoreUnavailable("Gone.")

        store.before = dying
        [died] = await asyncio.gather(Ledger(store).fold(tab), return_exceptions=True)
        store.before = None
        assert await total(store) == (31, 5)
        await Ledger(store).fold(tab)
        assert await total(store) == (31, 5) and not store.keys("tabs")
        if not died:
            break
    assert dies_at == 8


@pytest.mark.parametrize(("call", "part"), [("get", "tabs"), ("list", "totals"), ("get", "calls")])
async def test_a_reader_that_a_fold_overtakes_counts_each_call_once(call, part):
    tab = with_tab(store := MemoryStore(), CHARGES)
    reading = await Freeze(store, call, part).start(total(store))
    await Ledger(store).fold(tab)
    assert await reading.finish() == (31, 5)


async def test_a_slow_fold_does_not_put_back_older_totals():
    ledger = Ledger(store := MemoryStore())
    slow = await Freeze(store, "update", "totals").start(ledger.add([charge(1)]))
    await ledger.add([charge(2)])
    await slow.finish()
    assert await total(store) == (2, 2)


@pytest.mark.parametrize("step", [1, -1])
async def test_a_bill_that_comes_late_replaces_the_reservation(step):
    lost = charge(1, spend=Spend(unconfirmed_usd=9), unsealed=True)
    ledger = Ledger(store := MemoryStore())
    for each in [lost, lost, charge(1)][::step]:
        await ledger.add([each])
    assert [(row.usd, row.unconfirmed_usd, row.calls) for row in await usage(store)] == [(1, 0, 1)]


async def test_a_report_reads_one_object_a_day_and_only_of_its_period():
    store = MemoryStore()
    await Ledger(store).add(charge(number, day=1 + number % 4) for number in range(400))
    assert (await usage(store, since="2026-01-02", until="2026-01-03"))[0].sessions == 200
    assert store.read == ["usage/totals/2026-01-02", "usage/totals/2026-01-03"]


async def test_tabs_are_folded_once_their_workers_have_surely_left_them_even_past_a_damaged_one():
    store = MemoryStore()
    store.data[damaged := new_tab(NOW - 9 * TAB_LIFE)] = b"{"
    with_tab(store, CHARGES[:2], NOW - 3 * TAB_LIFE)
    live = with_tab(store, CHARGES[2:], NOW - TAB_LIFE)
    await fold_abandoned_tabs(Ledger(store), NOW)
    assert store.keys("tabs") == [damaged, live]
    with pytest.raises(Unreadable, match=f"{damaged} in the store is damaged"):
        await usage(store)
    await store.delete(damaged)
    assert await total(store) == (31, 5)


@pytest.mark.parametrize(
    ("owner", "cell"),
    [
        ("acme", "acme"),
        ("Müller, Söhne", "Müller, Söhne"),
        ("a-b@c.d", "a-b@c.d"),
        ('=HYPERLINK("x")', '\'=HYPERLINK("x")'),
        ("+1", "'+1"),
        ("-2", "'-2"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("\t=1", "'\t'=1"),
        ("a;=1", "a;'=1"),
        ("a\n=1", "a\n'=1"),
        ('a; "=1', "a; \"'=1"),
        ("007", "'007"),
        ("3-1", "'3-1"),
        ("TRUE", "'TRUE"),
        ("'quoted", "''quoted"),
        (None, ""),
    ],
)
async def test_a_name_stays_text_in_a_spreadsheet(owner, cell):
    await Ledger(store := MemoryStore()).add([charge(1, owner=owner, usd=0.00001)])
    [row] = csv.DictReader(io.StringIO(report.as_csv(await usage(store, "owner,day"), ["owner", "day"]), newline=""))
    assert list(row.items())[:4] == [("owner", cell), ("day", "2026-01-01"), ("usd", "0.00001"), ("sessions", "1")]
    assert row["unconfirmed_usd"] == "0"


@pytest.mark.parametrize(
    ("typed", "first", "last"),
    [
        *((typed, "01-05", "01-05") for typed in ("2026-01-05", " 2026-1-5 ", "2026/01/05", "2026.01.05")),
        *((typed, "01-05", "01-05") for typed in ("5 Jan 2026", "5th January 2026", "Jan. 5, 2026", date(2026, 1, 5))),
        *((typed, "02-01", "02-28") for typed in ("2026-02", "Feb 2026", "february 2026", "Last month")),
        ("this month", "03-01", "03-31"),
        ("today", "03-10", "03-10"),
        *((typed, "03-09", "03-09") for typed in ("Yesterday", "12h", "1 day ago", timedelta(days=1))),
        ("2026-01-05T23:30:00-02:00", "01-06", "01-06"),
    ],
)
def test_a_period_is_read_as_people_type_it(typed, first, last):
    assert tuple(map(str, days_between(typed, typed, NOW))) == (f"2026-{first}", f"2026-{last}")


def test_an_age_or_a_time_is_exact_where_a_moment_is_wanted():
    assert [f"{start_of(typed, NOW):%d %H:%M}" for typed in ("2h", "2026-03-09 17:05", "today")] == [
        "10 06:30",
        "09 17:05",
        "10 00:00",
    ]


@pytest.mark.parametrize(
    "typed", ["01/02/2026", "1.2.26", "2026", "30", "1m", "2026-02-30", "Jan 5", "soon", "", "0001-01-01T00:00+09:00"]
)
def test_a_date_with_two_readings_or_none_is_refused(typed):
    with pytest.raises(Refused, match="write"):
        days_between(typed, None, NOW)


def test_a_period_that_runs_backwards_and_an_unknown_grouping_are_refused():
    with pytest.raises(Refused, match="swap"):
        days_between("today", "yesterday", NOW)
    with pytest.raises(Refused, match="'tenant'; choose from owner, agent, model, day"):
        report.groupings("tenant")
