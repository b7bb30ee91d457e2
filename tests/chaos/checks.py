"""The promises. Each check yields a line for every breach that it finds in the evidence."""

from collections import Counter, defaultdict
from itertools import pairwise

ROUNDING = 1e-8
THREADS = ("webhooks", "queues")
CHECKS = []


def check(function):
    CHECKS.append(function)
    return function


def breaches(evidence):
    """By the name of the check. Empty if every promise was kept."""
    return {each.__name__: found for each in CHECKS if (found := list(each(evidence)))}


@check
def every_session_closed_as_planned(evidence):
    for job in evidence.jobs:
        for session in job.sessions:
            if session.stop_reason not in job.endings:
                yield f"{session.id} ({job.kind}) ended as {session.stop_reason or 'still open'}: {session.detail}"


@check
def each_start_fork_and_handoff_gave_one_session(evidence):
    for job in evidence.jobs:
        successors = [session.successor for session in job.sessions if session.stop_reason == "handed_off"]
        wanted = Counter([*job.starts, *successors, *[f"{job.id}.fork"] * (job.kind == "forks")])
        ids = [session.id for session in job.sessions if session.relation != "delegate"]
        if wanted != Counter(set(ids) if job.kind in THREADS else ids):
            yield f"{job.id} ({job.kind}) has the sessions {ids}, and should have {list(wanted)}"


@check
def no_once_call_ran_twice_unasked(evidence):
    retries = [decision for decision in evidence.decisions if decision["ruling"] == "retry"]
    earlier = Counter()
    for run in evidence.runs_of("charge", "refund"):
        asked = sum(retry["ref"] == run["ref"] and retry["at"] <= run["at"] for retry in retries)
        if earlier[run["ref"]] > asked:
            yield f"{run['ref']} ran {earlier[run['ref']] + 1} times, with {asked} retries asked for"
        earlier[run["ref"]] += 1


@check
def idempotent_calls_kept_their_keys(evidence):
    keys = defaultdict(set)
    for run in evidence.runs_of("upsert", "launch"):
        keys[run["ref"]].add(run["key"])
    yield from (f"{ref} ran under {len(used)} keys" for ref, used in keys.items() if len(used) > 1)


@check
def no_gated_call_ran_unapproved(evidence):
    approvals = [decision for decision in evidence.decisions if decision["ruling"] in ("approve", "edit")]
    for run in evidence.runs_of("refund"):
        approved = [each["amount"] for each in approvals if each["ref"] == run["ref"] and each["at"] <= run["at"]]
        if run["amount"] not in approved:
            yield f"{run['ref']} ran with {run['amount']}, and the amounts approved by then were {approved}"


@check
def no_blocked_call_ran(evidence):
    blocked = {ref for job in evidence.jobs for ref in job.blocked}
    yield from (f"{run['ref']} ran" for run in evidence.runs if run["ref"] in blocked)


@check
def no_write_was_skipped(evidence):
    """A call may run out of attempts, if the model is told so."""
    ran = {run["ref"] for run in evidence.runs}
    for job in evidence.jobs:
        for ref in sorted(set(job.writes) - ran):
            result = job.results.get(ref)
            if result and result.status == "ok":
                yield f"{ref} never ran, and the model was told that it had"
            elif not (job.cut_short or (result and result.interrupted)):
                yield f"{ref} ({job.kind}) never ran: {result}"


@check
def no_ceiling_was_passed(evidence):
    for job in evidence.jobs:
        for unit, ceiling in job.ceilings.items():
            if job.billed[unit] > ceiling + ROUNDING:
                yield f"{job.id} ({job.kind}) was billed {job.billed[unit]} {unit}, with a ceiling of {ceiling}"


@check
def the_accounts_cover_the_bill(evidence):
    for job in evidence.jobs:
        least, most = job.spent("usd"), job.spent("usd") + job.spent("unconfirmed_usd")
        if not least - ROUNDING <= job.billed["usd"] <= most + ROUNDING:
            yield f"{job.id} ({job.kind}) was billed {job.billed['usd']}, and its accounts say {least} to {most}"


@check
def each_acknowledged_message_arrived_once(evidence):
    for job in evidence.jobs:
        for message in job.messages:
            text, owed = message["text"], int(message["acknowledged"])
            recorded = sum(text in each for session in job.sessions for each in session.messages)
            if not owed <= recorded <= 1:
                yield f"{text} ({job.kind}) is in the journals {recorded} times"
            if not (0 if job.cut_short else owed) <= message["shown"] <= 1:
                yield f"{text} ({job.kind}) was in a prompt {message['shown']} times"


