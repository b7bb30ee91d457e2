"""Schedules whose `start` is a function."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from sojourn import Batch, Cron, NotFound, Sessions, Start
from sojourn.activities import batches
from sojourn.agent.app import App
from sojourn.batches import plans
from sojourn.core.batches import Firing
from sojourn.triggers.schedules import Schedules
from tests.activities import MemoryStore, workers
from tests.batches.support import DONE, QUESTION, opened, starts, until
from tests.sessions.support import eventually


def fire(stage, agent):
    """Its one schedule. Returns the firing's id."""
    schedules, [cron] = Schedules(stage.sessions), agent.triggers
    stage.run(schedules.reconcile(App([agent])))
    stage.run(schedules.run(cron.name))

    async def running():
        return (await schedules.get(cron.name)).running

    return eventually(stage, running)[0]


def account_of(stage, firing, wanted):
    async def look():
        with pytest.raises(NotFound, match="is a schedule's firing") as problem:
            await stage.sessions.batch_status(firing)
        return wanted in str(problem.value)

    return eventually(stage, look)


@pytest.mark.parametrize("own_id", [False, True])
def test_a_schedule_asks_its_function_at_each_firing(stage, desk, name, own_id):
    events = []

    def tonight(event):
        events.append(event)
        return Batch(starts(2), id=name if own_id else None)

    stage.serve(agent := desk.agent(DONE, triggers=[Cron(name, "0 3 1 1 *", tonight)]))
    schedules = Schedules(stage.sessions)
    stage.run(schedules.reconcile(App([agent])))
    stage.run(schedules.run(name))
    opened(stage, 2)
    [event] = events
    assert datetime.fromisoformat(event.json["scheduled_at"]) <= datetime.now(UTC)
    assert until(stage, name if own_id else event.id, lambda status: status.state == "closed").finished
    assert stage.run(schedules.get(name)).agent == "desk"


@pytest.mark.parametrize(("given", "count"), [(None, 0), (Start("Go."), 1), (Batch(starts(2)), 2)])
async def test_a_schedules_function_may_give_nothing_or_one_start_and_is_not_asked_twice(desk, given, count):
    answers, store = [given, None], MemoryStore()
    agent = desk.agent(DONE, triggers=[Cron("nightly", "0 3 * * *", lambda: answers.pop(0))])
    async with workers(store, agent) as [worker]:
        firing = Firing(id="tonight", agent="desk", trigger="nightly")
        first, again = [await batches.plan_batch(worker, store, firing) for _ in range(2)]
    plan = await plans.StoredBatch(store, "tonight").plan()
    assert (plan.starts if plan else 0, bool(first.batch), again) == (count, bool(count), first)


async def test_a_default_is_kept_unless_it_is_for_the_event(desk):
    seen, store = [], MemoryStore()
    functions = lambda tenant="acme": seen.append(tenant), lambda event=None: seen.append(event.id)
    crons = [Cron(f"c{number}", "0 3 * * *", each) for number, each in enumerate(functions)]
    async with workers(store, desk.agent(DONE, triggers=crons)) as [worker]:
        for cron in crons:
            await batches.plan_batch(worker, store, Firing(id="tonight", agent="desk", trigger=cron.name))
    assert seen == ["acme", "tonight"]


def test_a_firing_cannot_take_a_sessions_id_for_its_batch(stage, desk, name):
    stage.start(
        agent := desk.agent(DONE, triggers=[Cron(name, "0 3 1 1 *", lambda: Batch([], id=name))]), id=name
    ).result()
    assert account_of(stage, fire(stage, agent), f"The id {name} is a session's")
    assert not stage.run(stage.sessions.is_batch(name))


def test_a_firing_says_that_another_app_has_its_batchs_id(stage, desk, name):
    other = Sessions(stage.sessions.client, store=stage.sessions.store, task_queue=f"other-{name}")
    stage.run(other.batch("payroll", Batch([Start("Pay.")], id=name)))
    stage.serve(agent := desk.agent(DONE, triggers=[Cron(name, "0 3 1 1 *", lambda: Batch([], id=name))]))
    assert account_of(stage, fire(stage, agent), f"The id {name} is another app's")


def test_a_firing_says_why_its_function_fails_and_a_stop_ends_it(project, stage, desk, name):
    stage.serve(agent := desk.agent(DONE, triggers=[Cron(name, "0 3 1 1 *", lambda: 1 / 0)]))
    firing = fire(stage, agent)
    assert account_of(stage, firing, "ZeroDivisionError") and "ZeroDivisionError" in project.refusal("show", firing)
    assert not stage.run(stage.sessions.is_batch(firing))
    stage.run(stage.sessions.stop(firing))
    assert account_of(stage, firing, "It has closed")


def test_a_firing_that_is_stopped_as_its_function_runs_starts_nothing(stage, desk, name):
    def tonight():
        desk.release.wait(60)
        return Batch(starts(2), id=name)

    stage.serve(agent := desk.agent(DONE, triggers=[Cron(name, "0 3 1 1 *", tonight)]))
    firing = fire(stage, agent)
    stage.run(stage.sessions.stop(firing, by="ann"))
    desk.release.set()
    stage.run(stage.sessions.handle(firing).result())
    assert not desk.model.prompts and not stage.run(stage.sessions.store.list("cards"))


def test_a_stopped_firing_closes_after_its_batch_which_names_who_stopped_it(stage, desk, name):
    stage.serve(
        agent := desk.agent(QUESTION, triggers=[Cron(name, "0 3 1 1 *", lambda: Batch(starts(2), id=name, running=1))])
    )
    firing = fire(stage, agent)
    opened(stage, 1)
    assert account_of(stage, firing, f"Ask for its batch, {name}.")
    stage.run(stage.sessions.stop(firing, by="ann"))
    stage.run(stage.sessions.handle(firing).result())
    status = stage.run(stage.sessions.batch_status(name))
    assert (status.state, status.closed, status.detail) == ("closed", {"stopped": 1}, "Stopped by ann.")


@pytest.mark.parametrize("change", ["the agent is renamed", "the function becomes a plain Start"])
def test_a_firing_outlasts_a_deploy_that_keeps_its_schedule(stage, desk, name, change):
    before = desk.agent(DONE, triggers=[Cron(name, "0 3 1 1 *", lambda: Start("Chase invoices."))])
    firing = fire(stage, before)

    if "renamed" in change:  # Under both names, as the manual says. Only one of them can have the trigger.
        stage.serve(replace(before, triggers=[]), replace(before, name="collector"))
    else:
        stage.serve(replace(before, triggers=[Cron(name, "0 3 1 1 *", Start("Chase invoices."))]))

    stage.run(stage.sessions.handle(firing).result())
    assert stage.run(stage.sessions.batch_status(firing)).closed == {"done": 1}
    [prompt] = desk.model.prompts
    assert "Chase invoices." in prompt.text and ("renamed" in change or "scheduled_at" in prompt.text)
