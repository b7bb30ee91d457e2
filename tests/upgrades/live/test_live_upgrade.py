"""Sessions that the first release began, on its own worker and client, finish on this tree's worker."""

import re
import sys
import threading
from collections import Counter
from pathlib import Path

from sojourn import Report
from sojourn.testing import ScriptedModel, call, say
from tests.sessions.support import events, eventually, recorded
from tests.site import SOJOURN, Site, settings_of
from tests.upgrades.live import unpack_release

HERE = Path(__file__).parent


def scripts(upgraded):
    """Each session makes a charge, comes to the place where the upgrade finds it, and makes another."""
    places = {
        "model": [call("charge", ref="model").but(gate=upgraded)],
        "once": [call("ship", ref="once")],
        "idempotent": [call("upsert", ref="idempotent")],
        "approval": [call("refund", ref="approval")],
        "wait": [call("wait", seconds=3_600)],
        "subagent": [call("delegate", agent="analyst", task="Do child.")],
        "child": [call("upsert", ref="child")],
        "idle": [say("Anything else?")],
        "compacted": [call("charge", ref="compacted", size=30_000), call("refund", ref="compacted")],
    }
    report = say(Report(findings="All is well.", sources=[], obstacles_encountered=[]))
    return {
        name: [
            call("charge", ref=f"{name}-before"),
            *place,
            call("charge", ref=f"{name}-after"),
            report if name == "child" else say("Done."),
        ]
        for name, place in places.items()
    }


def name_in(prompt):
    return re.search(r"Do (\w+)\.", prompt.text)[1]


def test_sessions_begun_by_the_first_release_finish_on_this_one(stage, tmp_path):
    upgraded, ledger = threading.Event(), tmp_path / "ledger"
    replies = scripts(upgraded)
    model = ScriptedModel(lambda prompt: replies[name_in(prompt)][prompt.position])
    sessions = {name: stage.session(stage.sessions.task_queue + name) for name in replies if name != "child"}
    released = {"fresh": True, "PYTHONPATH": str(unpack_release(tmp_path / "released"))}

    def runs():
        return [tuple(line.split()) for line in ledger.read_text().splitlines()]

    def asked():
        return Counter((name_in(prompt), prompt.position) for prompt in model.prompts if prompt.kind == "reply")

    async def calls_are_under_way():
        return ("model", 1) in asked() and {"once", "idempotent", "child"} <= {ref for _, ref, _ in runs()}

    with (
        model.serve() as url,
        Site(tmp_path, **settings_of(stage), ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="scripted") as site,
    ):
        old_worker = site.launch(SOJOURN, "worker", HERE / "app.py", **released)
        assert site.launch(sys.executable, HERE / "client.py", "before", **released).wait() == 0
        recorded(stage, sessions["wait"], "wait")
        eventually(stage, calls_are_under_way)
        old_worker.kill()
        old_worker.wait()

        upgraded.set()
        (tmp_path / "upgraded").touch()
        site.launch(SOJOURN, "worker", HERE / "app.py")
        assert site.launch(sys.executable, HERE / "client.py", "after", **released).wait() == 0
        results = {name: session.result() for name, session in sessions.items()}

    [child] = stage.run(stage.sessions.tree(sessions["subagent"].id)).children
    assert {name: (result.stop_reason, result.reply) for name, result in results.items()} == {
        name: ("stopped" if name == "idle" else "done", "Done.") for name in sessions
    }
    assert "All is well." in events(sessions["subagent"], "call")[1].content.text
    assert results["compacted"].compactions == 1 and model.violations == []

    charges = [f"{name}-{when}" for name in replies for when in ("before", "after")] + ["model", "compacted"]
    once = [*(("charge", ref) for ref in charges), ("ship", "once"), ("refund", "approval"), ("refund", "compacted")]
    repeated = [("upsert", "idempotent"), ("upsert", "child")]
    assert sorted(run[:2] for run in runs()) == sorted(once + 2 * repeated)
    assert len(set(runs())) == len(once + repeated), "A call was repeated under another key."
    assert {request: times for request, times in asked().items() if times > 1} == {("model", 1): 2}
    assert [name for name, result in results.items() if result.spent.unconfirmed_usd] == ["model"]

    for status in (*results.values(), child.status):
        verification = stage.run(stage.sessions.verify(status.id))
        assert verification.ok and verification.anchored_in, status.id
