"""Approvals that take several people, or anyone but the starter."""

from unittest.mock import patch

import pytest

from sojourn import Approval, OutcomeUnknown, Refused, tool
from sojourn.core import approvers
from sojourn.core.errors import AppError
from sojourn.core.events import Decided
from sojourn.core.session.details import details
from sojourn.journal.survey_builder import build_survey
from sojourn.testing import call, say, together
from tests.sessions.support import events

WIRE, DONE = call("wire", amount=9_000), say("Done.")
TWO = Approval(count=2)


def wiring(desk, approval, *script, lost=0, **options):
    @tool(approval=approval)
    def wire(amount: int, memo: str = "") -> str:
        desk.ledger.append(amount)
        if len(desk.ledger) <= lost:
            raise OutcomeUnknown("The line dropped.")
        return "Sent."

    return desk.agent(*script or (WIRE, DONE), tools=[wire], **options)


def after(session, *earlier):
    """The one request that has opened since."""
    known = {request.id for request in earlier}
    status = session.until(lambda status: {request.id for request in status.pending} - known)
    [request] = [request for request in status.pending if request.id not in known]
    return request


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Ann Lee", " ann  LEE\t", True),
        ("Ann Lee", "Ann\u00a0Lee\u200b", True),
        ("Ren\u00e9e", "RENE\u0301E", True),
        ("Strau\u00df", "STRAUSS", True),
        ("\uff41nn@example.com", "Ann@Example.com", True),
        ("Ann Lee", "Anne Lee", False),
        ("\u738b\u82b3", "\u738b\u4f1f", False),
    ],
)
def test_a_person_is_one_however_their_name_is_typed(one, other, same):
    assert approvers.is_among(one, [other]) is same


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(({"count": count}, "give a whole number, 1 or more") for count in (0, True, "2", 1.5, None)),
        ({"count": 2, "approvers": ["ann@example.com", "Ann@Example.com "]}, "can never be met.* come to 1"),
        ({"count": 3, "approvers": ["ann@example.com", "bo@example.com"]}, "name more people, or a group"),
        ({"exclude_starter": "no"}, "give True or False"),
    ],
)
def test_a_count_that_cannot_be_met_is_refused_at_load(options, cause):
    with pytest.raises(AppError, match=cause):
        Approval(**options)


def test_the_call_waits_for_different_people_and_each_is_recorded(virtual, desk):
    heard = []
    session = virtual.start(wiring(desk, Approval(approvers=["finance"], count=2), hooks=[heard.append]))
    [request] = session.pending()
    assert (request.count, request.approved_by) == (2, [])
    session.approve(by="Ann Lee", groups=["finance"], note="Invoice 7.")
    status = session.until(lambda status: status.pending[0].approved_by == ["Ann Lee"])
    assert "1 of 2: Ann Lee" in details(status, None) and '"groups"' in details(status, None)
    session.new_run()
    with pytest.raises(Refused, match=r"ann  lee has already approved .*; it needs 2 different people"):
        session.approve(by="ann  lee", groups=["finance"])
    [asked] = virtual.run(build_survey(session.journal, session.status(), virtual.loop.now())).classes.approvals
    assert (asked.state, asked.approved_by, desk.ledger) == ("open", ["Ann Lee"], [])
    session.approve(by="Bo", groups=["finance"])
    session.result()
    assert desk.ledger == [9_000] and "Ann Lee approved your call to wire. Their note: Invoice 7." in desk.prompt
    expected = [("Ann Lee", ["Ann Lee"]), ("Bo", ["Ann Lee", "Bo"])]
    audited = [entry.header.audit for entry in session.entries() if entry.event.kind == "decision"]
    assert [(line["by"], line["approved_by"]) for line in audited] == expected
    assert [(event.by, event.request.approved_by) for event in heard if event.kind == "decision"] == expected


@pytest.mark.parametrize("by", ["ann", "bo", None])
def test_one_denial_or_the_expiry_ends_it(virtual, desk, by):
    session = virtual.start(wiring(desk, Approval(count=2, expires=30)))
    session.approve(by="ann")
    if by:
        session.deny(by=by)
    session.result()
    assert desk.ledger == [] and (f"{by} denied" if by else "expired") in desk.model.result(0).text


