"""Sessions that start others, or try to."""

from sojourn.core.text import fingerprint
from sojourn.testing import ScriptedModel, call, together
from tests.rules.test_compaction import png
from tests.sessions.support import eventually
from tests.upgrades.scenarios.props import DELEGATE, DONE, QUESTION, REPORT, child_request, closed, pages

HANDOFF = call("handoff", agent="analyst", task="Yours.")


def subagent(stage, desk):
    analyst = desk.agent(QUESTION, REPORT, name="analyst")
    packet = call("delegate", agent="analyst", task="Find it.", facts={"year": 1}, evidence=[ScriptedModel.call_id(0)])
    session = stage.start(desk.agent(*pages(1), packet, DONE, subagents=[analyst]))
    request, sessions = child_request(stage), stage.sessions
    stage.run(sessions.authorize(session.id, []))
    stage.run(sessions.set_limits(session.id, {"usd": 1}))
    stage.run(sessions.pause(session.id))
    stage.session(request.session).until(lambda status: status.state == "paused")
    session.answer("The blue one.", request)
    stage.run(sessions.resume(session.id))
    return closed(session, "done")


def evidence_with_a_file(stage, desk):
    analyst = desk.agent(call("read_result", call_id="evidence-1"), REPORT, name="analyst")
    packet = call("delegate", agent="analyst", task="Look.", evidence=["task"])
    return closed(stage.start(desk.agent(packet, DONE, subagents=[analyst]), files=[png()]), "done")


def failed_subagent(stage, desk):
    analyst = desk.agent(REPORT.but(faults=[400]), name="analyst")
    return closed(stage.start(desk.agent(DELEGATE, DONE, subagents=[analyst])), "done")


def terminated_subagent(stage, desk):
    session = stage.start(desk.agent(DELEGATE, DONE, subagents=[desk.agent(QUESTION, name="analyst")]))
    stage.run(stage.sessions.handle(child_request(stage).session).terminate())
    return closed(session, "done")


def rewind_with_a_subagent(stage, desk):
    def first(prompt):
        return DONE if "rewound" in prompt.text else DELEGATE

    session = stage.start(desk.agent(first, subagents=[desk.agent(QUESTION, name="analyst")]))
    child_request(stage)
    stage.run(stage.sessions.rewind(session.id, 0))
    return closed(session, "done")


def handoff_overtaken_by_a_message(stage, desk):
    script = together(QUESTION, HANDOFF), DONE
    session = stage.start(desk.agent(*script, handoffs=[desk.agent(DONE, name="analyst")]))
    session.pending()
    session.send("Wait.")
    session.answer("The blue one.")
    return closed(session, "done")


def a_message_that_misses_the_successor(stage, desk):
    def slow(event):
        if (event.kind, event.boundary.agent) == ("close", "desk"):
            desk.release.wait(60)

    session = stage.start(desk.agent(HANDOFF, handoffs=[desk.agent(DONE, name="analyst")], hooks=[slow]))
    journal = session.status().journal
    stage.session(eventually(stage, lambda: stage.sessions.cards.successor_of(journal)).journal.session).result()
    session.send("Wait.")
    desk.release.set()
    return closed(session, "handed_off")


def children_that_were_started_before(stage, desk):
    """As a parent finds them after a Temporal reset."""
    analyst, script = desk.agent(REPORT, name="analyst"), (together(QUESTION, DELEGATE, HANDOFF), DONE)
    session = stage.start(desk.agent(*script, subagents=[analyst], handoffs=[analyst]))
    run = session.until(lambda status: status.pending).run
    for index in (1, 2):
        taken = f"{session.id}.analyst-{fingerprint(run, 1, ScriptedModel.call_id(0, index), length=10)}"
        stage.session(stage.run(stage.sessions.start("analyst", "Go.", id=taken))).result()
    session.answer("The blue one.")
    return closed(session, "handed_off")
