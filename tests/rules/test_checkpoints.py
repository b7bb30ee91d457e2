"""Rewinds, and what one session remembers of another."""

import pytest

from sojourn import Approval, Goal, Memory, NotFound, OutcomeUnknown, Refused, tool
from sojourn.journal.checkpoints import reply_of
from sojourn.testing import call, say, together
from tests.sessions.support import events

SCRIPT = (
    together(call("page", number=1, size=6_000), call("pin_fact", name="early", value="kept")),
    together(call("charge", amount=41), call("page", number=2), call("pin_fact", name="late", value="dropped")),
    call("refund", order_id="A", amount=500),
    say("Done."),
)


def test_a_rewind_takes_the_window_back_and_leaves_spend_and_effects(virtual, desk):
    def second(prompt):
        return say("Rethought.") if "rewound" in prompt.text else SCRIPT[1]

    session = virtual.start(desk.agent(SCRIPT[0], second, *SCRIPT[2:]))
    session.pending()
    session.send("Think again.")
    session.update("rewind", checkpoint=1)
    result = session.result()
    assert (result.reply, result.steps, desk.ledger) == ("Rethought.", 4, [("charge", 41)])
    assert result.spent.usd == pytest.approx(desk.model.usd)
    assert 'charge {"amount": 41}: done' in desk.prompt and desk.prompt.count("Think again.") == 1
    assert "</p2>" not in desk.prompt and "refund" not in desk.prompt


def test_an_idle_session_stays_idle_after_a_rewind(virtual, desk):
    session = virtual.start(desk.agent(say("One."), say("Two.")), keep_open=True)
    session.idle()
    session.send("Forget me.")
    session.idle(turns=2)
    session.update("rewind", checkpoint=1)
    session.send("Again.")
    assert session.idle(turns=3).steps == 3 and "Forget me." not in desk.prompt


def test_memory_is_indexed_for_later_sessions_of_the_same_owner(virtual, desk):
    saving = call("memory", command="create", path="/memories/client.md", file_text="Pays in CHF.")
    first = virtual.start(desk.agent(saving, say("Saved."), memory=Memory()), owner="acme")
    first.result()
    reader = desk.agent(call("memory", command="view", path="/memories/client.md"), say("Looked."), memory=Memory())
    for owner, known in (("acme", True), ("globex", False), (None, False)):
        virtual.start(reader, owner=owner).result()
        assert ("Pays in CHF." in desk.prompt, first.id in desk.prompt) == (known, known)


def test_only_a_change_to_memory_is_listed_as_a_side_effect(virtual, desk):
    saving = call("memory", command="create", path="/memories/a.md", file_text="Pays in CHF.")
    looking = call("memory", command="view", path="/memories/a.md")
    agent = desk.agent(lambda prompt: say("Seen.") if "rewound" in prompt.text else script.pop(0), memory=Memory())
    script = [saving, looking, call("ask_person", question="More?")]
    session = virtual.start(agent, owner="acme")
    virtual.request()
    session.update("rewind", checkpoint=0)
    assert session.result().finished
    assert '- memory {"command": "create"' in desk.prompt and '"view"' not in desk.prompt.split("<side_effects>")[1]


@pytest.mark.parametrize(("checkpoints", "ending"), [([0], ("done", None)), ([0, 1], ("goal_met", "Fixed."))])
def test_a_rewind_of_an_idle_session_undoes_its_answer(virtual, desk, checkpoints, ending):
    session = virtual.start(desk.agent(say("Fixed."), goal=Goal("Fix it.", check=lambda *_: True)), keep_open=10)
    session.idle()
    for checkpoint in checkpoints:
        session.update("rewind", checkpoint=checkpoint)
        virtual.sleep(1)
    assert (session.result().stop_reason, session.result().reply) == ending


def test_an_undone_answer_does_not_come_back_with_a_checkpoint_that_never_had_it(virtual, desk):
    def first(prompt):
        return SCRIPT[2] if "rewound" in prompt.text else say("Undone.")

    session = virtual.start(desk.agent(first, call("page", number=1), SCRIPT[2]), keep_open=True)
    session.idle()
    session.update("rewind", checkpoint=0)
    session.send("Again.")
    session.deny(by="finance")
    for checkpoint in (1, 2):
        session.pending()
        session.update("rewind", checkpoint=checkpoint)
        virtual.sleep(1)
    assert "Undone." not in desk.prompt and session.status().reply is None


def test_a_rewind_is_refused_as_a_finished_session_closes(virtual, desk):
    session = virtual.start(desk.agent(say("Done."), hooks=[desk.linger]))
    virtual.until(desk.begun.is_set)
    with pytest.raises(Refused, match="fork it to carry on"):
        session.update("rewind", checkpoint=0)


def test_a_rewind_during_a_reply_asks_nobody_about_its_calls(virtual, desk):
    def reply(prompt):
        desk.begun.set()
        return say("Rethought.") if "rewound" in prompt.text else SCRIPT[2].but(gate=desk.release)

    session = virtual.start(desk.agent(reply))
    virtual.until(desk.begun.is_set)
    session.update("rewind", checkpoint=0)
    desk.release.set()
    assert session.result().reply == "Rethought." and not events(session, "request")


def test_each_step_is_found_among_the_messages_that_came_while_it_was_written(virtual, desk):
    pages = [call("page", number=number) for number in range(6)]
    session = virtual.start(desk.agent(*pages[:3], desk.held(pages[3]), *pages[4:], say("Done.")))
    virtual.until(desk.begun.is_set)
    for number in range(9):
        session.send(f"Message {number}.")
    virtual.sleep(1)
    with pytest.raises(NotFound, match="has no step 4"):
        virtual.run(reply_of(session.journal, 4, 17))
    assert virtual.run(reply_of(session.journal, 3, 17)).position == 5
    desk.release.set()
    length = session.result().entries
    replies = [entry for entry in session.entries() if entry.event.kind == "reply"]
    assert [virtual.run(reply_of(session.journal, step, length)) for step in range(1, 8)] == replies


def test_a_retry_that_a_rewind_overtakes_leaves_the_call_unknown(virtual, desk):
    @tool(effect="idempotent")
    def pay() -> None:
        desk.ledger.append("paid")
        raise OutcomeUnknown("The gateway timed out.")

    session = virtual.start(desk.agent(call(pay), tools=[pay]))
    [unknown], paid = session.pending(), len(desk.ledger)
    session.update("rewind", checkpoint=0)
    session.resolve("retry", unknown)
    session.until(lambda status: [request.kind for request in status.pending] == ["tool"])
    assert "pay {}: may have happened" in desk.prompt and len(desk.ledger) == paid


def test_a_withheld_result_still_says_that_its_call_was_made_and_how(virtual, desk):
    @tool(approval=Approval(), classification="sensitive")
    def issue_card(limit: int) -> str:
        return "4111 1111"

    session = virtual.start(desk.agent(call(issue_card, limit=500), say("Done."), tools=[issue_card]), keep_open=True)
    session.approve(arguments={"limit": 73})
    session.idle()
    session.update("rewind", checkpoint=1)
    session.send("Which card?")
    session.idle(turns=2)
    assert '{"limit": 73}]\n(The call was made; do not repeat it.' in desk.prompt and "4111" not in desk.prompt


def test_empty_replies_that_were_rewound_do_not_count(virtual, desk):
    replies = iter([say(""), say(""), call("ask_person", question="Well?"), say(""), say("Fine.")])
    session = virtual.start(desk.agent(lambda _: next(replies)))
    session.pending()
    session.update("rewind", checkpoint=0)
    assert session.result().reply == "Fine."
