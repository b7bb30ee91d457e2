"""How much work each measure does."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    short_steps: int = 20
    short_repeats: int = 60
    long_steps: int = 200
    long_repeats: int = 24
    sessions_at_once: int = 50
    throughput_repeats: int = 6
    marathon_steps: int = 10_000
    waiting_sessions: int = 2_000
    idle_seconds: float = 10
    restarts: int = 3
    slow_reply_seconds: float = 20
    paced_reply_seconds: float = 5
    paced_sessions: int = 30
    overload_sessions: int = 500
    timing_repeats: int = 9
    """For what takes under a second: a command, or a page of the inbox."""
    usage_sessions: int = 10_000
    quota_repeats: int = 2
    capped_sessions: int = 200
    kills: int = 20
    queued_seconds: float = 75
    batch_sessions: int = 1_000
    replayed_sessions: int = 100
    tree_files: int = 10_000
    tree_steps: int = 1_000
    tree_repeats: int = 11
    timed_commands: int = 100
    big_file_mb: int = 1_000
    thread_sessions: int = 50


FULL = Sizes()
QUICK = Sizes(
    short_steps=3,
    short_repeats=1,
    long_steps=10,
    long_repeats=1,
    sessions_at_once=3,
    throughput_repeats=1,
    marathon_steps=100,
    waiting_sessions=20,
    idle_seconds=1,
    restarts=1,
    slow_reply_seconds=0.1,
    paced_reply_seconds=0.1,
    paced_sessions=2,
    overload_sessions=3,
    timing_repeats=1,
    usage_sessions=200,
    quota_repeats=1,
    capped_sessions=5,
    kills=1,
    queued_seconds=1,
    batch_sessions=20,
    replayed_sessions=3,
    tree_files=30,
    tree_steps=4,
    tree_repeats=1,
    timed_commands=2,
    big_file_mb=5,
    thread_sessions=10,
)
