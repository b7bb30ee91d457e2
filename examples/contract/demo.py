"""Terms are extracted from 150 pages, through several compactions and a killed worker, and none is lost."""

import sys
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1]))

from document import CONTRACT
from rig import Rig, check, run, show, spend, tell

KILL_AFTER_COMPACTIONS = 2


async def demo(rig: Rig) -> None:
    words = sum(len(page.split()) for page in CONTRACT.pages)
    tell(f"1. A worker (process {rig.start_worker()}) starts on {len(CONTRACT.pages)} pages, {words:,} words.")
    session = await rig.sessions.start("contract-reader", "Extract the parties, payments and notice periods.")

    compactions = 0
    async for event in rig.follow(session):
        if event.kind != "summary":
            continue
        compactions += 1
        kept = event.opening.brief
        show("compacted", f"{len(kept.pins)} pinned facts carry over, with the notes: {kept.notes}")
        if compactions == KILL_AFTER_COMPACTIONS:
            rig.kill_worker()
            unfinished = (await rig.sessions.status(session, live=False)).state != "closed"
            check(unfinished, "the session closed before its worker could be killed.")
            tell(f"2. The worker is killed with SIGKILL. A new one (process {rig.start_worker()}) takes over.")
    status = await rig.finished(session)
    check(compactions > KILL_AFTER_COMPACTIONS, f"the window was compacted only {compactions} times.")

    tell("3. The session's typed output:")
    for party in status.output["parties"]:
        show("party", "{name}, as {role}".format_map(party))
    for payment in status.output["payments"]:
        show("payment", "{milestone:<14} ${usd:>7,} by {due}   page {page}".format_map(payment))
    for notice in status.output["notices"]:
        show("notice", "{event:<14} {days:>3} days                 page {page}".format_map(notice))

    extracted, truth = flattened(status.output), flattened(CONTRACT.truth)
    check(extracted == truth, f"these terms are wrong, missing or repeated: {set(extracted) ^ set(truth) or extracted}")
    tell(f"All {len(truth)} terms match the ones that the contract was generated from.")
    show("spend", f"{spend(status)}, in {status.steps} steps and {status.compactions} compactions")


def flattened(terms: dict[str, list[dict[str, Any]]]) -> list[str]:
    """In a form that is the same whatever their order."""
    return sorted(f"{kind} {sorted(term.items())}" for kind, listed in terms.items() for term in listed)


if __name__ == "__main__":
    run(demo, Path(__file__).with_name("app.py"))
