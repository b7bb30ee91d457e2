"""Three analysts work side by side under their lead's budget, and report their sources and obstacles."""

import math
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from rig import Rig, check, run, show, spend, tell

from sojourn import Report, Status

QUESTION = "Should Example Bakery switch to electric vans? Look at cost, range and charging."
LIBRARY = Path(__file__).with_name("library")


async def demo(rig: Rig) -> None:
    tell(f"1. A worker starts (process {rig.start_worker()}), and the lead is asked a question.")
    show("question", QUESTION)
    session = await rig.sessions.start("research-lead", QUESTION, id="vans")

    tasks: dict[str, str] = {}
    analysts: dict[str, Status] = {}
    lead_usd = 0.0
    async for event in rig.follow(session):
        if event.kind == "reply":
            lead_usd += event.spend.usd
        elif event.kind == "handoff":
            tasks[event.call] = event.task
        elif event.kind == "call" and event.child:
            analysts[event.call] = await rig.finished(event.child)
    lead = await rig.finished(session)
    check(len(analysts) == 3, f"{len(analysts)} analysts reported instead of three.")
    check(await overlapped(rig, list(analysts.values())), "the analysts did not work side by side.")

    tell("2. Three analysts work side by side, each in its own session. The lead sees only their reports.")
    for call, analyst in sorted(analysts.items()):
        report = Report.model_validate(analyst.output)
        print()
        show("task", tasks[call])
        show("findings", report.findings)
        show("sources", ", ".join(report.sources))
        show("obstacles", " ".join(report.obstacles_encountered) or "none")
        cited = {LIBRARY / source for source in report.sources}
        check(cited and cited <= set(LIBRARY.iterdir()), f"{analyst.id} did not cite the library.")

    tell("3. The lead sums up.")
    show("lead", lead.reply)

    parts_usd = lead_usd + sum(analyst.spent.usd for analyst in analysts.values())
    check(math.isclose(parts_usd, lead.spent.usd, abs_tol=1e-6), "the lead's total is not the sum of the sessions'.")
    tell("One budget covered all four sessions.")
    show("lead", f"${lead_usd:.4f}  {lead.id}")
    for _, analyst in sorted(analysts.items()):
        show("analyst", f"${analyst.spent.usd:.4f}  {analyst.id}")
    show("total", spend(lead))


async def overlapped(rig: Rig, sessions: list[Status]) -> bool:
    """Whether, by Temporal's own record, all of them had started before any closed."""
    runs = [await rig.sessions.client.get_workflow_handle(session.id).describe() for session in sessions]
    last_start = max(each.start_time for each in runs)
    return all(each.close_time and each.close_time > last_start for each in runs)


if __name__ == "__main__":
    run(demo, Path(__file__).with_name("app.py"))
