"""Each check passes on sound evidence, and fails when the evidence is doctored to break its promise."""

import random
from itertools import islice

import pytest

from tests.chaos import checks
from tests.chaos.evidence import Branch, Evidence, Job, Result, Session
from tests.chaos.plans import KINDS, dealt, make_plans
from tests.chaos.storm import FAULTS


def run(tool, ref, at=10, amount=50, key="k"):
    return {"tool": tool, "ref": ref, "began": at - 1, "at": at, "amount": amount, "key": key}


def decision(ruling, ref, at=5, amount=50):
    return {"ruling": ruling, "ref": ref, "at": at, "amount": amount}


def job(id, kind, *sessions, usd=0, **fields):
    usual = {"starts": [id], "endings": ("done", "handed_off", "budget"), "ceilings": {"usd": 1, "tokens": 900}}
    return Job(id, kind, list(sessions), billed={"usd": usd, "tokens": 900}, **usual | fields)


def note(text):
    return {"text": text, "acknowledged": True, "shown": 1}


@pytest.fixture
def evidence():
    results = [Result("paid", "ok"), Result("gave up", "raised", interrupted=True), Result("built", "ok", "first")]
    pooled = [Result("a", "ok"), Result("b", "ok"), Result("frozen", "ok", interrupted=True)]
    return Evidence(
        jobs=[
            job(
                "root",
                "handoffs",
                Session("root", "handed_off", successor="next", usd=0.2, unconfirmed_usd=0.2, messages=["hello"]),
                Session("child", "done", "delegate", usd=0.15),
                Session("next", "done", "handoff", usd=0.1, results=results, notifications=["n1", "n2"]),
                usd=0.4,
                writes=["paid", "gave up"],
                blocked=["blocked"],
                messages=[note("hello")],
            ),
            job(
                "thread",
                "webhooks",
                Session("thread", "done", messages=["Go. one"]),
                Session("thread", "done", "fork", messages=["Go. two"]),
                messages=[note("one"), note("two")],
            ),
            job(
                "coder",
                "forks",
                Session("coder", "done", checkpoints=[{"number": 1, "told": "y", "restored": "y"}]),
                Session("coder.fork", "done", "fork"),
                outputs=[(("x", "1", "y"), ("y", "2", "z"))],
                branch=Branch(["early"], ["late", "never"], ["early", "own"], ["late"], rewinds=0),
            ),
            job(
                "pool",
                "batches",
                Session("pool.1", "done", began=1, ended=2, usd=0.1, results=pooled),
                Session("pool.then", "budget", began=3, ended=4),
                usd=0.1,
                starts=["pool.1", "pool.then"],
                at_once=1,
                quotas=[{"unit": "usd", "spent": 0.1, "held": 0, "queued": 0}],
                batch={"state": "closed", "closed": {"done": 1, "budget": 1}},
            ),
        ],
        runs=[
            run("charge", "paid"),
            *[run("charge", "retried"), run("upsert", "kept"), run("look", "read")] * 2,
            *[run("refund", "edited", amount=25), run("charge", "late"), run("charge", "frozen")],
            *[run("charge", "a", at=10), run("charge", "b", at=12)],
        ],
        notifications=["n1", "n2", "n1"],
        decisions=[decision("retry", "retried"), decision("edit", "edited", amount=25), decision("deny", "denied")],
        results=[
            {"ref": "built", "text": "first", "outcome": "delivered"},
            {"ref": "built", "text": "second", "outcome": "duplicate"},
            {"ref": "gave up", "text": "unwanted", "outcome": "kept"},
        ],
    )


def ran(*runs, after=()):
    return lambda evidence: (evidence.runs.extend(runs), evidence.decisions.extend(after))


def changed(find, **fields):
    return lambda evidence: getattr(found := find(evidence), "__dict__", found).update(fields)


def session(id, **fields):
    return changed(lambda evidence: [each for each in evidence.sessions if each.id == id][-1], **fields)


def in_job(id, **fields):
    return changed(lambda evidence: next(each for each in evidence.jobs if each.id == id), **fields)


def branch(**fields):
    return changed(lambda evidence: evidence.jobs[2].branch, **fields)


def quota(**fields):
    return changed(lambda evidence: evidence.jobs[3].quotas[0], **fields)


def result(ref, **fields):
    return changed(lambda evidence: evidence.jobs[0].results[ref], **fields)


def sent(index, **fields):
    return changed(lambda evidence: evidence.results[index], **fields)


