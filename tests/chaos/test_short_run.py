"""A run of about a minute, with every kind of session and every kind of fault."""

import multiprocessing

import pytest

from sojourn.runtime.dev_server import DevServer
from tests.chaos import harness
from tests.chaos.checks import breaches
from tests.chaos.plans import FAULTS


@pytest.mark.timeout(480)
async def test_every_promise_holds_through_every_kind_of_fault(tmp_path):
    evidence = await harness.run(tmp_path, seed=1, sessions=20, faults=len(FAULTS))
    assert breaches(evidence) == {}
    counts = evidence.counts()
    paths = ["compactions", "subagents", "decisions: edit", "decisions: deny", "sessions closed as budget"]
    paths += ["replies broken", "messages acknowledged", *(f"faults: {kind}" for kind in FAULTS)]
    assert [path for path in paths if not counts[path]] == []
    assert multiprocessing.active_children() == [] and DevServer.find(tmp_path.stat()) is None
