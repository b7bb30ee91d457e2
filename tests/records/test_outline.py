"""A long journal is read through its outline, which says what its entries say."""

from datetime import UTC, datetime
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sojourn import Limits, Window, tool
from sojourn.core.sieve import SieveMaker
from sojourn.journal import outline, stored
from sojourn.journal.cards import Cards
from sojourn.journal.checkpoints import at_checkpoint, checkpoints_of, end_of
from sojourn.journal.journal import Journal
from sojourn.journal.survey_builder import build_survey
from sojourn.testing import call, say, together
from tests.records.support import draft
from tests.rules.virtual import VirtualDesk, virtual_stage

NOW = datetime(2030, 1, 1, tzinfo=UTC)
PAGES = 60


@tool(effect="read", fresh_for="1h")
def quote(size: int) -> str:
    """Fetch a price."""
    return "filler " * size + f"quoted{size}"


@pytest.fixture
def long():
    """An idle session with several compactions, approvals, a rewind, and a result that is too long for its entry."""
    with virtual_stage() as virtual:
        desk, asks = VirtualDesk(), []
        steps = [
            call("refund", order_id="A", amount=500),
            call("refund", order_id="B", amount=500),
            together(call(draft), call(quote, size=1), call(quote, size=2_000)),
            *(together(call("page", number=n, size=1_800), call("charge", amount=n)) for n in range(PAGES)),
            say("Read."),
        ]

        def script(prompt):
            return say("So far.") if "<write_summary>" in prompt.text else (steps or asks or [say("Done.")]).pop(0)

        window, limits = Window(compact_at=12_000, max_result_bytes=2_000), Limits(usd=None)
        agent = desk.agent(script, tools=[draft, quote], window=window, limits=limits)
        session = virtual.start(agent, keep_open=True)
        session.approve(by="finance")
        session.until(lambda status: status.steps == 2 and status.pending)
        session.deny(by="finance")
        assert session.idle().compactions > 2
        session.virtual, session.desk, session.asks = virtual, desk, asks
        yield session


def counted(session, work):
    session.virtual.store.read.clear()
    return session.virtual.run(work), len(session.virtual.store.read)


def test_the_boundary_and_the_checkpoints_are_the_same_from_the_outline_as_from_the_entries(long):
    long.update("authorize", grants=[{"tool": "page"}], purpose="Another.", by="ops")
    long.update("rewind", checkpoint=40)
    long.send("Again.")
    status, store = long.idle(turns=2), long.virtual.store

    def read():
        return counted(long, build_survey(long.journal, status, NOW)), counted(long, checkpoints_of(long.journal))

    (survey, survey_reads), (checkpoints, checkpoint_reads) = read()
    assert max(survey_reads, checkpoint_reads) < 15 < PAGES < status.entries
    assert (survey.audit.entries, survey.audit.head) == (status.entries, status.audit_head)
    assert [asked.state for asked in survey.classes.approvals] == ["spent", "denied"] and survey.purpose == "Another."
    assert [checkpoint.number for checkpoint in checkpoints] == list(range(status.steps + 1))
    assert checkpoints[-1].usd == pytest.approx(status.spent.usd)
    for spoil in (lambda key: store.data.update({key: b"damaged"}), store.data.pop):
        spoil(store.keys("outline")[0])
        (slow_survey, reads), (slow_checkpoints, _) = read()
        assert (slow_survey, slow_checkpoints) == (survey, checkpoints) and reads > 15


def test_a_checkpoint_is_found_without_reading_other_windows(long):
    status, run = long.status(), long.virtual.run
    end, reads = counted(long, end_of(long.journal, status.entries))
    assert (end.steps, end.last_checkpoint, end.origin.window, reads) == (status.steps, status.steps, status.window, 2)
    for checkpoint in run(checkpoints_of(long.journal)):
        past, reads = counted(long, at_checkpoint(long.journal, checkpoint.number, status.entries))
        assert (past.view.entries[0].position, past.entries) == (checkpoint.window, checkpoint.entries)
        assert reads < len(past.view.entries) + 25


def test_a_rewind_tells_of_the_side_effects_in_windows_that_it_does_not_read(long):
    long.update("rewind", checkpoint=8)  # Five of the charges come before it.
    long.send("Again.")
    long.idle(turns=2)
    told = long.desk.prompt.partition("These calls were made after this point.")[2]
    assert told.count("charge {") == 50 and "- 5 earlier" in told and '"amount": 59' in told


@pytest.mark.parametrize(
    ("query", "found", "most_reads"),
    [("zeppelin", "Nothing matches", 10), ("REFUNDED 500", "refunded 500", 120), ("oted2000", "quoted2000", 10)],
)
def test_recall_reads_only_what_may_match(long, query, found, most_reads):
    long.asks.append(call("recall", query=query))
    with patch.object(Journal, "find", autospec=True, side_effect=Journal.find) as find:
        long.send("Look back.")
        long.idle(turns=2)
    result = next(entry.event for entry in reversed(long.entries()) if entry.event.kind == "call")
    assert found in result.content.text and find.call_count <= most_reads


def test_an_earlier_result_is_read_again_by_its_id(long):
    first = next(entry.event for entry in long.entries() if entry.event.kind == "call")
    long.asks.append(call("read_result", call_id=first.call))
    long.send("Look back.")
    long.idle(turns=2)
    assert [entry.event for entry in long.entries() if entry.event.kind == "call"][-1].content == first.content


def test_a_journal_with_no_outline_gets_a_whole_one_in_few_objects(long, monkeypatch):
    store, run, length = long.virtual.store, long.virtual.run, long.status().entries
    marks = run(outline.marks(long.journal))
    run(store.delete(f"{long.journal.prefix}/outline"))
    monkeypatch.setattr(outline, "STRETCH_ENTRIES", 5)
    run(outline.extend(long.journal, length, {}))
    assert run(outline.marks(long.journal)) == marks and len(marks) == length and len(store.keys("outline")) <= 6


def test_an_outline_goes_with_an_erasure_even_if_it_is_written_late(long):
    store, run, entries = long.virtual.store, long.virtual.run, long.entries()
    card = run(Cards(store).get(long.journal.name))
    run(Cards(store).replace(card.model_copy(update={"erased_at": NOW})))
    run(stored.erase_content(long.journal))
    assert not store.keys("outline")
    run(outline.extend(long.journal, len(entries), dict(enumerate(entries))))
    assert not store.keys("outline")


@given(st.lists(st.text(), max_size=5), st.text(min_size=1), st.data())
def test_a_sieve_never_rules_out_a_part_of_a_word_that_it_was_given(others, text, data):
    maker = SieveMaker()
    for each in (*others, text):
        maker.add(each + " lorem ipsum" * 200)
    start = data.draw(st.integers(0, len(text)))
    assert all(map(maker.sieve().may_have, text[start : data.draw(st.integers(start, len(text)))].split()))
