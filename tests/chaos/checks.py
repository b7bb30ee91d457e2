"""The promises. Each check yields a line for every breach that it finds in the evidence."""

from collections import Counter, defaultdict

ROUNDING = 1e-8


def every_session_closed_without_error(evidence):
    for session in evidence.sessions:
        if session.stop_reason not in ("done", "budget"):
            yield f"{session.id} ended as {session.stop_reason or 'still open'}: {session.detail}"


def no_once_call_ran_twice_unasked(evidence):
    retries = [decision for decision in evidence.decisions if decision["ruling"] == "retry"]
    earlier = Counter()
    for run in evidence.runs_of("charge", "refund"):
        asked = sum(retry["ref"] == run["ref"] and retry["at"] <= run["at"] for retry in retries)
        if earlier[run["ref"]] > asked:
            yield f"{run['ref']} ran {earlier[run['ref']] + 1} times, with {asked} retries asked for"
        earlier[run["ref"]] += 1


def idempotent_calls_kept_their_keys(evidence):
    keys = defaultdict(set)
    for run in evidence.runs_of("upsert"):
        keys[run["ref"]].add(run["key"])
    yield from (f"{ref} ran under {len(used)} keys" for ref, used in keys.items() if len(used) > 1)


def no_gated_call_ran_unapproved(evidence):
    approvals = [decision for decision in evidence.decisions if decision["ruling"] in ("approve", "edit")]
    for run in evidence.runs_of("refund"):
        approved = [each["amount"] for each in approvals if each["ref"] == run["ref"] and each["at"] <= run["at"]]
        if run["amount"] not in approved:
            yield f"{run['ref']} ran with {run['amount']}, and the amounts approved by then were {approved}"


def no_finished_session_skipped_a_write(evidence):
    ran = {run["ref"] for run in evidence.ledger}
    for job in evidence.jobs:
        if job.root.stop_reason == "done":
            yield from (f"{ref} never ran" for ref in job.writes if ref not in ran)


def no_ceiling_was_passed(evidence):
    for job in evidence.jobs:
        for unit, ceiling in job.limits.items():
            if job.billed[unit] > ceiling + ROUNDING:
                yield f"{job.root.id} was billed {job.billed[unit]} {unit}, with a ceiling of {ceiling}"


def the_accounts_cover_the_bill(evidence):
    for job in evidence.jobs:
        least, most = job.root.usd, job.root.usd + job.root.unconfirmed_usd
        if not least - ROUNDING <= job.billed["usd"] <= most + ROUNDING:
            yield f"{job.root.id} was billed {job.billed['usd']}, and its accounts say {least} to {most}"


def each_acknowledged_message_arrived_once(evidence):
    roots = {job.root.id: job.root for job in evidence.jobs}
    for message in evidence.messages:
        root, owed = roots[message["session"]], int(message["acknowledged"])
        if not owed <= (recorded := root.messages.count(message["text"])) <= 1:
            yield f"{message['text']} is in the journal {recorded} times"
        if not (0 if root.stop_reason == "budget" else owed) <= message["shown"] <= 1:
            yield f"{message['text']} was in a prompt {message['shown']} times"


def every_audit_verifies(evidence):
    yield from (f"{session.id}: {session.audit_fault}" for session in evidence.sessions if session.audit_fault)


def nothing_else_went_wrong(evidence):
    yield from evidence.surprises
    yield from (
        f"{job.root.id} sent an invalid request: {why}" for job in evidence.jobs for why in job.invalid_requests
    )


CHECKS = (
    every_session_closed_without_error,
    no_once_call_ran_twice_unasked,
    idempotent_calls_kept_their_keys,
    no_gated_call_ran_unapproved,
    no_finished_session_skipped_a_write,
    no_ceiling_was_passed,
    the_accounts_cover_the_bill,
    each_acknowledged_message_arrived_once,
    every_audit_verifies,
    nothing_else_went_wrong,
)


def breaches(evidence):
    """By the name of the check. Empty if every promise was kept."""
    return {check.__name__: found for check in CHECKS if (found := list(check(evidence)))}