@pytest.mark.parametrize("editor", ["ann", "bo"])
def test_an_edit_starts_the_count_again_with_its_editor(virtual, desk, editor):
    session = virtual.start(wiring(desk, TWO))
    session.approve(first := after(session), by="ann")
    session.approve(first, by=editor, arguments={"amount": 90_000})
    second = after(session, first)
    assert (second.approved_by, second.arguments, desk.ledger) == ([editor], {"amount": 90_000}, [])
    for request, by, cause in ((first, "cy", "was decided"), (second, editor, "already approved")):
        with pytest.raises(Refused, match=cause):
            session.approve(request, by=by)
    session.approve(second, by="cy", arguments={"amount": 90_000})  # The same again is no edit.
    session.result()
    assert desk.ledger == [90_000] and desk.model.result(0).text.startswith(f"[{editor} changed this call's")


def test_an_edit_is_put_to_the_others_at_once_but_the_call_keeps_its_place(virtual, desk):
    session = virtual.start(wiring(desk, TWO, together(WIRE, WIRE), DONE))
    first, second = session.pending(2)
    session.approve(second, by="ann", arguments={"amount": 5})
    session.approve(after(session, first, second), by="bo")
    virtual.sleep(5)
    assert desk.ledger == []
    session.approve(first, by="ann")
    session.approve(first, by="bo")
    session.result()
    assert desk.ledger == [9_000, 5]


def large(context, arguments):
    amount = arguments["amount"]
    return Approval(approvers=["ann", "bo", "cy"], count=2 if amount > 1_000 else 1) if amount > 100 else None


@pytest.mark.parametrize(("asked", "edited"), [(500, 9_000), (9_000, 500), (9_000, 5)])
def test_an_edit_can_raise_the_count_but_not_lower_it(virtual, desk, asked, edited):
    session = virtual.start(wiring(desk, large, call("wire", amount=asked), DONE))
    session.approve(first := after(session), by="ann", arguments={"amount": edited})
    second = after(session, first)
    assert (second.count, second.approved_by, second.approvers) == (2, ["ann"], ["ann", "bo", "cy"])
    session.approve(second, by="bo")
    session.result()
    assert desk.ledger == [edited]


@pytest.mark.parametrize(
    ("deployed", "kept", "reason"),
    [
        (Approval(count=3), ["ann", "bo"], "It needs 3 different people."),
        (Approval(approvers=["bo", "cy"]), ["bo"], "ann approved this call, but it now needs someone else."),
        (Approval(count=2, exclude_starter=True), ["ann"], "bo approved this call, but it now needs someone else."),
    ],
)
def test_a_stricter_deploy_keeps_the_approvals_that_still_hold(virtual, desk, deployed, kept, reason):
    session = virtual.start_raw({"agent": "desk", "message": "Go.", "by": "Bo"}, wiring(desk, TWO))
    session.approve(first := after(session), by="ann")
    virtual.serve(wiring(desk, deployed))
    session.approve(first, by="bo")
    second = after(session, first)
    assert (second.approved_by, second.reason, desk.ledger) == (kept, reason, [])
    session.approve(second, by="cy")
    session.result()
    assert desk.ledger == [9_000]


def test_approvals_that_went_unused_are_all_asked_for_again(virtual, desk):
    session = virtual.start(wiring(desk, Approval(count=2, expires=9), together(call("wait", seconds=20), WIRE), DONE))
    session.approve(first := after(session), by="ann")
    session.approve(first, by="bo")
    again = after(session, first)
    assert again.approved_by == [] and again.reason.startswith(
        "ann and bo approved this call, but the approval expired"
    )


def test_the_activity_counts_for_itself(virtual, desk):
    session = virtual.start(wiring(desk, TWO))
    with patch.object(Decided, "leaves_open", False):  # A workflow that lets the call go too soon.
        session.approve(first := after(session), by="ann")
    assert after(session, first).approved_by == ["ann"] and desk.ledger == []


@pytest.mark.parametrize(
    ("signals", "ledger"),
    [
        ([{"by": "ann"}, {"by": "bo"}], [9_000]),
        ([{"by": "ann"}, {"by": "ann"}, {"by": "Ann"}], []),
        ([{"by": "ann", "arguments": {"amount": 5}}, {"by": "bo"}], []),
    ],
)
def test_decisions_that_waited_for_a_worker_are_counted_as_they_were_made(virtual, desk, signals, ledger):
    session = virtual.start(wiring(desk, Approval(count=2, expires=10)))
    request = after(session)
    virtual.without_workers(20)
    for signal in signals:
        session.signal("approve", id=request.id, at=virtual.loop.now().isoformat(), **signal)
    session.result()
    assert desk.ledger == ledger


