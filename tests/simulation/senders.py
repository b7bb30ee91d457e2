"""The systems that send results from outside: twice each, by callback or key, through servers that get killed."""

import asyncio
from contextlib import suppress
from random import Random

from sojourn.core.brief import Content
from sojourn.core.entries import Unreadable
from sojourn.journal.mailbox import Gone, Mailbox, Result, called_back
from sojourn.journal.result_keys import ResultKey
from sojourn.store import StoreUnavailable
from tests.simulation.workers import RUNNING, WorkersStore

EXPIRES_SECONDS = 600
DELAYS = [0, 0, 0.01, 0.02, 2, 30, 700]


class Killed(Exception):
    pass


class Server:
    """A copy of `serve`. Each of its steps takes time, in which anything may happen."""

    def __init__(self, workers, random, on_fault):
        self.workers, self._random, self._on_fault = workers, random, on_fault

    async def point(self):
        await asyncio.sleep(self._random.choice([0, 0, 0, 0.001, 0.01, 1]))
        if self._random.random() < 0.03:
            self._on_fault("serve_kill")
            raise Killed


class Senders:
    def __init__(self, seed, workers, temporal, promises, on_fault):
        self._seed, self._workers, self._temporal = seed, workers, temporal
        self._promises, self._on_fault, self._jobs = promises, on_fault, {}

    def start_job(self, number, url):
        if number not in self._jobs:
            self._jobs[number] = url
            random = Random(f"{self._seed} job {number}")
            delay = random.choice(DELAYS)
            for copy in range(random.choice([0, 2, 2])):
                self._start(Random(random.random()), delay + copy * random.choice([0, 0, 5]), number, copy)

    def at_the_last_moment(self, number, seconds_left):
        """Chance alone would seldom have a result and the expiry meet."""
        random = Random(f"{self._seed} late {number}")
        self._start(random, max(0, seconds_left - random.choice([0, 0.01, 1, 2])), number, "late")

    def _start(self, random, delay, number, copy):
        sending = self._workers.loop.create_task(self._send(random, delay, number, self._jobs[number], copy))
        sending.add_done_callback(lambda task: task.cancelled() or task.result())

    async def _send(self, random, delay, number, url, copy):
        """Again and again, until it is acknowledged or refused."""
        RUNNING.set(None)
        server, text = Server(self._workers, random, self._on_fault), f"Job {number}, copy {copy}."
        store, by_key = WorkersStore(server, self._workers.data), random.random() < 0.5

        async def wake(journal, arrival):
            await server.point()
            is_open = await self._temporal.wake(journal, arrival)
            await server.point()
            return is_open

        await asyncio.sleep(delay)
        self._promises.sending(number, text, self._workers.loop.now())
        for _ in range(50):
            result = Result(content=Content(text=text), at=self._workers.loop.now())
            with suppress(Killed, StoreUnavailable, Unreadable):
                try:
                    if by_key:
                        outcome = (await ResultKey(store, None, f"job-{number}").complete(result, wake)).outcome
                    else:
                        mailbox = Mailbox(store, await called_back(store, url.rpartition("/")[2]))
                        outcome = await mailbox.deliver(result, wake)
                except Gone:
                    outcome = "gone"
                return self._promises.result_sent(number, text, outcome)
            await asyncio.sleep(10)
        return None
