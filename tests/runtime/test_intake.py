"""A worker takes from Temporal only the activities that it can begin in time."""

import asyncio
import threading
import uuid
from datetime import timedelta

import pytest
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import TimeoutType
from temporalio.worker import SlotReleaseContext, UnsandboxedWorkflowRunner, Worker

from sojourn import Agent, tool
from sojourn.core.contracts import CHECK_SESSION
from sojourn.runtime.intake import IDLE_SLOTS, MAX_ACTIVITIES, MAX_AHEAD, MIN_AHEAD, RECENT_SECONDS, Intake
from sojourn.testing import ScriptedModel, call, say


class Sdk:
    """Uses an intake as Temporal's SDK does."""

    def __init__(self):
        self.now, self.fetched, self.running = 0.0, [], []
        self.intake = Intake(lambda: self.now)

    def fetch_all(self):
        while permit := self.intake.for_a_poller():
            self.fetched.append(permit)
        return len(self.fetched)

    def begin(self, count, *, seconds_each=0.0):
        for _ in range(count):
            self.fetch_all()
            self.now += seconds_each
            self.running.append(self.fetched.pop(0))
            self.intake.mark_slot_used(SlotReleaseContext(None, self.running[-1]))

    def release(self, permits):
        self.intake.release_slot(SlotReleaseContext(None, permits.pop()))


@pytest.mark.parametrize(
    ("seconds_each", "ahead"), [(0.001, MAX_AHEAD), (RECENT_SECONDS / 4.5, MIN_AHEAD + 5), (1, MIN_AHEAD + 1)]
)
def test_it_fetches_further_ahead_the_faster_activities_begin(seconds_each, ahead):
    sdk = Sdk()
    assert sdk.fetch_all() == MIN_AHEAD
    sdk.begin(200, seconds_each=seconds_each)
    assert sdk.fetch_all() == ahead


def test_a_worker_that_slows_down_fetches_no_more_until_it_has_caught_up():
    sdk = Sdk()
    sdk.begin(200)
    sdk.begin(20, seconds_each=1)
    assert sdk.fetch_all() == MAX_AHEAD - 20


def test_eager_activities_are_limited_and_never_overtake_one_that_waits():
    sdk = Sdk()
    idle = [sdk.intake.for_a_poller() for _ in range(IDLE_SLOTS)]
    eager = list(iter(lambda: sdk.intake.try_reserve_slot(None), None))
    assert len(eager) == MAX_AHEAD - MIN_AHEAD
    sdk.release(eager)
    assert sdk.intake.for_a_poller()  # So one of the others has been handed an activity.
    assert not sdk.intake.try_reserve_slot(None)
    sdk.release(idle)
    assert sdk.intake.try_reserve_slot(None)


async def test_a_full_worker_waits_for_a_slot_and_an_unused_slot_is_free_again():
    sdk = Sdk()
    sdk.begin(MAX_ACTIVITIES)
    waiting = asyncio.create_task(sdk.intake.reserve_slot(None))
    await asyncio.sleep(0)
    assert not waiting.done()
    sdk.release(sdk.running)
    sdk.fetched.append(await waiting)
    for _ in range(2 * MAX_AHEAD):
        sdk.release(sdk.fetched)
        assert sdk.fetch_all() == 1


@workflow.defn
class Burst:
    @workflow.run
    async def run(self, queue: str, count: int) -> int:
        """How many of its activities no worker took."""
        patience = dict.fromkeys(("schedule_to_start_timeout", "start_to_close_timeout"), timedelta(seconds=2))
        options = patience | {"task_queue": queue, "retry_policy": RetryPolicy(maximum_attempts=1)}
        calls = (workflow.execute_activity(CHECK_SESSION.name, **options) for _ in range(count))
        failures = await asyncio.gather(*calls, return_exceptions=True)
        return sum(failure.cause.type == TimeoutType.SCHEDULE_TO_START for failure in failures)


async def test_a_worker_that_cannot_begin_activities_leaves_them_with_temporal(stage, sojourn_client):
    blocked, release, queue = threading.Event(), threading.Event(), uuid.uuid4().hex

    @tool
    async def crunch() -> None:
        blocked.set()
        release.wait(60)

    session = stage.start(Agent("cruncher", ScriptedModel(call(crunch), say("Done.")), "Work.", tools=[crunch]))
    assert blocked.wait(60)
    async with Worker(sojourn_client, task_queue=queue, workflows=[Burst], workflow_runner=UnsandboxedWorkflowRunner()):
        burst = [stage.sessions.task_queue, 100]
        left = await sojourn_client.execute_workflow(Burst.run, args=burst, id=queue, task_queue=queue)
    release.set()
    assert left >= 100 - MAX_AHEAD
    assert session.result().reply == "Done."
