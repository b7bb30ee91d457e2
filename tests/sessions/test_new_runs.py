"""Continue-as-new, on a server that suggests it every few events."""

from sojourn import Goal, Report, Window
from sojourn.testing import Fault, call, say, together
from tests.sessions.support import eventually, histories, history_bytes, timer, timers


def churn(stage, session):
    """Make a waiting session move to a new run."""
    runs = len(histories(stage, session))
    while len(histories(stage, session)) == runs:
        stage.run(stage.sessions.set_limits(session.id, {"steps": 999}))


def test_a_turn_runs_on_through_new_runs_with_every_counter(restless, desk):
    steps = [together(call("page", number=n, size=4_000), call("charge", amount=n)) for n in range(8)]
    steps[2] = steps[2].but(faults=[Fault.dropped()])
    agent = desk.agent(*steps, say("Done."), window=Window(compact_at=5_000), goal=Goal("Charge."))
    session = restless.start(agent)
    result = session.result()
    assert (result.stop_reason, result.turns, result.steps) == ("goal_met", 1, 9) and result.compactions
    assert desk.ledger == [("charge", n) for n in range(8)] and len(histories(restless, session)) > 3
    assert result.spent.usd <= desk.model.usd <= result.spent.usd + result.spent.unconfirmed_usd


def test_a_timer_is_set_again_in_a_new_run_for_the_time_that_is_left(restless, desk):
    session, label = restless.start(desk.agent(call("wait", seconds=3_600))), "wait · seconds 3600"
    timer(restless, session, label)
    churn(restless, session)
    timer(restless, session, label)
    lengths = [seconds for name, seconds in timers(restless, session) if name.endswith(label)]
    assert len(lengths) > 1 and lengths == sorted(set(lengths), reverse=True)


def test_a_subagent_outlasts_its_parents_run_and_reports_to_the_next(restless, desk):
    report = Report(findings="It is 4.", sources=[], obstacles_encountered=[])
    analyst = desk.agent(call("ask_person", question="Well?"), say(report), name="analyst")
    delegate = call("delegate", agent="analyst", task="Find the rate.")
    session = restless.start(desk.agent(delegate, say("Done."), subagents=[analyst]))

    async def inbox():
        return [request async for request in restless.sessions.inbox()]

    [request] = eventually(restless, inbox)
    churn(restless, session)
    session.answer("Yes.", request)
    assert session.result().reply == "Done." and Report.model_validate_json(desk.model.result(0).text) == report
    assert b"sojourn.child_closing" in history_bytes(restless, session)


def test_subagents_tell_their_parents_cancel_from_a_persons(restless, desk):
    """Past ten children, Temporal has a workflow of its own send the parent's."""
    report = Report(findings="It is 4.", sources=[], obstacles_encountered=[])
    analyst = desk.agent(call("ask_person", question="Well?"), say(report), name="analyst")
    fan_out = together(*(call("delegate", agent="analyst", task=f"Part {n}.") for n in range(11)))
    session = restless.start(desk.agent(fan_out, say("Done."), subagents=[analyst]), limits={"usd": 50})

    async def all_asking():
        requests = [request async for request in restless.sessions.inbox()]
        return requests if len(requests) == 11 else None

    first, *rest = eventually(restless, all_asking)
    churn(restless, session)
    cancelled = restless.session(first.session)

    async def in_a_new_run():
        run = await restless.sessions.handle(first.session).fetch_history()
        requested = any(event.HasField("workflow_execution_cancel_requested_event_attributes") for event in run.events)
        return b"parent_link" in run.events[0].SerializeToString() and not requested

    eventually(restless, in_a_new_run)
    restless.run(restless.sessions.handle(first.session).cancel())
    assert cancelled.result().detail == "Cancelled through Temporal."
    for request in rest:
        session.answer("Yes.", request)
    assert all(restless.session(request.session).result().finished for request in rest)
    assert session.result().reply == "Done."
