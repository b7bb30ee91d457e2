"""Sessions under quotas, and in batches."""

from sojourn import Agent, Batch, Cron, Price, Quota, Start
from sojourn.agent.app import App
from sojourn.testing import ScriptedModel, call
from sojourn.triggers.schedules import Schedules
from tests.sessions.support import eventually
from tests.upgrades.scenarios.props import DELEGATE, DONE, QUESTION, REPORT, at_rest, child_request, closed

CENTS = {"price": Price(input=0, output=100), "max_tokens": 1_000}


def _queued(session):
    session.until(lambda status: status.state == "queued")
    return session


def a_place_in_turn(stage, desk):
    analyst = desk.agent(QUESTION, REPORT, name="analyst")
    agent = desk.agent(call("ship"), DELEGATE, DONE, subagents=[analyst], quotas=[Quota(sessions=1)])
    first = stage.start(agent)
    desk.begun.wait(60)
    second = _queued(stage.start(agent))
    stage.run(stage.sessions.handle(first.id).terminate())
    desk.release.set()
    second.answer("The blue one.", child_request(stage))
    return closed(second, "done")


def parked_on_a_quota(stage, desk):
    script = call("page", number=1).but(output_tokens=900), DONE
    return at_rest(stage, _queued(stage.start(desk.agent(*script, quotas=[Quota(usd=0.15, per="month")], **CENTS))))


def a_new_limit_and_a_smaller_quota_in_the_queue(stage, desk):
    session = parked_on_a_quota(stage, desk)
    stage.run(stage.sessions.set_limits(session.id, {"usd": 4}))
    at_rest(stage, _queued(session))
    stage.serve(desk.agent(DONE, quotas=[Quota(usd=0.01, per="month")], **CENTS))
    return closed(session, "budget")


def a_subagent_that_cannot_open_under_a_quota(stage, desk):
    def instructions(boundary):
        raise OSError("It is down.")

    analyst, quotas = Agent("analyst", ScriptedModel(REPORT), instructions), [Quota(sessions=1)]
    session = stage.start(desk.agent(DELEGATE, DONE, subagents=[analyst], quotas=quotas))
    session.until(lambda status: status.entries)
    closed(stage.start(desk.agent(DONE, name="other", quotas=quotas)), "done")
    stage.run(stage.sessions.stop(session.id))
    return closed(session, "stopped")


def quota_too_small(stage, desk):
    return closed(stage.start(desk.agent(DONE, quotas=[Quota(usd=0.01, per="day")], **CENTS)), "budget")


def nightly_batch(stage, desk):
    batch = Batch([Start("One."), Start("Two.")], id="night", usd=0.15, then=Start("Sum up."))
    agent = desk.agent(DONE.but(output_tokens=600), triggers=[Cron("nightly", "0 3 1 1 *", lambda: batch)], **CENTS)
    stage.serve(agent)
    stage.run(Schedules(stage.sessions).reconcile(App([agent])))
    stage.run(Schedules(stage.sessions).run("nightly"))
    eventually(stage, lambda: stage.sessions.cards.of("night.then"))
    stage.run(stage.sessions.batch_results("night"))
    return closed(stage.session("night.then"), "budget")


def stopped_firing(stage, desk):
    batch, schedules = Batch([Start("One."), Start("Two.")], id="dusk", running=1), Schedules(stage.sessions)
    stage.serve(agent := desk.agent(QUESTION, triggers=[Cron("nightly", "0 3 1 1 *", lambda: batch)]))
    stage.run(schedules.reconcile(App([agent])))
    stage.run(schedules.run("nightly"))
    child_request(stage)
    [firing] = stage.run(schedules.get("nightly")).running
    stage.run(stage.sessions.stop(firing))
    stage.run(stage.sessions.handle(firing).result())
    return closed(stage.session("dusk.1"), "stopped")


def stopped_batch(stage, desk):
    stage.serve(desk.agent(QUESTION))
    batch = stage.run(stage.sessions.batch("desk", Batch([Start("One."), Start("Two.")], running=1)))
    child_request(stage)
    stage.run(stage.sessions.stop(batch))
    stage.run(stage.sessions.batch_results(batch))
    return closed(stage.session(f"{batch}.1"), "stopped")
