"""Each check passes on sound evidence, and fails when the evidence is doctored to break its promise."""

import random

import pytest

from tests.chaos import checks
from tests.chaos.evidence import Evidence, Job, Session
from tests.chaos.plans import FAULTS, dealt, make_plans


def run(tool, ref, at=10, amount=50, key="k"):
    return {"tool": tool, "ref": ref, "at": at, "amount": amount, "key": key}


def decision(ruling, ref, at=5, amount=50):
    return {"ruling": ruling, "ref": ref, "at": at, "amount": amount}


@pytest.fixture
def evidence():
    root = Session("job", "done", usd=0.3, unconfirmed_usd=0.2, messages=["hello"])
    job = Job([root, Session("child", "done")], {"usd": 1, "tokens": 900}, {"usd": 0.4, "tokens": 900}, ["paid"])
    return Evidence(
        jobs=[job],
        ledger=[
            run("charge", "paid"),
            *[run("charge", "retried"), run("upsert", "kept"), run("look", "read")] * 2,
            run("refund", "edited", amount=25),
        ],
        decisions=[decision("retry", "retried"), decision("edit", "edited", amount=25), decision("deny", "denied")],
        messages=[{"session": "job", "text": "hello", "acknowledged": True, "shown": 1}],
    )


def ran(*runs, after=()):
    return lambda evidence: (evidence.ledger.extend(runs), evidence.decisions.extend(after))


def session(index, **fields):
    return lambda evidence: vars(evidence.sessions[index]).update(fields)


DOCTORINGS = {
    checks.every_session_closed_without_error: [session(0, stop_reason=None), session(1, stop_reason="error")],
    checks.no_once_call_ran_twice_unasked: [
        ran(run("charge", "paid")),
        ran(run("charge", "retried")),
        ran(run("refund", "edited", amount=25)),
        ran(run("charge", "paid"), after=[decision("happened", "paid")]),
        ran(run("charge", "paid"), after=[decision("retry", "paid", at=11)]),
    ],
    checks.idempotent_calls_kept_their_keys: [ran(run("upsert", "kept", key="another"))],
    checks.no_gated_call_ran_unapproved: [
        ran(run("refund", "unasked")),
        ran(run("refund", "denied")),
        ran(run("refund", "early"), after=[decision("approve", "early", at=11)]),
        ran(run("refund", "as written"), after=[decision("edit", "as written", amount=25)]),
    ],
    checks.no_finished_session_skipped_a_write: [lambda evidence: evidence.ledger.pop(0)],
    checks.no_ceiling_was_passed: [
        lambda evidence: evidence.jobs[0].limits.update(usd=0.39),
        lambda evidence: evidence.jobs[0].billed.update(tokens=901),
    ],
    checks.the_accounts_cover_the_bill: [session(0, unconfirmed_usd=0), session(0, usd=0.41)],
    checks.each_acknowledged_message_arrived_once: [
        session(0, messages=[]),
        session(0, messages=["hello", "hello"]),
        lambda evidence: evidence.messages[0].update(shown=0),
        lambda evidence: evidence.messages[0].update(shown=2),
    ],
    checks.every_audit_verifies: [session(1, audit_fault="entry 3 was altered")],
    checks.nothing_else_went_wrong: [
        lambda evidence: evidence.surprises.append("a worker exited"),
        lambda evidence: evidence.jobs[0].invalid_requests.append("a call has no result"),
    ],
}


def test_sound_evidence_passes(evidence):
    assert checks.breaches(evidence) == {}


@pytest.mark.parametrize(("check", "doctor"), [(check, each) for check in checks.CHECKS for each in DOCTORINGS[check]])
def test_doctored_evidence_fails_that_check_alone(evidence, check, doctor):
    doctor(evidence)
    assert list(checks.breaches(evidence)) == [check.__name__]


def test_a_session_at_its_limit_need_not_show_a_message_but_must_record_it(evidence):
    evidence.sessions[0].stop_reason, evidence.messages[0]["shown"] = "budget", 0
    assert checks.breaches(evidence) == {}
    evidence.sessions[0].messages = []
    assert list(checks.breaches(evidence)) == ["each_acknowledged_message_arrived_once"]


def test_a_seed_decides_the_work_and_the_faults():
    def drawn(seed):
        rng = random.Random(seed)
        return make_plans(20, rng), dealt(FAULTS, 20, rng)

    assert drawn(1) == drawn(1) != drawn(2)
