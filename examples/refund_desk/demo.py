"""A refund waits for approval, its worker is killed, and it is still paid exactly once."""

import json
import sys
from collections.abc import AsyncIterator
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from rig import Rig, check, run, show, spend, tell

from sojourn.core.events import Event

COMPLAINT = "My espresso machine, order A-1, arrived broken. Please refund it."


async def demo(rig: Rig) -> None:
    ledger = rig.folder / "ledger.jsonl"
    ledger.touch()

    tell(f"1. A worker starts (process {rig.start_worker()}), and a customer writes in.")
    show("customer", COMPLAINT)
    session = await rig.sessions.start("refund-desk", COMPLAINT, id="refund-A-1")
    await narrate(rig.follow(session))
    waiting = await rig.sessions.status(session)
    check([request.tool for request in waiting.pending] == ["refund"], "no refund is waiting for approval.")

    tell("2. The worker is killed with SIGKILL.")
    rig.kill_worker()
    check(not ledger.read_text(), "the refund was paid before it was approved.")
    show("ledger", "empty")

    tell("3. With no worker running, finance approves. It is an ordinary Temporal signal.")
    approval = {"id": waiting.pending[0].id, "by": "finance"}
    await rig.sessions.client.get_workflow_handle(session).signal("approve", approval)
    show("signal", f"approve {json.dumps(approval)}")

    tell(f"4. A new worker starts (process {rig.start_worker()}), and the session goes on where it stopped.")
    await narrate(rig.follow(session, decided=approval["id"]))
    status = await rig.finished(session)

    payments = ledger.read_text().splitlines()
    check(len(payments) == 1, f"the ledger holds {len(payments)} payments instead of one.")
    tell("The refund was paid exactly once.")
    show("ledger", payments[0])
    show("spend", f"{spend(status)}, in {status.steps} steps")


async def narrate(events: AsyncIterator[Event]) -> None:
    async for event in events:
        if event.kind == "reply":
            calls = [f"{call['name']} {json.dumps(call['input'])}" for call in event.calls]
            show("agent", "; ".join(calls) or event.text)
        elif event.kind == "call":
            show("result", event.content.text)
        elif event.kind == "request":
            show("waiting", event.request.reason)
        elif event.kind == "decision":
            show(event.ruling, f"by {event.by}")


if __name__ == "__main__":
    run(demo, Path(__file__).with_name("app.py"))
