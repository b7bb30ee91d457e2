"""The measures. Each takes a fresh rig, and returns its raw figures."""

from collections.abc import Awaitable, Callable

from benchmarks.measures.endurance import marathon, waiting
from benchmarks.measures.fleets import batch, ceiling, handover, queued, quota
from benchmarks.measures.footprint import history, store
from benchmarks.measures.growth import reach, thread
from benchmarks.measures.prompts import deferred
from benchmarks.measures.regression import no_workspace
from benchmarks.measures.replies import actions, long_call
from benchmarks.measures.restarts import cache, recovery
from benchmarks.measures.speed import replay, startup, steps, throughput
from benchmarks.measures.streams import streams
from benchmarks.measures.usage import usage
from benchmarks.measures.workspace import workspace
from benchmarks.rig import Rig
from benchmarks.sizes import Sizes
from benchmarks.workload import Json

MEASURES: dict[str, Callable[[Rig, Sizes], Awaitable[Json]]] = {
    measure.__name__: measure
    for measure in (
        *(steps, throughput, long_call, actions, streams, no_workspace),
        *(history, store, cache, deferred, recovery, startup, usage, waiting, marathon, workspace),
        *(quota, ceiling, handover, queued, batch, replay),
        *(thread, reach),
    )
}