def test_requests_beyond_the_memo_show_their_approvals_too(virtual, desk):
    session = virtual.start(wiring(desk, TWO, together(*[call("wire", amount=1, memo="m" * 1_500)] * 6), DONE))
    session.approve(session.pending(6)[-1], by="ann")
    virtual.sleep(1)
    abridged = session.workflow.published.abridged()
    assert abridged.unlisted
    assert [request.approved_by for request in session._restored(abridged).pending] == [*[[]] * 5, ["ann"]]


@pytest.mark.parametrize(("outcome", "ledger"), [("retry", [9_000] * 2), ("happened", [9_000])])
def test_paying_again_takes_as_many_people(virtual, desk, outcome, ledger):
    agent = wiring(desk, Approval(count=2, exclude_starter=True), lost=1)
    session = virtual.start_raw({"agent": "desk", "message": "Go.", "by": "sam"}, agent)
    session.approve(first := after(session), by="ann")
    session.approve(first, by="bo")
    session.resolve("retry", unknown := after(session, first), by="ann")
    for by in ("ann", "sam"):
        with pytest.raises(Refused, match=r"already approved|started this session"):
            session.resolve("retry", unknown, by=by)
    assert session.status().pending[0].approved_by == ["ann"] and desk.ledger == [9_000]
    session.resolve(outcome, unknown, by="cy")
    session.result()
    assert desk.ledger == ledger


def test_a_review_is_counted_afresh_in_each_turn(virtual, desk):
    session = virtual.start(desk.agent(say("Cold."), say("Warm."), review=TWO))
    session.approve(first := after(session), by="ann")
    session.deny(first, by="bo")
    second = after(session, first)
    session.approve(second, by="bo")
    assert session.status().pending[0].approved_by == ["bo"]
    session.approve(second, by="ann")
    assert session.result().reply == "Warm."
    assert [decided.by for decided in events(session, "decision")] == ["ann", "bo", "bo", "ann"]


@pytest.mark.parametrize("way", ["itself", "delegate", "handoff", "fork"])
def test_the_starter_can_deny_but_not_approve_wherever_the_task_has_gone(virtual, desk, way):
    payer = wiring(desk, Approval(exclude_starter=True), name="payer")
    passing_on = call(way, agent="payer", task="Pay.")
    agent = payer if way in ("itself", "fork") else desk.agent(passing_on, subagents=[payer], handoffs=[payer])
    session = virtual.start_raw({"agent": agent.name, "message": "Go.", "by": "Sam"}, agent)
    request, excluded = virtual.request(), ["Sam"]
    if way == "fork":
        origin = {"kind": "fork", "journal": dict(session.journal.name), "window": 0, "entries": 1}
        request, excluded = after(virtual.start_raw({"agent": "payer", "origin": origin, "by": "Flo"})), ["Flo", "Sam"]
    assert (request.excluded, request.count) == (excluded, None)
    for options in ({}, {"arguments": {"amount": 1}}):
        with pytest.raises(Refused, match="SAM started this session, and so cannot approve"):
            session.approve(request, by="SAM", **options)
    session.deny(request, by="Sam")
    assert [decided.ruling for decided in events(virtual.session(request.session), "decision")] == ["denied"]


def test_the_one_who_denies_is_not_listed_among_those_who_approved(virtual, desk):
    session = virtual.start(wiring(desk, TWO))
    session.approve(by="ann")
    session.deny(by="bo")
    session.result()
    assert [event.approved_by for event in events(session, "decision")] == [["ann"], None] and desk.ledger == []


def test_whoever_said_to_run_a_call_again_may_still_say_that_it_happened(virtual, desk):
    session = virtual.start(wiring(desk, TWO, lost=1))
    [first] = session.pending()
    for by in ("ann", "bo"):
        session.approve(first, by=by)
    session.resolve("retry", unknown := after(session, first), by="ann")
    session.resolve("happened", unknown, by="ann")
    assert session.result().finished and desk.ledger == [9_000]


def test_the_boundary_shows_an_approval_as_spent_once_its_call_may_have_run_or_its_reply_is_accepted(virtual, desk):
    def states():
        survey = virtual.run(build_survey(session.journal, session.status(), virtual.loop.now()))
        return [(asked.tool, asked.state) for asked in survey.classes.approvals]

    session = virtual.start(wiring(desk, Approval(), lost=1, review=Approval()), keep_open=True)
    session.approve(first := session.pending()[0])
    unknown = after(session, first)
    assert states() == [("wire", "spent")]
    session.resolve("happened", unknown)
    session.approve(after(session, unknown))
    session.idle()
    assert states() == [("wire", "spent"), (None, "spent")]
