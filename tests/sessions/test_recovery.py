"""Stores that fail, workers that are wrong, and results that Temporal never heard of."""

from datetime import timedelta

import pytest
from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, Interceptor

from sojourn.agent.app import App
from sojourn.runtime.worker import working
from sojourn.store import StoreUnavailable
from sojourn.store.folder import FolderStore
from sojourn.testing import call, say
from sojourn.testing.stage import Stage
from tests.sessions.support import recorded

REFUND = call("refund", order_id="A", amount=500)


class Watched(FolderStore):
    """A folder that fails every third write once, and counts its reads."""

    flaky, writes, reads = False, 0, 0

    async def create(self, key, data):
        self.writes += 1
        if self.flaky and self.writes % 3 == 0:
            if self.writes % 2:
                await super().create(key, data)  # The write was made, but its answer was lost.
            raise StoreUnavailable("No space left on device.")
        return await super().create(key, data)

    async def get(self, key):
        self.reads += 1
        return await super().get(key)


@pytest.fixture
def watched(sojourn_portal, sojourn_client, tmp_path):
    with Stage(sojourn_portal, sojourn_client, Watched(tmp_path)) as stage:
        yield stage


def worker(stage, portal, agent, **options):
    options = {"store": stage.sessions.store, "graceful_shutdown_timeout": timedelta(seconds=0.1)} | options
    serving = working(App([agent]), stage.sessions.client, task_queue=stage.sessions.task_queue, **options)
    return portal.wrap_async_context_manager(serving)


def test_a_failing_store_delays_a_session_and_loses_nothing(watched, desk):
    watched.sessions.store.flaky = True
    result = watched.start(desk.agent(*(call("charge", amount=n) for n in range(3)), say("Done."))).result()
    assert desk.ledger == [("charge", n) for n in range(3)] and set(desk.model.served.values()) == {1}
    assert (result.reply, result.spent.unconfirmed_usd) == ("Done.", 0)


def test_a_worker_with_the_wrong_store_says_so_and_harms_nothing(stage, desk, sojourn_portal, tmp_path):
    agent = desk.agent(REFUND, say("Done."))
    session = stage.start(agent)
    [request] = session.pending()
    recorded(stage, session, "request")
    stage.stop_worker()
    with worker(stage, sojourn_portal, agent, store=tmp_path / "wrong") as wrong:
        session.approve(request, by="finance")
        assert "Set SOJOURN_STORE" in session.until(lambda status: status.state == "paused").detail
        intake = wrong.config()["tuner"].activity_slot_supplier
        assert intake.try_reserve_slot(None) is None  # So that the next try can go to another worker.
    assert not (tmp_path / "wrong/journals").exists() and desk.ledger == []
    stage.serve(agent)
    assert session.result().reply == "Done." and desk.ledger == [("A", 500)]


class Dropping(Interceptor):
    """Fails the first attempt of each model and tool call, before it begins or after it has finished."""

    def __init__(self, when):
        self.when, self.dropped = when, set()

    def intercept_activity(self, next):
        outer = self

        class Inbound(ActivityInboundInterceptor):
            async def execute_activity(self, input):
                kind = activity.info().activity_type
                if "call_" not in kind or kind in outer.dropped:
                    return await super().execute_activity(input)
                outer.dropped.add(kind)
                if outer.when == "after":
                    await super().execute_activity(input)
                raise ConnectionError

        return Inbound(next)


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_call_that_never_began_or_whose_result_was_stored_needs_nobody(stage, desk, sojourn_portal, when):
    with worker(
        stage, sojourn_portal, desk.agent(call("charge", amount=1), say("Done.")), interceptors=[Dropping(when)]
    ):
        result = stage.session(stage.run(stage.sessions.start("desk", "Go."))).result()
    assert (result.reply, desk.ledger, desk.model.served) == ("Done.", [("charge", 1)], {0: 1, 1: 1})
    assert result.spent.usd == pytest.approx(desk.model.usd) and (result.spent.unconfirmed_usd > 0) == (
        when == "before"
    )
