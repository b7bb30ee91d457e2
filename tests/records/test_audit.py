"""The audit of real sessions."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from sojourn import Sessions, SojournError, Window
from sojourn.journal import outline
from sojourn.testing import call, say, together
from tests.records.support import diagnosis, elsewhere, entry_files, folder, terminate
from tests.sessions.support import eventually


def verify(stage, session):
    return stage.run(stage.sessions.verify(session.id))


def refunded(stage, desk):
    script = (
        call("refund", order_id="canary-order", amount=500),
        call("page", number=1, size=9_000),
        say("canary-reply"),
    )
    session = stage.start(desk.agent(*script, window=Window(max_result_bytes=2_000)), "canary-task", by="ops")
    session.approve(by="finance", note="canary-note")
    session.result()
    return session


def test_the_audit_lists_every_transition_with_its_actor_and_no_content(stage, desk, cli):
    session = refunded(stage, desk)
    as_text, as_json = cli("audit", session.id, "--verify"), cli("audit", session.id, "--verify", "--json")
    verdict = json.loads(as_json.stdout)
    assert (as_text.returncode, as_json.returncode, verdict["ok"], verdict["anchored_in"]) == (0, 0, True, "temporal")
    assert [entry["position"] for entry in verdict["entries"]] == list(range(session.result().entries))
    actors = {entry["kind"]: entry["audit"].get("by") for entry in verdict["entries"]}
    assert (actors["start"], actors["decision"], actors["close"]) == ("ops", "finance", None)
    assert "by=finance" in as_text.stdout and session.result().audit_head in as_text.stdout
    assert "canary" not in as_text.stdout + as_json.stdout


def test_tampering_fails_the_command_and_names_the_entry(stage, desk, cli):
    session = refunded(stage, desk)
    reply = entry_files(stage, session)[1]
    reply.write_bytes(reply.read_bytes().replace(b"canary-order", b"another-order"))
    done = cli("audit", session.id, "--verify")
    assert done.returncode == 1 and "Not verified. Entry 1 was altered" in done.stdout
    assert cli("audit", session.id).returncode == 0


def test_a_kept_blob_is_covered(stage, desk):
    session = refunded(stage, desk)
    [blob] = (folder(stage, session) / "blobs").iterdir()
    [citing] = [entry.position for entry in session.entries() if getattr(entry.event, "tool", "") == "page"]
    blob.write_bytes(blob.read_bytes().replace(b"lorem", b"ipsum"))
    assert verify(stage, session).fault.detail == f"Entry {citing} cites a blob that was altered."
    blob.unlink()
    assert verify(stage, session).fault.detail == f"Entry {citing} cites a blob that was removed."


def test_temporary_blobs_must_last_until_the_close(stage, desk):
    agent = desk.agent(
        call(diagnosis, size=900), say("Read."), tools=[diagnosis], window=Window(max_result_bytes=2_000)
    )
    session = stage.start(agent, keep_open=True)
    session.idle()
    blobs = [path for path in (folder(stage, session) / "temporary").iterdir() if path.name != "draft"]
    assert len(blobs) == 2
    for blob in blobs:
        data = blob.read_bytes()
        blob.unlink()
        assert verify(stage, session).fault.problem == "blob_removed"
        blob.write_bytes(data)
    stage.run(stage.sessions.stop(session.id))
    session.result()
    assert verify(stage, session).ok and not any(blob.exists() for blob in blobs)


def test_a_session_verifies_with_a_call_in_flight_and_after_being_terminated(stage, desk):
    session = stage.start(desk.agent(together(call("ship"), call("page", number=1)), say("Done.")))
    assert desk.begun.wait(30)
    session.send("Hurry.")

    async def past_the_gap():
        entries = (await stage.sessions.audit(session.id)).entries
        return entries[-1].kind == "message" and entries[-1].position == len(entries)

    eventually(stage, past_the_gap)
    assert verify(stage, session).ok
    terminate(stage, session)
    assert verify(stage, session).ok


def test_a_busy_session_verifies_at_every_moment_through_new_runs(restless, desk):
    steps = [together(call("page", number=n), call("page", number=-n), call(diagnosis, size=n)) for n in range(1, 7)]
    session = restless.start(desk.agent(*steps, say("Done."), tools=[diagnosis]))
    while not ((verdict := verify(restless, session)).anchor.final):
        assert verdict.ok, verdict.fault
    assert verdict.ok and verdict.anchor.entries == len(verdict.entries)


def test_a_fork_verifies_though_it_repeats_citations_of_its_source(stage, desk):
    fork = stage.session(stage.run(stage.sessions.fork(refunded(stage, desk).id, message="Again.")))
    fork.result()
    assert verify(stage, fork).ok


def test_once_temporal_has_forgotten_only_consistency_is_checked(stage, desk):
    session = refunded(stage, desk)
    last = entry_files(stage, session)[-1]

    async def before_and_after_truncation(sessions):
        whole = await sessions.verify(session.id)
        last.unlink()
        return whole, await sessions.verify(session.id)

    whole, cut = elsewhere(stage, before_and_after_truncation)
    assert (whole.ok, whole.anchored_in) == (True, None)
    assert cut.fault.detail == f"Entry {len(whole.entries) - 1} was removed."


def test_a_journal_that_is_wholly_gone_fails_and_the_wrong_store_is_named(stage, desk, tmp_path):
    session = refunded(stage, desk)
    shutil.rmtree(folder(stage, session))
    assert verify(stage, session).fault.detail == "Entry 0 was removed."
    with pytest.raises(SojournError, match="Set SOJOURN_STORE"):
        stage.run(Sessions(stage.sessions.client, store=tmp_path / "other").verify(session.id))


def test_the_manuals_recipe_computes_the_same_head(stage, desk):
    session, recipe = refunded(stage, desk), {}
    manual = (Path(__file__).parents[2] / "docs/audit.md").read_text()
    exec(manual.partition("```python")[2].partition("```")[0], recipe)
    assert recipe["audit_head"](folder(stage, session)) == session.result().audit_head


def test_what_a_fork_inherited_is_verified_with_it(stage, desk):
    (source := stage.start(desk.agent(say("canary-one"), say("Two.")))).result()
    (fork := stage.session(stage.run(stage.sessions.fork(source.id, message="Again.")))).result()
    stage.run(stage.sessions.erase(source.id, by="privacy"))
    assert verify(stage, fork).ok

    [shared] = Path(stage.sessions.store.location, "inherited").iterdir()
    shared.write_bytes(shared.read_bytes().replace(b"canary-one", b"canary-two"))
    assert verify(stage, fork).fault.problem == "blob"
    shared.unlink()
    assert verify(stage, fork).fault.problem == "blob_removed"


def test_an_outline_that_hides_a_call_fails_verification(stage, desk, monkeypatch):
    monkeypatch.setattr(outline, "FEWEST_ENTRIES", 1)
    (session := stage.start(desk.agent(call("charge", amount=1), say("Done.")))).result()
    eventually(stage, lambda: _is_outlined(stage, session))
    assert verify(stage, session).ok

    first = min((folder(stage, session) / "outline").glob("0*"))
    first.write_bytes(gzip.compress(gzip.decompress(first.read_bytes()).replace(b'"refused":false', b'"refused":true')))
    fault = verify(stage, session).fault
    assert (fault.problem, fault.position) == ("outline", 2)


async def _is_outlined(stage, session):
    status = await stage.sessions.published(session.id)
    return len(await outline.marks(stage.sessions.journal(status.journal))) == status.entries
