"""A command outlives an interrupt that a tool raises, but never a person's Ctrl-C."""

import asyncio
import signal

import pytest

from sojourn.cli.groups import group


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_ends_a_command_while_another_task_holds_the_loop(presses):
    async def press():
        for _ in range(presses):
            signal.raise_signal(signal.SIGINT)

    async def wait():
        await asyncio.gather(press(), asyncio.Future())

    assert group("test", "", {"All": [wait]})(["wait"], standalone_mode=False) == 130
