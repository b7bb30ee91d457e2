"""What a person and the model are told of a decision or a call is what happened."""

import pytest

from sojourn import Approval, Goal, Limits, OutcomeUnknown, Refused, ToolError, tool
from sojourn.journal.journal import READ_AHEAD
from sojourn.journal.stored import LATEST_ENTRIES
from sojourn.sessions import requests
from sojourn.sessions.timeline import item_of
from sojourn.testing import Fault, call, say, together
from tests.sessions.support import events

REFUND = call("refund", order_id="A", amount=249)
READING = [call("page", number=1), call("page", number=2), say("Done.")]


@tool(approval=Approval())
def pay(amount: int, trouble: str) -> str:
    raise {"declined": ToolError, "unknown": OutcomeUnknown, "bug": ValueError}[trouble]("The bank said no.")


def record_of(virtual, session, request):
    return virtual.run(requests.find(session.journal, session.status(), request.id))


@pytest.mark.parametrize(
    ("asked", "edit", "summary", "opens_another"),
    [
        (REFUND, None, "The call ran.", False),
        (call("pay", amount=1, trouble="declined"), None, "The call failed.", False),
        (call("pay", amount=1, trouble="bug"), None, "may have taken effect in part", False),
        (call("pay", amount=1, trouble="unknown"), None, "nobody knows whether it took effect", True),
        (REFUND, {"order_id": "A", "amount": "lots"}, "The call was not carried out.", False),
        (REFUND, {"order_id": "A", "amount": 50_000}, "did not run then. It opened a new request.", True),
    ],
)
def test_an_approval_says_what_became_of_its_call(virtual, desk, asked, edit, summary, opens_another):
    session = virtual.start(desk.agent(asked, say("Done."), tools=[pay]), keep_open=True)
    [request] = session.pending()
    session.approve(by="finance", arguments=edit)
    virtual.sleep("10s")
    record = record_of(virtual, session, request)
    assert summary in record.outcome.summary and not record.may_change
    assert record.outcome.request == (session.pending()[0].id if opens_another else None)


def test_a_request_is_found_with_its_outcome_however_long_ago_it_was(virtual, desk):
    session = virtual.start(desk.agent(REFUND, *READING), keep_open=True)
    session.approve(request := session.pending()[0], by="finance")
    session.idle()
    for number in range(LATEST_ENTRIES + 2 * READ_AHEAD):
        session.signal("set_limits", limits={"steps": 10 + number})
    assert len(session.entries()) > LATEST_ENTRIES + 2 * READ_AHEAD
    record = record_of(virtual, session, request)
    assert (record.decision.by, record.outcome.text) == ("finance", "refunded 249")


def test_an_approved_call_says_what_it_waits_behind(virtual, desk):
    session = virtual.start(desk.agent(together(REFUND, call("refund", order_id="B", amount=300)), say("Done.")))
    first, second = session.pending(2)
    session.approve(second, by="finance")
    assert record_of(virtual, session, second).outcome.request == first.id
    session.update("pause")
    session.deny(first, by="finance")
    record = record_of(virtual, session, second)
    assert "the session is paused" in record.outcome.summary and record.may_change
    session.update("stop")
    session.result()
    assert record_of(virtual, session, second).outcome.summary == "The call was not carried out."
    assert desk.ledger == []


def test_an_approved_read_waits_behind_a_question_but_not_behind_another_read(virtual, desk):
    @tool(effect="read", approval=Approval())
    async def peek(number: int) -> None:
        await desk.hold()

    reply = together(call("peek", number=1), call("peek", number=2), call("ask_person", question="Which?"))
    session = virtual.start(desk.agent(together(reply, call("peek", number=3)), tools=[peek]))
    _, beside_a_read, question, behind_it = session.pending(4)
    session.approve(beside_a_read), session.approve(behind_it)
    assert record_of(virtual, session, beside_a_read).outcome.summary == "The call has no result yet."
    assert record_of(virtual, session, behind_it).outcome.request == question.id


def test_an_answer_is_shown(virtual, desk):
    session = virtual.start(desk.agent(call("ask_person", question="Which?"), say("Done.")))
    [request] = session.pending()
    session.answer("The blue one.")
    session.result()
    assert record_of(virtual, session, request).outcome.text == "test answered: The blue one."


def test_a_reply_that_is_denied_is_said_to_have_been_sent_back(virtual, desk):
    session = virtual.start(desk.agent(say("A draft."), say("Another."), review=Approval()))
    session.deny(request := session.pending()[0])
    assert record_of(virtual, session, request).outcome.summary == "The reply was sent back to the agent."


@pytest.mark.parametrize(
    ("answer", "summary"), [("Back to the tax.", "The agent was told:"), (None, "That ended the session.")]
)
def test_a_question_about_drift_says_what_came_of_it(virtual, desk, answer, summary):
    verdicts = ["That is gardening.", "Still gardening.", True]
    session = virtual.start(desk.agent(*READING, model={"verdicts": verdicts}, goal=Goal("Tax.", drift_every=1)))
    [request] = session.pending()
    session.answer(answer) if answer else session.deny()
    session.result()
    outcome = record_of(virtual, session, request).outcome
    assert (outcome.summary, outcome.text) == (summary, answer)


