"""Real worker processes are killed, frozen and replaced, and the side effects are counted."""

import signal
import threading
from pathlib import Path

import pytest

from sojourn.testing import ScriptedModel, call, say, together
from tests.sessions.support import events, eventually, stored_bytes
from tests.site import ROOT, Site, settings_of

APP = Path(__file__).with_name("ledger_app.py")


class LedgerSite(Site):
    """Workers of the ledger's app, and a model that they reach over HTTP."""

    def __init__(self, stage, folder):
        self.stage, self.ledger, self.workers = stage, folder / "ledger", []
        self.ledger.touch()
        super().__init__(folder, **settings_of(stage), SOJOURN_APP=str(APP), LEDGER=str(self.ledger))

    def start(self, *script):
        self.model = ScriptedModel(*script)
        self.env |= {"ANTHROPIC_BASE_URL": self.enter_context(self.model.serve()), "ANTHROPIC_API_KEY": "scripted"}
        self.spawn()
        return self.stage.session(self.stage.run(self.stage.sessions.start("desk", "Go.")))

    def spawn(self, **more):
        self.workers.append(self.launch(ROOT / "worker.py", **more))

    def signal(self, number):
        self.workers[0].send_signal(number)

    def runs(self):
        return [line.split()[0] for line in self.ledger.read_text().splitlines()]

    def await_runs(self, count):
        async def reached():
            return len(self.runs()) >= count

        eventually(self.stage, reached)

    def let_go(self):
        self.ledger.with_suffix(".go").touch()


@pytest.fixture
def site(stage, tmp_path):
    with LedgerSite(stage, tmp_path) as site:
        yield site
    assert site.model.violations == []


def test_a_refund_is_paid_once_across_a_kill_and_a_new_prompt(site):
    session = site.start(call("look"), call("refund"), say("Refunded."))
    [request] = session.pending()
    site.signal(signal.SIGKILL)
    session.approve(request, by="finance")
    site.spawn(RELEASE="2")
    assert session.result().reply == "Refunded."
    assert site.runs() == ["look", "refund"] and set(site.model.served.values()) == {1}
    assert "Release 1." in site.model.prompts[-1].body["system"][0]["text"]


def test_each_effect_recovers_from_a_kill_in_its_own_way(site):
    hanging = together(call("look", how="hang"), call("upsert", how="hang"))
    session = site.start(hanging, call("charge", how="hang"), say("Done."))
    for worker, runs in enumerate((1, 3, 5)):
        site.await_runs(runs)
        site.workers[worker].kill()
        site.spawn()
    assert session.pending()[0].kind == "unknown"
    session.resolve("happened")
    assert session.result().finished and set(site.model.served.values()) == {1}
    assert sorted(site.runs()) == ["charge", "look", "look", "upsert", "upsert"]
    assert len(set(site.ledger.read_text().splitlines())) == 3


def test_a_kill_during_a_reply_holds_what_was_reserved_though_the_price_has_risen(site):
    asked, gate = threading.Event(), threading.Event()
    session = site.start(lambda prompt: asked.set() or say("Hello.", gate=gate))
    assert asked.wait(60)
    site.signal(signal.SIGKILL)
    site.workers[0].wait()
    gate.set()
    site.spawn(PRICE_FACTOR="15")
    spent = session.result().spent
    assert 0.176 < spent.unconfirmed_usd < 0.198  # A reply of 16,000 tokens at $11 a million, and a short prompt.
    assert spent.usd / 15 < site.model.usd <= spent.usd / 15 + spent.unconfirmed_usd


def test_a_frozen_worker_that_thaws_cannot_change_the_record(site):
    session = site.start(call("charge", how="hang"), say("Done."))
    site.await_runs(1)
    site.signal(signal.SIGSTOP)
    site.spawn()
    [request] = session.pending()
    site.let_go()
    site.signal(signal.SIGCONT)
    session.deny(request)
    session.result()
    assert site.runs() == ["charge"] and [event.status for event in events(session, "call")] == ["unknown"]


def test_a_frozen_worker_that_thaws_cannot_undo_an_erasure(site, stage):
    session = site.start(call("look", how="hang", padding=10_000), say("Done."))
    site.await_runs(1)
    site.signal(signal.SIGSTOP)
    site.spawn()
    assert session.result().finished and b"canary" in stored_bytes(stage)
    stage.run(stage.sessions.erase(session.id, by="dpo"))
    site.let_go()
    site.signal(signal.SIGCONT)
    site.signal(signal.SIGTERM)  # It finishes its call first.
    site.workers[0].wait(60)
    assert b"canary" not in stored_bytes(stage)
    verified = stage.run(stage.sessions.verify(session.id))
    assert (verified.ok, verified.erased_by) == (True, "dpo")


def test_a_second_signal_ends_a_worker_in_the_middle_of_its_call_and_loses_nothing(site):
    session = site.start(call("upsert", how="hang"), say("Done."))
    site.await_runs(1)
    site.signal(signal.SIGTERM)
    site.signal(signal.SIGINT)  # Two of one kind may be delivered as one.
    assert site.workers[0].wait() in (128 + signal.SIGTERM, 128 + signal.SIGINT)
    site.spawn()
    assert session.result().finished and site.runs() == ["upsert", "upsert"]


def test_sigterm_lets_a_busy_tool_finish_and_it_is_not_taken_for_dead(site):
    session = site.start(call("charge", how="spin"), say("Done."))
    site.await_runs(1)
    site.signal(signal.SIGTERM)
    assert site.workers[0].wait(60) == 0
    site.spawn()
    assert session.result().finished and site.model.result(0).text == "charge done"
    assert site.runs() == ["charge"] and not events(session, "interruption")
