"""Workers that run the real activities on a store in memory, and can be killed, frozen or replaced at any point."""

import asyncio
from contextlib import AsyncExitStack
from contextvars import ContextVar

from temporalio.exceptions import ApplicationError

from sojourn.activities import binding
from sojourn.activities.deployment import Deployment
from sojourn.core import contracts
from sojourn.core.session.actions import Failed
from sojourn.store import Store, StoreUnavailable

HEARTBEAT_SECONDS, HEARTBEAT_TIMEOUT_SECONDS = 2.8, 7
CAUSES = {contracts.NOT_READY: "not_ready", contracts.STORE_DOWN: "store_down", contracts.FATAL: "fatal"}

PUBLIC_URL = "https://sojourn.invalid"
RUNNING = ContextVar("running")
"""The worker and the activity that the current code is part of."""


class Workers:
    """New activities go to the latest worker. `on_point` is called wherever a fault could strike."""

    def __init__(self, loop, app, on_point=lambda worker: None):
        self.loop, self.on_point, self.data = loop, on_point, {}
        self.store_down_until = self.none_until = 0
        self.dispatched, self.workflows, self.created_at = 0, None, {}
        self.deploy(app)

    def deploy(self, app, *, wrong_store=False):
        self.latest = Worker(self, app, {} if wrong_store else self.data)

    @property
    def up(self):
        return self.loop.time() >= self.none_until

    def when_up(self, callback):
        if self.up:
            self.loop.call_soon(callback)
        else:
            self.loop.call_at(self.none_until + 0.001, self.when_up, callback)

    def dispatch(self, declared, task, tries, on_outcome):
        self.dispatched += 1
        return Activity(self, declared, task, tries, on_outcome)


class Worker:
    def __init__(self, workers, app, data):
        self.workers, self.app, self.activities = workers, app, []
        self.wrong_store, self._thawed = data is not workers.data, None
        self._deployment, self._started = Deployment(app, WorkersStore(self, data), PUBLIC_URL), False
        self._deployment.hang_detector.result = lambda call: call  # It would take a freeze for a store that hangs.

    def freeze(self, seconds=None):
        """For ever, which is a kill, unless `seconds` is given. Another worker takes its place."""
        workers, loop = self.workers, self.workers.loop
        self._thawed = thawed = loop.create_future()
        if workers.latest is self:
            workers.deploy(self.app, wrong_store=self.wrong_store)
        if seconds is None or seconds >= HEARTBEAT_TIMEOUT_SECONDS:
            for activity in self.activities:
                loop.call_later(HEARTBEAT_TIMEOUT_SECONDS, activity.time_out, self)
        if seconds is not None:
            loop.call_later(seconds, thawed.set_result, None)

    @property
    def frozen(self):
        return self._thawed is not None and not self._thawed.done()

    async def point(self):
        if not self.frozen:
            self.workers.on_point(self)
        await self.until_thawed()

    async def until_thawed(self):
        if self.frozen:
            await asyncio.shield(self._thawed)

    async def run(self, activity):
        RUNNING.set((self, activity))
        self._deployment.pools.workflows = self.workers.workflows
        if not self._started:
            self._started, self._stack = True, AsyncExitStack()
            await self._stack.enter_async_context(self._deployment.running())
        await self.point()
        try:
            outcome = await binding.run(self._deployment, activity.declared, activity.task.encode())
        except ApplicationError as error:
            outcome = Failed(CAUSES.get(error.type, "lost"), error.message)
        else:
            outcome = activity.declared.outcome(contracts.pack(outcome))
        await self.point()
        return outcome


class Activity:
    """As Temporal sees it. Its code may run on after it has an outcome."""

    def __init__(self, workers, declared, task, tries, on_outcome):
        self.declared, self.task, self.outcome = declared, task, None
        self._workers, self._tries, self._on_outcome, self._worker = workers, tries, on_outcome, None
        workers.when_up(self._start)

    def cancel(self):
        if self.outcome is None:
            self.outcome = Failed("lost", "It was cancelled.")
            self._let_go()

    def time_out(self, worker):
        if worker is self._worker and self.outcome is None:
            self._let_go()
            self._tries -= 1
            if self._tries:
                self._workers.when_up(self._start)
            else:
                self._settle(Failed("lost", "Its worker stopped beating."))

    def _start(self):
        if self.outcome is None:
            self._worker = self._workers.latest
            self._worker.activities.append(self)
            self._running = self._workers.loop.create_task(self._run(self._worker))

    async def _run(self, worker):
        running = asyncio.current_task()
        try:
            outcome = await worker.run(self)
        except Exception as error:
            return self._workers.loop.call_exception_handler({"exception": error})
        if self._worker is worker and self._running is running:
            worker.activities.remove(self)
            self._worker = None
            self._settle(outcome)
        return None

    def _settle(self, outcome):
        self.outcome = outcome
        self._on_outcome()

    def _let_go(self):
        """Its worker hears of that with its next heartbeat."""

        async def tell(worker, running):
            await worker.until_thawed()
            await asyncio.sleep(HEARTBEAT_SECONDS)
            running.cancel()

        if worker := self._worker:
            worker.activities.remove(self)
            self._worker = None
            self._workers.loop.create_task(tell(worker, self._running))


class WorkersStore(Store):
    """In an outage a call fails, and a write that was under way as it began has happened all the same."""

    location = "memory"

    def __init__(self, worker, data):
        self._worker, self._data = worker, data

    async def _point(self, key):
        """A fault at the ledger's write would be one at the point before it or after it."""
        workers = self._worker.workers
        await (self._worker.until_thawed() if key.startswith("usage/") else self._worker.point())
        if workers.loop.time() < workers.store_down_until:
            raise StoreUnavailable("The store is down.")

    async def get(self, key):
        await self._point(key)
        return self._data.get(key)

    async def create(self, key, data):
        await self._point(key)
        created = key not in self._data
        self._data.setdefault(key, data)
        self._worker.workers.created_at.setdefault(key, self._worker.workers.loop.now())
        await self._point(key)
        return created

    async def put(self, key, data):
        await self.update(key, lambda _: data)

    async def update(self, key, change):
        await self._point(key)
        if (data := change(self._data.get(key))) is not None:
            self._data[key] = data
        await self._point(key)

    async def list(self, prefix, *, after="", limit=None):
        await self._point(prefix)
        return sorted(key for key in self._data if key.startswith(prefix and f"{prefix}/") and key > after)[:limit]

    async def delete(self, prefix):
        await self._point(prefix)
        for key in [key for key in self._data if key == prefix or key.startswith(f"{prefix}/")]:
            del self._data[key]
