"""Calling one of the app's own functions, such as a rule or a hook, within a time limit."""

import asyncio
from collections.abc import Callable
from typing import Any

from sojourn.agent import calling

from .heartbeats import blaming

RULE_SECONDS = 60
"""How long a hook, an approval rule or a function for instructions may take."""


async def call_app(what: str, seconds: float, function: Callable[..., Any], *arguments: object) -> Any:
    """`what` names it, in case that it blocks the event loop."""
    limit = asyncio.timeout(seconds)
    try:
        async with limit:
            with blaming(what):
                return await calling.call(function, *arguments)
    except TimeoutError:
        if limit.expired():
            raise TimeoutError(f"it took over {seconds:g} seconds") from None
        raise
