"""A run of a minute or two, with every kind of job and every kind of fault."""

import multiprocessing

import pytest

from sojourn.runtime.dev_server import DevServer
from tests.chaos import harness
from tests.chaos.checks import breaches
from tests.chaos.plans import KINDS
from tests.chaos.storm import FAULTS

PATHS = (
    *("compactions", "rewinds", "continued as new", "checkpoints restored", "replies broken"),
    *("sessions: by delegate", "sessions: by handoff", "sessions: by fork", "decisions: edit", "decisions: deny"),
    *("hooks: calls blocked", "hooks: notifications", "messages: acknowledged"),
    *(f"jobs: {kind}" for kind in KINDS),
    *(f"faults: {kind}" for kind in FAULTS),
)


@pytest.mark.timeout(600)
async def test_every_promise_holds_through_every_kind_of_fault(tmp_path):
    evidence = await harness.run(tmp_path, seed=1, sessions=21, faults=len(set(FAULTS)))
    assert breaches(evidence) == {}
    counts = evidence.counts()
    assert [path for path in PATHS if not counts[path]] == []
    assert multiprocessing.active_children() == [] and DevServer.find(tmp_path.stat()) is None
