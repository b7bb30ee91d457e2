"""A fixed set of seeds. `python -m tests.simulation` runs more."""

import pytest

from tests.simulation.plan import Plan
from tests.simulation.simulation import first_failure, report, simulate


@pytest.mark.parametrize("first", range(0, 80, 20))
def test_every_promise_holds(first):
    if plan := first_failure(range(first, first + 20)):
        pytest.fail(report(plan)[0], pytrace=False)


def test_a_seed_gives_the_same_run_each_time():
    def story(simulation):
        return [(at, *words[:3]) for at, *words in simulation.trace]

    first, second = simulate(Plan.of(1)), simulate(Plan.of(1))
    assert story(first) == story(second) and first.counts.total() > 10
