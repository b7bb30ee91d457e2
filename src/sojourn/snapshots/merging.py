"""What a save stores again, so that a restore needs few objects and downloads little that is dead.

A save may store twice the files that it changed, plus `ALLOWANCE_BYTES`, and merges with what its own changes leave of
that budget. The exception is a tree that has spread over more objects than the two hard limits allow.
"""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import accumulate

from sojourn.snapshots.tree import Entry, Layer, Pack

ALLOWANCE_BYTES = 1200
"""What is left of 4 KB beside a command's journal entries."""
HEADER_BYTES = 300

SMALL_PACK_BYTES = 512 * 1024
"""Unpacking this much takes about as long as one more request."""
FEWEST_TO_MERGE = 6
TOLERATED_DEAD_BYTES = 4 * 1024 * 1024

MAX_SMALL_PACKS = 128
MAX_LAYERS = 24


def budget(changes: Iterable[tuple[Entry | None, Entry | None]]) -> int:
    """Of a save, given each changed path's entry before and after."""
    return ALLOWANCE_BYTES + 2 * sum(max(entry.size for entry in pair if entry) for pair in changes)


def listing_bytes(path: str, entry: Entry | None) -> int:
    """At least what an entry takes in a compressed manifest."""
    return len(path) + (30 + len(entry.target) + 50 * len(entry.chunks) if entry else 5)


def packs_to_merge(
    entries: Mapping[str, Entry], packs: Mapping[str, Pack], live: Mapping[str, int], spare: int
) -> list[str]:
    """Among those in `live`, which has the bytes of each that are still in use."""
    dead = sum(packs[pack].size - used for pack, used in live.items())
    if dead > max(sum(live.values()), TOLERATED_DEAD_BYTES):
        candidates, forced = [pack for pack in live if 2 * live[pack] < packs[pack].size], 0
    else:
        candidates = [pack for pack in live if live[pack] < SMALL_PACK_BYTES]
        forced = len(candidates) // 2 if len(candidates) > MAX_SMALL_PACKS else 0
        if len(candidates) < FEWEST_TO_MERGE:
            return []
    costs = {pack: min(live[pack], packs[pack].stored_bytes) for pack in candidates}
    if not forced and min(costs.values(), default=spare) >= spare:
        return []
    for path, entry in entries.items():
        for pack in {chunk.pack for chunk in entry.chunks if chunk.pack in costs}:
            costs[pack] += listing_bytes(path, entry)
    candidates.sort(key=costs.__getitem__)
    affordable = bisect_right(list(accumulate(costs[pack] for pack in candidates)), spare)
    return candidates[: max(affordable, forced)]


def layers_to_keep(layers: Sequence[Layer], changed: Set[str], entries: int, spare: int) -> int:
    """How many of the oldest layers a new manifest builds on. It takes in the rest.

    A layer is taken in once those above it list half as many paths, which keeps the chain logarithmic.
    """
    if entries <= len(changed):
        return 0
    listed = len(changed) + sum(len(layer.paths) for layer in layers)
    if listed > 3 * entries and sum(layer.stored_bytes for layer in layers) <= spare:
        return 0
    keep, above, cost = len(layers), len(changed), 0
    for index in reversed(range(len(layers))):
        paths = layers[index].paths
        cost += layers[index].stored_bytes * len(paths - changed) // max(len(paths), 1)
        if cost > spare and len(layers) < MAX_LAYERS:
            break
        if len(paths) <= 2 * above:
            keep = index
        above += len(paths)
    return keep
