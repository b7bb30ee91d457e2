"""The work that every contender does: read a book, one page a step.

The task and each page end with a bookmark, so the last bookmark in a request says what comes next.
"""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any

Json = dict[str, Any]

MODEL = "claude-sonnet-5-5"
INSTRUCTIONS = "Read the book, one page at a time."
DEFERRED_TOOLS = 80
REPLY_EVENTS = 155
LAST_WORDS = "That was the last page."
DELAY = re.compile(rb"Take ([\d.]+) seconds over each page")
"""In a task, it has the mock wait before each reply that makes a call."""
PACE = re.compile(rb"Pause ([\d.]+) seconds between words")
"""In a task, it has the mock send a reply's events one at a time."""
COPIOUSLY = "Take long notes."
"""In a task, it has each call carry `NOTES_BYTES` more."""
NOTES_BYTES = 60_000
REMARK_BYTES = 1_750
"""With its call, such a reply streams as 155 events."""
PAGE_BYTES = 4_096
BOOKMARK = re.compile(rb"\[page (\d+) of (\d+)\]")

_LINE = "It was a long book, and every page of it was much like the page before.\n"
_ANNOUNCE_EVERY = int(os.environ.get("BENCH_ANNOUNCE_EVERY", 0))
_FUSE = os.environ.get("BENCH_FUSE")


def bookmark(page: int, of: int) -> str:
    return f"[page {page} of {of}]"


def task(steps: int) -> str:
    return f"Read on from {bookmark(0, steps)}"


def slowly(seconds: float) -> str:
    return f"Take {seconds} seconds over each page."


def paced(seconds: float) -> str:
    return f"Pause {seconds:.6f} seconds between words."


def text_of(page: int, of: int) -> str:
    return (_prose(PAGE_BYTES) + bookmark(page, of))[-PAGE_BYTES:]


def _prose(length: int) -> str:
    return (_LINE * (length // len(_LINE) + 1))[:length]


async def read(page: int, of: int, notes: str = "") -> str:
    """Read one page of the book."""
    if _ANNOUNCE_EVERY and page % _ANNOUNCE_EVERY == 0:
        print(page, flush=True)
    if _FUSE and page == of:
        with suppress(FileNotFoundError):  # Only the first worker to reach the fuse dies.
            Path(_FUSE).unlink()  # noqa: ASYNC240
            os.kill(os.getpid(), signal.SIGKILL)
    return text_of(page, of)


def reply_after(page: int, of: int, *, notes: bool = False) -> list[Json]:
    """The content of the model's next reply."""
    if page == of:
        return [{"type": "text", "text": LAST_WORDS}]
    arguments = {"page": page + 1, "of": of} | ({"notes": _prose(NOTES_BYTES)} if notes else {})
    call = {"type": "tool_use", "id": f"toolu_{page + 1:024d}", "name": "read", "input": arguments}
    return [{"type": "text", "text": _prose(REMARK_BYTES)}, call]


def transcript(steps: int) -> list[Json]:
    """The whole conversation, as the Messages API would take it."""
    messages: list[Json] = [{"role": "user", "content": task(steps)}]
    for page in range(steps):
        reply = reply_after(page, steps)
        result = {"type": "tool_result", "tool_use_id": reply[-1]["id"], "content": text_of(page + 1, steps)}
        messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": [result]}]
    return [*messages, {"role": "assistant", "content": reply_after(steps, steps)}]
