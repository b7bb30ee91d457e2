"""How a month's report grows with the number of sessions in it."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, date, datetime
from random import Random
from unittest import mock

from benchmarks import workload
from benchmarks.measures.speed import milliseconds_for
from benchmarks.processes import SOJOURN, BenchError
from benchmarks.rig import Rig, s3_server
from benchmarks.sizes import Sizes
from benchmarks.workload import Json
from sojourn import Sessions
from sojourn.core.limits import Spend
from sojourn.store import Store, open_store
from sojourn.usage.charges import Charge
from sojourn.usage.ledger import Ledger, new_tab

MONTH, DAYS = "2026-04", 30
OWNERS, AGENTS, CALLS = 20, ("reader", "asker"), 5
UNFOLDED = 50
"""The last calls are in a tab, as they are while a worker runs."""
SPEND = Spend(usd=0.0123, input_tokens=40, output_tokens=300, cache_read_tokens=9_000, cache_write_tokens=1_100)


async def usage(rig: Rig, sizes: Sizes) -> Json:
    """`sojourn usage` and `Sessions.usage` for a month, with few sessions and with ten times as many."""
    with s3_server() as server:
        own = {name: value for name, value in rig.environment.items() if not name.startswith("AWS_")}
        with mock.patch.dict(os.environ, own | server.environment, clear=True):
            roots = {"folder": str(rig.folder / "store"), "s3": server.new_location()}
            return await on_stores(replace(rig, environment=dict(os.environ)), roots, sizes)


async def on_stores(rig: Rig, roots: Mapping[str, str], sizes: Sizes) -> Json:
    counts = {"few": sizes.usage_sessions // 10, "many": sizes.usage_sessions}
    stores = {(name, size): open_store(f"{root}/{size}") for name, root in roots.items() for size in counts}
    for (_, size), store in stores.items():
        await _fill(store, counts[size])
    figures: Json = {name: {"command_ms": defaultdict(list), "call_ms": defaultdict(list)} for name in roots}
    command = [SOJOURN, "usage", "--since", MONTH, "--until", MONTH]
    for _ in range(sizes.timing_repeats):
        for (name, size), store in stores.items():
            there = replace(rig, environment=rig.environment | {"SOJOURN_STORE": store.location})
            figures[name]["command_ms"][size].append(await milliseconds_for(command, there))
    for _ in range(3 * sizes.timing_repeats):
        for (name, size), store in stores.items():
            began = time.perf_counter()
            rows = await Sessions(rig.sessions.client, store=store).usage(since=MONTH, until=MONTH)
            figures[name]["call_ms"][size].append(1000 * (time.perf_counter() - began))
            if sum(row.sessions for row in rows) != counts[size]:
                raise BenchError(f"The report does not have all {counts[size]:,} sessions.")
    return counts | figures


async def _fill(store: Store, sessions: int) -> None:
    charges = list(_charges(sessions))
    await Ledger(store).add(charges[:-UNFOLDED])
    await store.put(new_tab(datetime.now(UTC)), b"\n".join(charge.encode() for charge in charges[-UNFOLDED:]))


def _charges(sessions: int) -> Iterator[Charge]:
    random = Random(0)
    for number in range(sessions):
        day = date.fromisoformat(f"{MONTH}-{1 + DAYS * number // sessions:02}")
        names = {"session": random.randbytes(8).hex(), "owner": f"tenant-{random.randrange(OWNERS)}"}
        agent = random.choice(AGENTS)
        for call in range(CALLS):
            yield Charge(position=1 + 2 * call, day=day, agent=agent, model=workload.MODEL, spend=SPEND, **names)