@pytest.mark.parametrize("ruling", ["happened", "denied"])
def test_the_model_is_told_of_an_edit_though_the_result_was_lost(virtual, desk, ruling):
    session = virtual.start(desk.agent(call("pay", amount=249, trouble="unknown"), say("Done."), tools=[pay]))
    session.approve(by="finance", arguments={"amount": 150, "trouble": "unknown"})
    [unknown] = session.until(lambda status: [r for r in status.pending if r.kind == "unknown"]).pending
    assert unknown.arguments["amount"] == 150
    session.resolve("happened") if ruling == "happened" else session.deny()
    session.result()
    assert desk.model.result(0, 0).text.count("""finance changed this call's arguments to {"amount": 150""") == 1


def test_a_note_on_running_a_call_again_reaches_the_model(virtual, desk):
    session = virtual.start(desk.agent(call("ship"), say("Done.")))
    virtual.until(desk.begun.is_set)
    virtual.kill_worker()
    session.pending()
    desk.release.set()
    session.resolve("retry", note="The carrier has no such parcel.")
    session.result()
    assert "said to run your call to ship again. Their note: The carrier has no such parcel." in desk.prompt


def test_a_note_on_accepting_a_reply_reaches_the_next_turn(virtual, desk):
    session = virtual.start(desk.agent(say("A draft."), say("Another."), review=Approval()), keep_open=True)
    session.approve(note="Shorter next time.")
    session.idle()
    session.send("One more.")
    session.pending()
    assert "accepted your reply. Their note: Shorter next time." in desk.prompt


@pytest.mark.parametrize(
    ("limit", "reached", "higher"), [("steps", 1, 9), ("usd", 1e-6, 5), ("tokens", 10, None), ("time", "1m", "1h")]
)
def test_a_total_that_is_no_higher_is_refused(virtual, desk, limit, reached, higher):
    script = [call("wait", seconds=90), *READING] if limit == "time" else READING
    session = virtual.start(desk.agent(*script, limits=Limits(**{limit: reached}, on_limit="ask")))
    virtual.sleep("2m")
    [request] = session.pending()
    with pytest.raises(Refused, match=rf"limits\.{limit}: that is no higher"):
        session.update("set_limits", limits={limit: reached})
    session.signal("set_limits", limits={limit: reached})
    assert session.status().pending == [request]
    session.update("set_limits", id=request.id, limits={limit: higher})
    assert session.result().finished
    assert record_of(virtual, session, request).outcome.summary.startswith("The new total is")


def test_a_raise_that_is_not_enough_says_so(virtual, desk):
    session = virtual.start(desk.agent(*READING, limits=Limits(usd=1e-6, on_limit="ask")))
    [request] = session.pending()
    session.update("set_limits", limits={"usd": 2e-6})
    [again] = session.until(lambda status: status.pending and status.pending[0].id != request.id).pending
    outcome = record_of(virtual, session, request).outcome
    assert "not enough" in outcome.summary and outcome.request == again.id


def test_a_request_expires_with_the_session_and_says_so(virtual, desk):
    session = virtual.start(desk.agent(REFUND, limits=Limits(time="20s")))
    [request] = session.pending()
    assert request.at_deadline and request.expires_at == session.status().deadline
    session.result()
    decision = record_of(virtual, session, request).decision
    assert (decision.ruling, decision.reason) == (
        "void",
        "The session closed first. The time limit of 20s was reached.",
    )


@pytest.mark.parametrize(("effect", "status"), [("read", "stopped"), ("once", "unknown")])
def test_a_stop_during_a_call_is_recorded_as_a_stop(virtual, desk, effect, status):
    @tool(effect=effect)
    async def slow() -> None:
        await desk.hold()

    session = virtual.start(desk.agent(call("slow"), tools=[slow]))
    virtual.until(desk.begun.is_set)
    session.update("stop")
    session.result()
    interruption, result = (item_of(e) for e in session.entries() if e.event.kind in ("interruption", "call"))
    assert (interruption.title, result.status) == ("slow was cut off by the session's end", status)
    assert "not carried out" not in result.text


def test_the_status_says_that_the_model_is_overloaded_for_as_long_as_it_is(virtual, desk):
    overloaded = Fault(529, message="Overloaded.", headers={"retry-after": 20})
    session = virtual.start(desk.agent(say("Hello.", faults=[overloaded])), keep_open=True)
    status = session.until(lambda status: status.detail)
    assert status.state == "running" and "will be tried again" in status.detail and "Overloaded." in status.detail
    assert session.idle().detail is None


def test_an_operation_with_a_token_counts_once_even_in_a_new_run(virtual, desk):
    session = virtual.start(desk.agent(REFUND, say("Done.")), keep_open=True)
    [request] = session.pending()
    for _ in range(2):
        session.approve(request, by="finance", token="a")
        session.idle()
        session.update("compact", token="b")
        virtual.sleep("10s")
        session.new_run()
    assert (desk.ledger, session.status().compactions) == ([("A", 249)], 1)


def test_asking_for_what_is_so_already_is_not_recorded(virtual, desk):
    session = virtual.start(desk.agent(say("Hello.")), keep_open=True)
    session.idle()
    for name in ("resume", "resume", "pause", "pause", "compact", "compact", "resume", "resume"):
        session.update(name)
    assert [event.operation for event in events(session, "operation")] == ["resume", "pause", "compact", "resume"]
