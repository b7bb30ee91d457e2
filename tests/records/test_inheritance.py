"""A line of forks stores its conversation once, and each of them still has the whole of its own."""

from datetime import UTC, datetime
from itertools import permutations

import pytest
from temporalio.exceptions import ApplicationError

from sojourn.activities.binding import run
from sojourn.core import contracts
from sojourn.core.entries import Slot, Unreadable
from sojourn.core.events import Replied
from sojourn.core.inputs import JournalId, SessionInput
from sojourn.core.limits import Spend
from sojourn.journal import stored
from sojourn.journal.cards import Card, Cards
from sojourn.journal.checkpoints import end_of
from sojourn.journal.journal import Journal
from sojourn.journal.threads import message_id
from sojourn.replay.export import export_to
from sojourn.testing import say
from tests.activities import Freeze, MemoryStore, workers
from tests.rules.virtual import VirtualDesk

NOW = datetime(2030, 1, 1, tzinfo=UTC)
ANSWER = Replied(
    model="m", stop_reason="end_turn", blocks=[{"type": "text", "text": "Noted."}], spend=Spend(), context_tokens=0
)


def slot_in(journal, position):
    return Slot(journal=journal.name, position=position, window=0, settled=0, head=journal.name.run, turn=0, step=0)


class Line:
    """Sessions that only open, each with its name as its message."""

    def __init__(self, worker, store):
        self.worker, self.store = worker, store

    async def open(self, name, source=None, *, thread=None):
        journal = Journal(self.store, JournalId(session=thread or name, run=name))
        origin = source and (await end_of(source, 0)).origin
        event = thread and message_id("desk", name)
        given = SessionInput(agent="desk", message=f"said-{name} " + "lorem " * 500, origin=origin, event=event)
        task = contracts.OpenTask(slot=slot_in(journal, 0), input=given, started_at=datetime.now(UTC))
        await run(self.worker, contracts.OPEN_SESSION, task.encode(), lambda: 0)
        return journal

    async def erase(self, journal):
        await Cards(self.store).replace(Card(journal=journal.name, agent="desk", started_at=NOW, erased_at=NOW))
        await stored.erase_content(journal)

    def holds(self, name):
        return any(f"said-{name} ".encode() in data for data in self.store.data.values())


@pytest.fixture
async def line():
    async with workers(store := MemoryStore(), VirtualDesk().agent(say("Noted."))) as [worker]:
        yield Line(worker, store)


async def opening(journal):
    return (await journal.read(0)).event.opening


@pytest.mark.parametrize("as_thread", [True, False])
async def test_the_fiftieth_session_stores_and_reads_what_the_tenth_did(line, as_thread):
    journal, sizes, reads = None, [], []
    for number in range(50):
        journal = await (line.open(f"r{99 - number}", thread="t") if as_thread else line.open(f"r{number}", journal))
        await journal.append(slot_in(journal, 1), "", ANSWER)
        sizes.append(sum(map(len, line.store.data.values())))
        reads.append(len(line.store.read))
    assert sizes[49] - sizes[48] == pytest.approx(sizes[9] - sizes[8], rel=0.01)
    assert reads[49] - reads[48] == reads[9] - reads[8]
    last = await opening(journal)
    assert len(last.messages) == 99 and len(last.brief.sources) == 49
    assert last.brief.sources[0].journal.run == ("r51" if as_thread else "r48")


@pytest.mark.parametrize("order", list(permutations("bcde")), ids="".join)
async def test_an_erasure_leaves_every_other_session_whole_and_nothing_that_none_of_them_saw(line, order):
    a = await line.open("a")
    b = await line.open("b", a)
    c = await line.open("c", b)
    left = {"b": b, "c": c, "d": await line.open("d", c), "e": await line.open("e", b)}
    saw = {"b": "ab", "c": "abc", "d": "abcd", "e": "abe"}
    before = {name: await opening(journal) for name, journal in left.items()}
    await line.erase(a)
    for name in order:
        await line.erase(erased := left.pop(name))
        assert not await stored.holds_content(erased)
        assert [await opening(journal) for journal in left.values()] == [before[each] for each in left]
        assert set(filter(line.holds, "abcde")) == {said for each in left for said in saw[each]}


async def test_a_fork_is_whole_though_its_source_is_erased_as_it_opens(line):
    source = await line.open("b", await line.open("a"))
    frozen = await Freeze(line.store, "update", "inherited/").start(line.open("c", source))
    await line.erase(source)
    said = str((await opening(await frozen.finish())).messages)
    assert all(f"said-{name}" in said for name in "abc")


async def test_a_fork_that_is_erased_as_it_opens_takes_back_what_it_shared(line):
    source = await line.open("b", await line.open("a"))
    frozen = await Freeze(line.store, "update", "inherited/").start(line.open("c", source))
    await line.erase(Journal(line.store, JournalId(session="c", run="c")))
    assert isinstance(await frozen.finish(), ApplicationError) and not line.holds("c")


async def test_what_was_shared_for_an_entry_that_was_never_written_is_erased_too(line):
    source = await line.open("b", await line.open("a"))
    frozen = await Freeze(line.store, "create", "/entries/").start(line.open("c", source))
    lost = Journal(line.store, JournalId(session="c", run="c"))
    assert line.holds("c") and await stored.holds_content(lost)
    await line.erase(lost)
    assert not line.holds("c")
    await frozen.finish()


async def test_an_export_has_nothing_of_later_forks(line, tmp_path):
    b = await line.open("b", await line.open("a"))
    await line.open("c", b)
    await export_to(file := tmp_path / "b.json", line.store, await Cards(line.store).get(b.name))
    assert "said-a" in file.read_text() and "said-c" not in file.read_text()


async def test_an_altered_conversation_is_refused(line):
    fork = await line.open("b", await line.open("a"))
    key = (await fork.read(0)).inherited.key
    line.store.data[key] = line.store.data[key].replace(b"said-a", b"said-x")
    with pytest.raises(Unreadable, match=f"Entry 0 of session b cites {key}, which is missing or was altered"):
        await fork.read(0)
