"""Seeded properties of whole sessions. Each seed is a different run of luck on a real server."""

import random
from contextlib import suppress

import pytest

from sojourn import Goal, Refused, Window
from sojourn.testing import Fault, call, say, together
from tests.sessions.support import events

FAULTS = [529, Fault.dropped(), Fault.early_end(), Fault.cut_off(), Fault.error_event()]


@pytest.mark.parametrize("seed", range(10))
def test_no_run_overspends_or_makes_a_gated_call_without_its_own_approval(stage, desk, seed):
    luck = random.Random(seed)

    def reply(prompt):
        if prompt.position >= 12:
            return say("Done.")
        dice = random.Random(f"{seed} {prompt.position}")
        refunds = [call("refund", order_id=dice.choice("AB"), amount=500) for _ in range(dice.randrange(3))]
        reading = call("page", number=prompt.position, size=dice.choice([10, 9_000]))
        faults = [dice.choice(FAULTS)] * (dice.random() < 0.2)
        return together(reading, *refunds, output_tokens=dice.randrange(2_500), faults=faults)

    usd = luck.uniform(0.05, 0.5)
    options = {"window": Window(compact_at=7_000), "max_tokens": 2_000, "goal": Goal("Refund.", drift_every=4)}
    session = stage.start(desk.agent(reply, **options), limits={"usd": usd})
    approved, decided = [], []
    while (status := session.until(lambda s: s.stop_reason or any(r not in decided for r in s.pending))).pending:
        request = luck.choice([request for request in status.pending if request not in decided])
        for wrong, by in [(request, "intern"), *((old, "finance") for old in decided[-1:])]:
            with pytest.raises(Refused):
                session.approve(wrong, by=by)
        decided.append(request)
        if luck.random() < 0.4:
            session.deny(request, by="finance")
        else:
            arguments = luck.choice([request.arguments, {"order_id": "C", "amount": luck.randrange(101, 999)}])
            session.approve(request, by="finance", arguments=arguments)
            approved.append((arguments["order_id"], arguments["amount"]))
    assert status.stop_reason in ("budget", "goal_met")
    assert desk.model.usd <= status.spent.usd + status.spent.unconfirmed_usd + 1e-9 <= usd + 2e-9
    assert sorted(desk.ledger) == sorted(approved)
    used = [event.request for event in events(session, "call") if event.tool == "refund" and event.status == "ok"]
    assert len(set(used) - {None}) == len(approved)


@pytest.mark.parametrize("seed", range(8))
def test_any_mix_of_operations_gives_valid_requests_with_every_fact_intact(stage, desk, seed):
    luck, sessions, run = random.Random(seed), stage.sessions, stage.run
    kept = ["The task, verbatim.", "client: Müller", "The purpose."]

    def reply(prompt):
        dice = random.Random(f"{seed} {prompt.position}")
        calls = [call("page", number=dice.randrange(10**6), size=dice.choice([0, 6_000])) for _ in range(3)]
        last = dice.choice([call("ask_person", question="Go on?"), call("charge", amount=1), call("nonsense")])
        return say("Your turn.") if dice.random() < 0.25 else together(*calls[: dice.randrange(4)], last)

    first = together(call("pin_fact", name="order", value="ord-7"), call("write_notes", text="Mind the gap."))
    agent = desk.agent(first, reply, window=Window(compact_at=6_000))
    session = stage.start(agent, kept[0], facts={"client": "Müller"}, purpose=kept[2], keep_open=True)
    session.until(lambda status: status.state in ("idle", "waiting"))
    settled = len(desk.model.prompts)
    for number in range(14):
        status = session.status()
        checkpoints = [c.number for c in run(sessions.checkpoints(session.id))][1:] or [None]
        with suppress(Refused):  # The session moves on by itself, so an operation may come too late.
            match luck.choice(["answer", "answer", "send", "send", "compact", "rewind", "fork", "stop"]):
                case "answer" if status.pending:
                    session.answer("Yes.", status.pending[0])
                case "compact":
                    run(sessions.compact(session.id))
                case "rewind" if checkpoints[0]:
                    run(sessions.rewind(session.id, luck.choice(checkpoints)))
                case "fork" | "stop" as choice:
                    source, at = session, luck.choice([None, *checkpoints])
                    if choice == "stop":
                        run(sessions.stop(source.id))
                        source.result()
                    options = {"at": at, "clean": luck.random() < 0.2, "keep_open": True}
                    session = stage.session(run(sessions.fork(source.id, **options)))
                    session.until(lambda status: status.entries)
                case _:
                    session.send(f"Message {number}.")
    assert session.until(lambda status: status.state != "running").stop_reason is None
    prompts = desk.model.prompts[settled:]
    assert prompts and desk.model.violations == []
    for fact in (*kept, "ord-7", "Mind the gap."):
        assert all(fact in str(prompt.body["messages"]) for prompt in prompts), fact
