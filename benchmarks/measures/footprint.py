"""What a session leaves in Temporal and in the store, and how many requests it makes of each."""

import json
from collections import Counter

from temporalio.api.enums.v1 import EventType

from benchmarks import workload
from benchmarks.rig import Rig
from benchmarks.sizes import Sizes
from benchmarks.workload import Json

ACTIONS = (
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED,
    EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED,
    EventType.EVENT_TYPE_TIMER_STARTED,
    EventType.EVENT_TYPE_UPSERT_WORKFLOW_SEARCH_ATTRIBUTES,
    EventType.EVENT_TYPE_WORKFLOW_PROPERTIES_MODIFIED,
)


async def history(rig: Rig, sizes: Sizes) -> Json:
    """Bytes, events and actions in the fetched history of one session."""
    figures: Json = {}
    for contender in (each for each in rig.contenders if each != "bare"):
        steps = sizes.short_steps if contender == "peer" else sizes.long_steps
        await rig.worker(contender, warm=False)
        figures[contender] = {"steps": steps, **await history_totals(rig, await rig.run(contender, steps))}
    return figures


async def store(rig: Rig, sizes: Sizes) -> Json:
    """The store's size after one session, and the requests that the worker made of it."""
    worker = await rig.worker("sojourn", warm=False, BENCH_COUNT="1")
    await rig.run("sojourn", sizes.long_steps)
    await worker.stop()
    stored = [await rig.sessions.store.get(key) or b"" for key in await rig.sessions.store.list("")]
    return {
        "steps": sizes.long_steps,
        "bytes": sum(map(len, stored)),
        "objects": len(stored),
        "transcript_bytes": len(json.dumps(workload.transcript(sizes.long_steps), separators=(",", ":"))),
        "requests": json.loads(await worker.line()),
    }


async def history_totals(rig: Rig, workflow: str) -> Counter[str]:
    """Over all of the workflow's runs, from the last back to the first."""
    totals: Counter[str] = Counter()
    run = None
    while run != "":
        events = (await rig.sessions.client.get_workflow_handle(workflow, run_id=run).fetch_history()).events
        totals.update(
            runs=1,
            events=len(events),
            bytes=sum(event.ByteSize() for event in events),
            actions=sum(event.event_type in ACTIONS for event in events),
        )
        run = events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return totals
