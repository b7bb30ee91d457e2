"""What the machine publishes for the inbox to be read by."""

import pytest

from sojourn.core import visibility
from sojourn.core.session import status
from sojourn.core.session.state import Run, State
from tests.simulation.plan import Plan
from tests.simulation.simulation import simulate


@pytest.mark.parametrize("first", [0, 8])
def test_the_expiry_is_that_of_the_statuss_requests_and_a_format_1_run_publishes_none(monkeypatch, first):
    publish, seen = status.publish, []

    def published(state, *, format_1):
        twin = State.resumed(state.continuation().continues, Run(state.run.now, None, format_1=format_1))
        twin.session.profile = twin.session.profile.model_copy(update={"indexes_expiry": True})
        return {update.key: update.value for update in publish(twin).attributes}.get(visibility.EXPIRES)

    def checked(state):
        if pending := status.status_of(state).pending:
            expected = visibility.expiry(request.expires_at for request in pending if request.kind != "event")
            seen.append((published(state, format_1=False), published(state, format_1=True)) == (expected, None))
        return publish(state)

    monkeypatch.setattr(status, "publish", checked)
    for seed in range(first, first + 8):
        assert simulate(Plan.of(seed)).failure is None
    assert seen and all(seen)
