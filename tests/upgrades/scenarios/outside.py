"""Calls whose result comes from outside."""

from sojourn.testing import call, together
from tests.upgrades.scenarios.props import DONE, build, closed


def results_from_outside(stage, desk):
    """One comes early, one late, one is denied and one never comes."""
    stage.run(stage.sessions.complete("early", "Green."))
    calls = [call(build, key=key) for key in ("early", "late", "denied")]
    session = stage.start(desk.agent(together(*calls), call(build, key="never", expires="1s"), DONE, tools=[build]))
    _, denied = session.pending(2)
    stage.run(stage.sessions.complete("late", "Red.", error=True))
    session.deny(denied)
    return closed(session, "done")


def a_handoff_after_failed_results(stage, desk):
    """The successor is told of one that was an error, and of one that never came."""
    stage.run(stage.sessions.complete("red", "Red.", error=True))
    calls = call(build, key="red"), call(build, key="never", expires="1s"), call("handoff", agent="heir", task="Yours.")
    lead = desk.agent(together(*calls), tools=[build], handoffs=[desk.agent(DONE, name="heir")])
    session = closed(stage.start(lead), "handed_off")
    closed(stage.session(session.result().successor), "done")
    return session


def a_message_ends_a_wait(stage, desk):
    session = stage.start(desk.agent(call("wait", seconds=3_600), DONE))
    session.until(lambda status: status.waiting_until)
    session.send("It has finished.")
    return closed(session, "done")
