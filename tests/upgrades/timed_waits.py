"""The SDK's timed wait is `asyncio.wait_for`, whose order of waking changed in Python 3.12."""

import asyncio
import sys

from temporalio import workflow

_wait_for = asyncio.wait_for


def as_recorded(monkeypatch, *, format_1):
    """Format 1 was recorded on Python 3.11. A later format has to replay on any Python, so it may not use one."""
    as_on_3_11 = _wait_for if sys.version_info < (3, 12) else _in_the_order_of_3_11
    stand_in = as_on_3_11 if format_1 else _refuse

    def wait_for(future, timeout):
        return (stand_in if workflow.in_workflow() and timeout is not None else _wait_for)(future, timeout)

    monkeypatch.setattr(asyncio, "wait_for", wait_for)


async def _refuse(future, seconds):
    raise AssertionError("A history with this wait would replay on only some versions of Python.")


async def _in_the_order_of_3_11(future, seconds):
    """It woke a turn of the loop after the future did, and two turns after giving up on it."""
    woken = asyncio.Event()
    timer = asyncio.get_running_loop().call_later(seconds, woken.set)
    future.add_done_callback(lambda _: woken.set())
    try:
        await woken.wait()
        if not future.done():
            raise TimeoutError
    finally:
        if future.cancel():
            await asyncio.wait([future])
        timer.cancel()
