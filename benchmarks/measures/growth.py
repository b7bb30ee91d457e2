"""Whether the store's work grows faster than the job. These are counts, with the worker in this process."""

import os
import uuid
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from copy import deepcopy
from statistics import mean
from unittest.mock import patch

from benchmarks import workload
from benchmarks.contenders.sojourn import reader
from benchmarks.counting import CountingStore
from benchmarks.processes import BenchError
from benchmarks.rig import Rig
from benchmarks.sizes import Sizes
from benchmarks.stepper import Stepper
from benchmarks.workload import Json
from sojourn import Sessions
from sojourn.activities.deployment import Deployment
from sojourn.agent.app import App
from sojourn.core import contracts
from sojourn.core.events import Replied
from sojourn.core.inputs import JournalId, SessionInput
from sojourn.core.limits import Spend
from sojourn.journal.journal import Journal
from sojourn.runtime.upkeep import add_earlier_sessions
from sojourn.runtime.worker import working
from sojourn.store.in_memory import InMemoryStore
from sojourn.usage.ledger import Ledger

CHECKPOINTS = 25
"""How many are forked from and rewound to, evenly spread, as the cost depends on how full the window was."""
ABSENT = "zeppelin"

_APP = App([reader])


async def thread(rig: Rig, sizes: Sizes) -> Json:
    """The bytes stored and the reads made, by a thread and by a chain of forks, a tenth of the way and at the end."""
    figures: Json = {"thread": {}, "forks": {}}
    marks = {sizes.thread_sessions // 10: "few", sizes.thread_sessions: "many"}
    for kind, found in figures.items():
        counted = CountingStore(store := InMemoryStore())
        async with _served(rig, counted) as sessions:
            session = kind
            for count in range(1, sizes.thread_sessions + 1):
                if kind == "forks" and count > 1:
                    session = await sessions.fork(session, message=workload.task(1))
                else:
                    await sessions.start(reader.name, workload.task(1), id=session, if_closed="continue")
                await _finished(sessions, session)
                if count in marks:
                    size = sum(map(len, store.data.values()))
                    found[marks[count]] = {"sessions": count, "bytes": size, "reads": _reads(counted)}
    return figures


async def reach(rig: Rig, sizes: Sizes) -> Json:
    """The reads that it takes to go back in one long session, or over all of it, a tenth of the way and at the end."""
    figures: Json = {}
    store, stepper = InMemoryStore(), Stepper(JournalId(session="long", run=str(uuid.uuid4())))
    await add_earlier_sessions(Ledger(store))  # Or the first whole worker would read this one for the usage ledger.
    with patch.dict(os.environ, rig.environment, clear=True):
        async with (worker := Deployment(_APP, store)).running():
            await stepper.open(worker, SessionInput(agent=reader.name, message=workload.task(sizes.marathon_steps)))
            for name, steps in (("few", sizes.marathon_steps // 10), ("many", sizes.marathon_steps)):
                while stepper.steps < steps:
                    await stepper.step(worker)
                figures[name] = await _reach(rig, store, stepper)
    return figures


async def _reach(rig: Rig, original: InMemoryStore, stepper: Stepper) -> Json:
    """Each change is made to a copy, by a worker that has yet to read the session."""
    session = stepper.journal.session
    checkpoints = [stepper.steps * (2 * index + 1) // (2 * CHECKPOINTS) for index in range(CHECKPOINTS)]

    @asynccontextmanager
    async def copy() -> AsyncIterator[tuple[CountingStore, Deployment, Stepper]]:
        store = CountingStore(InMemoryStore(dict(original.data)))
        async with (worker := Deployment(_APP, store)).running():
            yield store, worker, deepcopy(stepper)

    figures: Json = {"steps": stepper.steps, "window_entries": stepper.chain.taken - stepper.window}
    rewinds = []
    for checkpoint in checkpoints:
        async with copy() as (store, worker, same):
            rewinds.append(await _count(store, same.do(worker, contracts.REOPEN_WINDOW, checkpoint=checkpoint)))
    figures["rewind"] = mean(rewinds)
    async with copy() as (store, worker, same):
        figures["recall"] = await _count(store, _recall(store, worker, same))
    async with copy() as (store, worker, same):
        sessions = Sessions(rig.sessions.client, store=store)
        figures["boundary_running"] = await _count(store, sessions.boundary(session))
        await same.close(worker, reader.name)
        figures["boundary"] = await _count(store, sessions.boundary(session))
        figures["checkpoints"] = await _count(store, sessions.checkpoints(session))

        async def fork(at: int | None) -> None:
            await _finished(sessions, await sessions.fork(session, at=at, message=workload.task(0)))

        async with _served(rig, store) as sessions:
            figures["fork_from_end"] = await _count(store, fork(None))
            figures["fork"] = mean([await _count(store, fork(checkpoint)) for checkpoint in checkpoints])
    return figures


async def _recall(store: CountingStore, worker: Deployment, stepper: Stepper) -> None:
    """The reply that asks for it is made up, as the mock gives none."""
    call = {"type": "tool_use", "id": "recall", "name": "recall", "input": {"query": ABSENT}}
    reply = Replied(model=workload.MODEL, stop_reason="tool_use", blocks=[call], spend=Spend(), context_tokens=0)
    await (journal := Journal(store, stepper.journal)).append(stepper.slot(), "", reply)
    await stepper.do(worker, contracts.CALL_TOOL, call="recall", effect="read")
    if "Nothing matches" not in (result := (await journal.read(stepper.chain.taken - 1)).event).model_dump_json():
        raise BenchError(f"The recall did not miss: {result}")


@asynccontextmanager
async def _served(rig: Rig, store: CountingStore) -> AsyncIterator[Sessions]:
    client, queue = rig.sessions.client, uuid.uuid4().hex
    with patch.dict(os.environ, rig.environment, clear=True):
        async with working(_APP, client, store=store, task_queue=queue):
            yield Sessions(client, store=store, task_queue=queue)


async def _finished(sessions: Sessions, session: str) -> None:
    if (status := await sessions.result(session)).reply != workload.LAST_WORDS:
        raise BenchError(f"{session} did not read to the end: {status.detail}")


async def _count(store: CountingStore, work: Awaitable[object]) -> int:
    before = _reads(store)
    await work
    return _reads(store) - before


def _reads(store: CountingStore) -> int:
    return store.requests["reads"] + store.requests["lists"]
