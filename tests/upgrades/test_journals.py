"""Today's code reads the journals that earlier code wrote. If one of these fails, see docs/upgrades.md."""

import pytest

from sojourn import Workspace
from sojourn.core.audit import Anchor, first_fault
from sojourn.core.entries import FORMAT, Unreadable, decode
from sojourn.journal import stored
from sojourn.journal.journal import Journal
from sojourn.store import open_store
from sojourn.testing import bash, say, violations
from tests.upgrades.recording import HERE, SUFFIX, Recording, request_digests, requests


@pytest.fixture
def journals(recording, tmp_path):
    recording.unpack(tmp_path)
    return [(status, Journal(open_store(tmp_path), status.journal)) for status in recording.journalled]


async def test_every_journal_opens_whole_and_leads_to_the_head_that_temporal_held(journals):
    for status, journal in journals:
        assert len([entry async for entry in journal.scan()]) >= status.entries
        found = await stored.inspect_entries(journal)
        blobs = {name: await stored.blob_condition(journal, name) for seen in found for name in seen.blobs}
        blobs |= {e.inherited.key: await journal.inheritance.condition(e.inherited) for e in found if e.inherited}
        anchor = Anchor(entries=status.entries, head=status.audit_head, final=False)
        assert first_fault(status.run, found, blobs, anchor, erased=False, at_least=status.entries) is None


async def test_every_journal_renders_to_the_same_valid_requests(recording, journals):
    """Any other wording would miss the prompt cache and void the thinking in every open window."""
    for status, journal in journals:
        assert await request_digests(journal) == recording.requests[status.id]
        answered = [request for name, request in (await requests(journal)).items() if name != "end"]
        for request in answered:
            assert violations({"model": "claude-sonnet-5-5", "max_tokens": 1_000, **request}) == []


def test_an_entry_of_a_later_format_is_refused_with_the_remedy():
    store = Recording.read(HERE / "format-1" / f"calls{SUFFIX}").store
    entry = next(text for key, text in store.items() if "/entries/" in key)
    with pytest.raises(Unreadable, match=f"is in format {FORMAT + 1}.*upgrade Sojourn"):
        decode(entry.replace('"format":1', f'"format":{FORMAT + 1}', 1).encode())


@pytest.mark.parametrize(
    ("name", "at", "remembered"),
    [
        ("calls", 3, "</p1>"),
        ("compaction", None, "order: A-1"),
        ("rewind", None, 'charge {"amount": 41}'),
        ("parked_on_an_approval", None, "Go."),
    ],
)
def test_a_recorded_journal_can_be_forked_and_run(stage, desk, tmp_path, name, at, remembered):
    recording = Recording.read(HERE / "format-1" / f"{name}{SUFFIX}")
    recording.unpack(tmp_path / "store")
    stage.serve(desk.agent(say("Carried on.")))
    fork = stage.run(stage.sessions.fork(recording.journalled[0].id, at=at, message="And now?"))
    assert stage.session(fork).result().reply == "Carried on." and stage.run(stage.sessions.verify(fork)).ok
    assert remembered in desk.prompt and "And now?" in desk.prompt


def test_a_recorded_line_of_forks_goes_on_and_its_outline_verifies(stage, desk, tmp_path):
    recording = Recording.read(HERE / "format-2" / f"a_line_of_forks{SUFFIX}")
    recording.unpack(tmp_path / "store")
    assert any("/outline/" in key for key in recording.store)
    stage.serve(desk.agent(*[say("Carried on.")] * 36))
    last = max(recording.journalled, key=lambda status: status.started_at)
    fork = stage.run(stage.sessions.fork(last.id, message="And now?"))
    assert stage.session(fork).result().reply == "Carried on."
    assert all(said in desk.prompt for said in ("</p31>", "Once more.", "And again.", "And now?"))
    assert all(stage.run(stage.sessions.verify(id)).ok for id in (fork, *(each.id for each in recording.journalled)))


def test_a_recorded_workspace_can_be_restored(stage, desk, tmp_path):
    recording = Recording.read(HERE / "format-2" / f"a_workspace{SUFFIX}")
    recording.unpack(tmp_path / "store")
    look = bash("echo $MARK; cat link; stat -c %a log; ls -d empty ../inputs/*")
    stage.serve(desk.agent(*[look] * 5, say("Done."), workspace=Workspace()))
    fork = stage.run(stage.sessions.fork(recording.journalled[0].id, message="And now?"))
    assert stage.session(fork).result().finished
    assert desk.model.result(4).text == "kept\n1\ntwo\n3\n600\n../inputs/table-2.csv\n../inputs/table.csv\nempty\n"
