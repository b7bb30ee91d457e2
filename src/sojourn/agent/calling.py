"""Calling a team's function, sync or async, without blocking the event loop."""

import asyncio
import contextvars
import decimal
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

from sojourn.agent.exceptions import unwrapped

T = TypeVar("T")

_Ended = tuple[Any, BaseException | None]
"""What was returned, or raised. Tasks and futures cannot carry every exception as one."""


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Raises one ordinary exception, never a group, unless the caller itself is cancelled."""
    caller = asyncio.current_task()
    cancels = caller.cancelling() if caller else 0
    try:
        # In a task of its own, because a TaskGroup that fails can leave its task marked as being cancelled.
        result, error = await asyncio.create_task(_run(partial(function, *args, **kwargs)))
    except KeyboardInterrupt as interrupt:  # It stopped the loop, and whoever runs the loop chose to go on.
        result, error = None, interrupt
    if caller and caller.cancelling() > cancels:  # It was cut off, whatever a bare `except` in it made of that.
        raise error if isinstance(error, asyncio.CancelledError) else asyncio.CancelledError()
    if error is None:
        return result
    raise unwrapped(error)


async def on_loop(loop: asyncio.AbstractEventLoop, function: Callable[..., Awaitable[T]], /, *args: Any) -> T:
    """Await the function on that loop, which may be another thread's."""

    async def run() -> T:
        return await function(*args)

    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(run(), loop))


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """It raises the first failure as it is, and not in a group."""
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__


async def _run(work: Callable[[], Any]) -> _Ended:
    decimal.setcontext(decimal.getcontext().copy())  # Or one function's precision would become every session's.
    try:
        result, error = (work(), None) if inspect.iscoroutinefunction(work) else await _in_thread(work)
        result = await result if inspect.isawaitable(result) else result
        while inspect.iscoroutine(result):  # An async wrapper left out its `await`, so the work has yet to run.
            result = await result
        return result, error
    except KeyboardInterrupt:  # It may be a person's Ctrl-C.
        raise
    except BaseException as error:
        return None, error


def _in_thread(work: Callable[[], Any]) -> asyncio.Future[_Ended]:
    """A daemon thread of its own. A pool would fill up with calls that hang, and keep the process alive."""
    future: Future[_Ended] = Future()

    def run() -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result((work(), None))
        except BaseException as error:
            future.set_result((None, error))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return asyncio.wrap_future(future)