@check
def the_first_result_from_outside_stood(evidence):
    """One that was only kept under its key is owed to nobody if no attempt at its call returned that key."""
    confirmed = {decision["ref"] for decision in evidence.decisions if decision["ruling"] == "happened"}
    recorded, sent = defaultdict(list), defaultdict(list)
    for result in (result for session in evidence.sessions for result in session.results):
        recorded[result.ref].append(result)
    for result in evidence.results:
        sent[result["ref"]].append(result)
    for ref, (first, *later) in sent.items():
        texts = [result.text for result in recorded[ref]]
        failed = any(result.interrupted and result.status != "ok" for result in recorded[ref])
        unclaimed = (failed and first["outcome"] != "delivered") or (ref in confirmed and first["outcome"] == "kept")
        if unclaimed or not (texts or first["outcome"]):
            continue
        if len(texts) != 1 or first["text"] not in texts[0] or first["outcome"] == "late":
            yield f"{first['text']} was {first['outcome']}, and its call has {texts}"
        yield from (
            f"{each['text']} was {each['outcome']}" for each in later if each["outcome"] in ("delivered", "kept")
        )


@check
def hooks_heard_of_everything_in_order(evidence):
    heard = list(dict.fromkeys(evidence.notifications))
    for session in evidence.sessions:
        if missed := [number for number, id in enumerate(session.notifications) if id not in heard]:
            yield f"{session.id}'s hooks never heard of {missed} among its {len(session.notifications)} notifications"
        elif sorted(session.notifications, key=heard.index) != session.notifications:
            yield f"{session.id}'s hooks heard of its entries in another order"


@check
def forks_and_rewinds_knew_the_past_and_all_its_effects(evidence):
    """A frozen worker may make a call after a person has said that it did not happen."""
    retried = {decision["ref"] for decision in evidence.decisions if decision["ruling"] == "retry"}
    ran = {run["ref"] for run in evidence.runs} - retried
    for job in (job for job in evidence.jobs if job.branch):
        branch = job.branch
        if (kept := [ref for ref in branch.in_conversation if ref in branch.before + branch.after]) != branch.before:
            yield f"{job.id} ({job.kind}) kept the calls {kept}, and its checkpoint had {branch.before}"
        if untold := [ref for ref in branch.after if ref in ran and ref not in branch.mentioned]:
            yield f"{job.id} ({job.kind}) was not told of {untold}"
        if branch.rewinds != (job.kind == "rewinds"):
            yield f"{job.id} ({job.kind}) was rewound {branch.rewinds} times"


@check
def each_command_began_where_the_model_had_left_off(evidence):
    for job in evidence.jobs:
        for outputs in job.outputs:
            counted = [int(count) for _, count, _ in outputs]
            if counted != list(range(1, len(outputs) + 1)):
                yield f"{job.id} ({job.kind}) was shown the commands {counted}"
            elif any(earlier[2] != later[0] for earlier, later in pairwise(outputs)):
                yield f"{job.id} ({job.kind}) found its files changed, within {len(outputs)} commands"


@check
def the_store_has_those_files_and_no_others(evidence):
    for session in evidence.sessions:
        for checkpoint in session.checkpoints:
            if checkpoint["restored"] != checkpoint["told"]:
                yield f"{session.id}'s checkpoint {checkpoint['number']} is not what the model was told"
        yield from (f"no entry cites {key}" for key in session.uncited)


@check
def no_more_worked_at_once_than_allowed(evidence):
    """A frozen worker's tool runs on when it thaws, so a call that was interrupted does not count."""
    for job in (job for job in evidence.jobs if job.at_once):
        refs = {ref for ref, result in job.results.items() if not result.interrupted}
        runs = [run for run in evidence.runs if run["ref"] in refs]
        most = max((sum(other["began"] <= run["began"] <= other["at"] for other in runs) for run in runs), default=0)
        if most > job.at_once:
            yield f"{job.id} ({job.kind}) had {most} at work"


@check
def every_quota_was_settled(evidence):
    """A frozen worker may hold money for a call that has been given up. That is freed only when someone queues."""
    for job in evidence.jobs:
        for quota in job.quotas:
            may_hold = job.spent("unconfirmed_usd") if quota["unit"] == "usd" else 0
            if quota["held"] > may_hold + ROUNDING or quota["queued"]:
                yield f"{job.id}'s quota of {quota['unit']} still holds {quota['held']}, with {quota['queued']} queued"
            least, most = job.billed["usd"], job.spent("usd") + job.spent("unconfirmed_usd")
            if quota["unit"] == "usd" and not least - ROUNDING <= quota["spent"] <= most + ROUNDING:
                yield f"{job.id}'s quota was charged {quota['spent']}, for sessions that spent {least} to {most}"


@check
def every_batch_counted_its_sessions_and_summed_up_last(evidence):
    for job in (job for job in evidence.jobs if job.kind == "batches"):
        closed = Counter(session.stop_reason for session in job.sessions)
        if not job.batch or (job.batch["state"], job.batch["closed"]) != ("closed", closed):
            yield f"{job.id} stands at {job.batch}, and its sessions closed as {dict(closed)}"
        for then in (session for session in job.sessions if session.id == job.starts[-1]):
            if early := [other.id for other in job.sessions if other is not then and other.ended > then.began]:
                yield f"{then.id} began before {early} had closed"


@check
def every_audit_verifies(evidence):
    yield from (f"{session.id}: {session.audit_fault}" for session in evidence.sessions if session.audit_fault)


@check
def nothing_else_went_wrong(evidence):
    yield from evidence.surprises
    yield from (f"{job.id} sent an invalid request: {why}" for job in evidence.jobs for why in job.invalid_requests)
