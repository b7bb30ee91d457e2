"""A simulated prompt cache, which splits each prompt into tokens read, written and sent afresh."""

from collections.abc import Iterator
from itertools import islice

from cachetools import TLRUCache

from sojourn.testing.content import THINKING, Json
from sojourn.testing.prefixes import Prefix, breakpoints_on

MINIMUM_TOKENS = 512
LOOKBACK_POSITIONS = 20

_MAX_ENTRIES = 10_000
_LIFETIME_SECONDS = {"5m": 300, "1h": 3_600}


class PromptCache:
    """The prefixes that earlier requests wrote. It is not thread-safe."""

    def __init__(self) -> None:
        self._lifetimes: TLRUCache[bytes, str] = TLRUCache(
            _MAX_ENTRIES, lambda _key, lifetime, now: now + _LIFETIME_SECONDS[lifetime]
        )

    def use(self, body: Json, prefixes: list[Prefix]) -> Json:
        """Read what is cached of a prompt and write its breakpoints. Returns the input side of `usage`."""
        breakpoints = _breakpoints(body, prefixes)
        read = max((self._read(prefixes, index) for index in breakpoints), default=0)
        written = dict.fromkeys(_LIFETIME_SECONDS, 0)
        cached = read
        for index, lifetime in breakpoints.items():
            prefix = prefixes[index]
            self._lifetimes.setdefault(prefix.cache_key, lifetime)
            if prefix.tokens > cached:
                written[lifetime] += prefix.tokens - cached
                cached = prefix.tokens
        return {
            "input_tokens": prefixes[-1].tokens - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
            "cache_creation": {f"ephemeral_{name}_input_tokens": tokens for name, tokens in written.items()},
        }

    def _read(self, prefixes: list[Prefix], breakpoint: int) -> int:
        """The tokens in the longest cached prefix within reach of a breakpoint, whose life starts again."""
        for position in islice(_positions_back_from(prefixes, breakpoint), LOOKBACK_POSITIONS):
            for prefix in position:
                if lifetime := self._lifetimes.get(prefix.cache_key):
                    self._lifetimes[prefix.cache_key] = lifetime
                    return prefix.tokens
        return 0


def _breakpoints(body: Json, prefixes: list[Prefix]) -> dict[int, str]:
    """The lifetime at each marked prefix that is long enough to be cached, in order."""
    marked = {index: each for index, prefix in enumerate(prefixes) for each in breakpoints_on(prefix.block)}
    for lifetime in breakpoints_on(body):
        cacheable = [index for index, each in enumerate(prefixes) if each.block.get("type") not in THINKING]
        marked.update(dict.fromkeys(cacheable[-1:], lifetime))
    return {index: lifetime for index, lifetime in marked.items() if prefixes[index].tokens >= MINIMUM_TOKENS}


def _positions_back_from(prefixes: list[Prefix], breakpoint: int) -> Iterator[list[Prefix]]:
    """Each block is a position, except that a run of calls, or of results, is one."""
    run: list[Prefix] = []
    for prefix in prefixes[breakpoint::-1]:
        kind = prefix.block.get("type")
        if run and not (kind in ("tool_use", "tool_result") and kind == run[-1].block.get("type")):
            yield run
            run = []
        run.append(prefix)
    yield run
