"""Heartbeats for a worker's activities, which go on from a thread while a team's async code blocks the event loop."""

import asyncio
import logging
import sys
import threading
import time
import traceback
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field

from temporalio import activity
from temporalio.api.workflowservice.v1 import RecordActivityTaskHeartbeatRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from sojourn.core.contracts import FAILOVER
from sojourn.core.entries import Slot
from sojourn.journal.journal import Journal
from sojourn.store import Store

logger = logging.getLogger("sojourn.session")


HEARTBEAT_SHARE = 0.4
"""Of an activity's time-out, between heartbeats. So one may be lost, and Temporal Cloud bills for few."""
WATCH_SECONDS = 1
STALL_SECONDS = 60
"""A worker whose loop has been blocked for this long is left to be taken for dead."""

_RUNNING: ContextVar[str] = ContextVar("running")


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Name a team's code, in case that it, or a task that it starts, blocks the loop."""
    token = _RUNNING.set(what)
    try:
        yield
    finally:
        _RUNNING.reset(token)


def culprit(thread: int) -> tuple[str | None, str]:
    """What the event loop in that thread is running, and where it has got to."""
    innermost = sys._current_frames().get(thread)
    frames = [frame for frame, _ in traceback.walk_stack(innermost)] if innermost else []
    for depth, frame in enumerate(frames):
        if frame.f_code is asyncio.Handle._run.__code__:  # A task has no public context before Python 3.12.
            if (handle := frame.f_locals.get("self")) is None:  # It is cleared once the callback has returned.
                break
            stack = "".join(traceback.format_stack(innermost, min(depth, 8))).rstrip()
            return handle._context.get(_RUNNING, "code outside any tool or hook"), stack
    return None, ""


@dataclass(eq=False)
class _Activity:
    client: Client
    info: activity.Info
    call: Slot | None
    context: Context = field(default_factory=copy_context)
    noted: str | None = None
    _timer: asyncio.TimerHandle | None = None

    def beat_in(self, seconds: float | None) -> None:
        """And from then on at the usual pace. None is never again."""
        if self._timer:
            self._timer.cancel()
        if seconds is not None:
            self._timer = asyncio.get_running_loop().call_later(seconds, self._beat, context=self.context)

    @property
    def interval(self) -> float:
        return (self.info.heartbeat_timeout or FAILOVER).total_seconds() * HEARTBEAT_SHARE

    def _beat(self) -> None:
        activity.heartbeat()
        self.beat_in(self.interval)

    async def is_current(self) -> bool:
        """Send a heartbeat from any loop. False if Temporal has given up on the activity."""
        request = RecordActivityTaskHeartbeatRequest(
            namespace=self.client.namespace, task_token=self.info.task_token, identity=self.client.identity
        )
        try:
            await asyncio.wait_for(self.client.workflow_service.record_activity_task_heartbeat(request), 2)
        except (RPCError, TimeoutError) as error:
            return not (isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND)
        return True


class Heartbeats:
    """The thread runs only while there are activities, and a process that is killed or frozen takes it along."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._watcher: threading.Thread | None = None
        self._activities: set[_Activity] = set()
        self._stalled_at = -float("inf")

    @asynccontextmanager
    async def beating(self, call: Slot | None, age: float) -> AsyncIterator[bool]:
        """For the current activity, handed out `age` seconds ago. `call` is its slot if it runs a tool.

        Yields whether it may begin.
        """
        running = _Activity(activity.client(), activity.info(), call)
        if running.info.is_local:
            yield True
            return
        with self._lock:
            self._activities.add(running)
            self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
            if not (self._watcher and self._watcher.is_alive()):
                self._watcher = threading.Thread(target=self._watch, name="sojourn-heartbeats", daemon=True)
                self._watcher.start()
        running.beat_in(running.interval)
        try:
            # One that waited behind others, or through a stall, has had no heartbeats. Begun now, it could be lost
            # before its first, or race its sealing.
            is_late = age > running.interval or time.monotonic() - self._stalled_at < STALL_SECONDS
            yield not is_late or await running.is_current()
        finally:
            running.beat_in(None)
            with self._lock:
                self._activities.remove(running)

    def hurry(self, session: str) -> None:
        """Have that session's activities beat now, since the answer to a heartbeat is how one hears of its cancel."""
        for running in self._activities:
            if running.info.workflow_id == session:
                running.beat_in(0)

    def _watch(self) -> None:
        while True:
            time.sleep(WATCH_SECONDS / 2)
            with self._lock:
                if not self._activities or self._loop.is_closed():
                    self._watcher = None
                    return
            answered = threading.Event()
            with suppress(RuntimeError):  # The loop has just closed.
                self._loop.call_soon_threadsafe(answered.set)
                self._stand_in(answered)

    def _stand_in(self, answered: threading.Event) -> None:
        """Until the loop answers. Code is blamed only if it is seen twice running, as the loop may just be busy."""
        deadline, seen, blamed = time.monotonic() + STALL_SECONDS, None, None
        while not answered.wait(WATCH_SECONDS) and not self._loop.is_closed():
            self._stalled_at, before, (seen, stack) = time.monotonic(), seen, culprit(self._thread)
            if seen and seen == before != blamed:
                blamed = seen
                remedy = "Make it a plain def, which runs in a thread, or await what it waits for"
                logger.warning("The worker's event loop is blocked by %s. %s.\n%s", blamed, remedy, stack)
            if time.monotonic() < deadline:
                asyncio.run(self._beat_for_all(blamed))

    async def _beat_for_all(self, blamed: str | None) -> None:
        async def note(running: _Activity) -> None:
            """For whichever worker has to tell a person why the call was lost."""
            if running.call and blamed and running.noted != blamed:
                await Journal(self._store, running.call.journal).note_stall(running.call.position, blamed)
                running.noted = blamed

        with self._lock:
            work = [asyncio.ensure_future(job) for each in self._activities for job in (each.is_current(), note(each))]
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*work, return_exceptions=True), 2 * WATCH_SECONDS)