DOCTORINGS = {
    checks.every_session_closed_as_planned: [session("next", stop_reason=None), session("child", stop_reason="error")],
    checks.each_start_fork_and_handoff_gave_one_session: [
        session("root", successor="another"),
        session("root", stop_reason="done"),
        in_job("thread", starts=["thread", "lost"]),
        lambda evidence: evidence.jobs[2].sessions.pop(),
        lambda evidence: evidence.jobs[2].sessions.append(Session("coder.fork", "done", "fork")),
    ],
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
    checks.no_blocked_call_ran: [ran(run("charge", "blocked"))],
    checks.no_write_was_skipped: [
        lambda evidence: evidence.runs.pop(0),
        in_job("root", writes=["never called"]),
        lambda evidence: (evidence.results.pop(), result("gave up", status="ok")(evidence)),
        lambda evidence: (evidence.results.pop(), result("gave up", interrupted=False)(evidence)),
    ],
    checks.no_ceiling_was_passed: [in_job("root", ceilings={"usd": 0.39}), in_job("root", ceilings={"tokens": 899})],
    checks.the_accounts_cover_the_bill: [session("root", unconfirmed_usd=0), session("next", usd=0.21)],
    checks.each_acknowledged_message_arrived_once: [
        session("root", messages=[]),
        session("next", messages=["hello"]),
        session("thread", messages=["Go. two", "Go. one"]),
        in_job("root", messages=[note("hello") | {"shown": 0}]),
        in_job("root", messages=[note("hello") | {"shown": 2}]),
    ],
    checks.the_first_result_from_outside_stood: [
        result("built", text="second"),
        session("child", results=[Result("built", "ok", "first")]),
        sent(0, outcome="late"),
        sent(1, outcome="delivered"),
        sent(2, outcome="delivered"),
    ],
    checks.hooks_heard_of_everything_in_order: [
        session("next", notifications=["n1", "n2", "n3"]),
        session("next", notifications=["n2", "n1"]),
    ],
    checks.forks_and_rewinds_knew_the_past_and_all_its_effects: [
        branch(in_conversation=["own"]),
        branch(in_conversation=["early", "late", "own"]),
        branch(mentioned=[]),
        branch(rewinds=1),
    ],
    checks.each_command_began_where_the_model_had_left_off: [
        in_job("coder", outputs=[(("x", "1", "y"), ("w", "2", "z"))]),
        in_job("coder", outputs=[(("x", "1", "y"), ("y", "3", "z"))]),
    ],
    checks.the_store_has_those_files_and_no_others: [
        session("coder", checkpoints=[{"number": 1, "told": "y", "restored": "z"}]),
        session("coder", uncited=["files/left-0"]),
    ],
    checks.no_more_worked_at_once_than_allowed: [changed(lambda evidence: evidence.runs[-1], began=9.5)],
    checks.every_quota_was_settled: [quota(held=0.01), quota(queued=1), quota(spent=0.09), quota(spent=0.11)],
    checks.every_batch_counted_its_sessions_and_summed_up_last: [
        in_job("pool", batch=None),
        in_job("pool", batch={"state": "running", "closed": {"done": 1, "budget": 1}}),
        session("pool.1", stop_reason="budget"),
        session("pool.then", began=1.5),
    ],
    checks.every_audit_verifies: [session("child", audit_fault="entry 3 was altered")],
    checks.nothing_else_went_wrong: [
        lambda evidence: evidence.surprises.append("a worker exited"),
        in_job("root", invalid_requests=["a call has no result"]),
    ],
}


def test_sound_evidence_passes(evidence):
    assert checks.breaches(evidence) == {}


@pytest.mark.parametrize(("check", "doctor"), [(check, each) for check in checks.CHECKS for each in DOCTORINGS[check]])
def test_doctored_evidence_fails_that_check_alone(evidence, check, doctor):
    doctor(evidence)
    assert list(checks.breaches(evidence)) == [check.__name__]


def test_a_job_at_its_limit_need_not_show_a_message_but_must_record_it(evidence):
    evidence.sessions[2].stop_reason, evidence.jobs[0].messages[0]["shown"] = "budget", 0
    assert checks.breaches(evidence) == {}
    evidence.sessions[0].messages = []
    assert list(checks.breaches(evidence)) == ["each_acknowledged_message_arrived_once"]


def test_a_seed_decides_the_work_and_the_faults():
    def drawn(seed):
        rng = random.Random(seed)
        return make_plans(30, rng), list(islice(dealt(FAULTS, rng), 20))

    assert drawn(1) == drawn(1) != drawn(2)


@pytest.mark.parametrize("kind", KINDS)
def test_a_kind_of_job_can_be_chosen(kind):
    assert {plan.kind for plan in make_plans(5, random.Random(1), [kind])} == {kind}
