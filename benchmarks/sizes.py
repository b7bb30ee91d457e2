"""How much work each measure does."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    short_steps: int = 20
    short_repeats: int = 7
    long_steps: int = 200
    long_repeats: int = 3
    sessions_at_once: int = 50
    marathon_steps: int = 10_000
    waiting_sessions: int = 2_000
    idle_seconds: float = 10
    restarts: int = 3
    timing_repeats: int = 9
    """For what takes under a second: a command, or a page of the inbox."""


FULL = Sizes()
QUICK = Sizes(
    short_steps=3,
    short_repeats=1,
    long_steps=10,
    long_repeats=1,
    sessions_at_once=3,
    marathon_steps=100,
    waiting_sessions=20,
    idle_seconds=1,
    restarts=1,
    timing_repeats=1,
)
