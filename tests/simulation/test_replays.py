"""An unchanged app replays the same, wherever its people's operations and decisions fell."""

import pytest

from tests.simulation.plan import OPERATIONS
from tests.simulation.replays import outcomes

CASES = {
    "a rewind between a packet and its subagent's start": 20,
    "limits that were set after the close": 29,
    "a request that another's denial withdrew": 197,
    "a new purpose between an approval and its call": 206,
    "grants that came during a summary": 220,
    "an approval that lapsed behind a subagent": 269,
    "a new purpose during a reply": 293,
    "an edit whose request expired beside others": 322,
}


@pytest.mark.parametrize("seed", [*range(20), *(pytest.param(seed, id=case) for case, seed in CASES.items())])
def test_a_session_replays_the_same(seed):
    [(outcome, detail)] = outcomes(seed, OPERATIONS)
    assert outcome == "same", detail
