"""One simulated session and its family: the plan's disturbances, people who decide requests, and then calm."""

import asyncio
import logging
import random as shared_random
from collections import Counter, defaultdict
from functools import cache
from random import Random
from unittest.mock import patch

from sojourn.activities import model_request
from sojourn.core.contracts import CALL_MODEL, CALL_TOOL, CLOSE_SESSION, JUDGE, REOPEN_WINDOW, SUMMARISE
from sojourn.core.errors import Refused
from sojourn.core.history import FULL
from sojourn.journal import journal
from sojourn.journal.journal import Journal
from tests.simulation.app import LATER, OUTSIDE, Outside, app
from tests.simulation.clock import virtual_time
from tests.simulation.fleet import SESSIONS, FleetPromises
from tests.simulation.plan import FAULTS, OPERATIONS, Plan, shrunk
from tests.simulation.promises import STARTER, Broken, Promises
from tests.simulation.senders import Senders
from tests.simulation.temporal import Temporal
from tests.simulation.workers import RUNNING, Workers

HOUR = 3_600
MENDED_SECONDS = 300
"""No outage of the store, and no bad deploy, lasts longer."""
IDLE_SECONDS = 30
"""With no point for this long, the next disturbance comes anyway."""
APPROVERS = ("Ann Ash", "Bo Birch", "Cy Cedar")
TARGETS = [CALL_MODEL, CALL_MODEL, CALL_MODEL, CALL_TOOL, SUMMARISE, JUDGE, REOPEN_WINDOW, CLOSE_SESSION]
"""A disturbance may be held back until one of these is running, as chance alone would seldom hit the rare ones."""


class Simulation:
    def __init__(self, plan, loop):
        self.plan, self.loop, self.failure = plan, loop, None
        self.trace, self.counts = [], Counter()
        self._random = random = Random(plan.seed)
        self._due, self._points, self._seen = list(reversed(plan.disturbances)), 0, set()
        self._aimed, self._disturbed_at = defaultdict(list), 0
        self._version = {"hooks": random.random() < 0.3, "goal": random.random() < 0.3, "review": random.random() < 0.2}
        self._counted = not plan.old_rules and plan.seed % 3 == 1
        self._version |= {"people": 2} if self._counted else {}
        self._version["events"] = plan.seed % 5 > 2 and not plan.old_rules
        self._version |= {"scratch": False} if plan.for_replay else {}
        self.workers = Workers(loop, app(**self._version), self._point)
        self.promises = promises = Promises(self.workers.data, self._fail, self._log)
        if plan.fleet:
            self.promises = promises = FleetPromises(self.workers, self._fail, self._log, random)
            self._version |= {"quota": (promises.usd, promises.places)}
            self.workers.deploy(app(**self._version))
        promises.upgraded = not (plan.old_rules or plan.fleet) and random.random() < 0.1
        self.outside = Outside(plan, promises, self._count)
        options = {"run_length": random.choice([8, 30, 1_000]), "format_1": plan.old_rules or promises.upgraded}
        options["bytes_each"] = 2_000_000 * (options["run_length"] == 8 and plan.seed % 2)
        self.temporal = Temporal(loop, self.workers, Random(plan.seed), promises, **options)
        if self._version["events"]:
            self.outside.senders = Senders(plan.seed, self.workers, self.temporal, promises, self._count)
        self._began_task, promises.task_done = promises.task_done, self._after_task
        loop.set_exception_handler(lambda _, context: self._fail(context["exception"]))

    async def run(self):
        random, promises = self._random, self.promises
        OUTSIDE.set(self.outside)
        limits = {"usd": random.choice([0.02, 0.05, 0.3, 5, 50]), "on_limit": random.choice(["stop", "ask"])}
        limits |= random.choice([{}, {}, {}, {"time": random.choice([30, 600])}, {"steps": 3}, {"tokens": 20_000}])
        keep_open = random.choice([False, False, False, 60, True])
        promises.ceiling = limits["usd"]
        self._log("lead", "is started with", limits, f"keep_open={keep_open}", self._version)
        given = {"agent": "lead", "message": "Go.", "limits": limits, "keep_open": keep_open}
        given |= {"by": STARTER} if self._counted else {}
        if self.plan.fleet:
            self._start_fleet(given)
        else:
            self.temporal.start("lead", given)
        if promises.upgraded:
            self.loop.call_later(random.uniform(0, 60), setattr, self.temporal, "format_1", False)
        while self._due and self._open():
            points = self._points
            await asyncio.sleep(IDLE_SECONDS)
            if self._due and self._points == points:
                self._points = self._due[-1].at
                self._point(self.workers.latest)
        await self._calm(must_be_stopped=keep_open is True)

    def _start_fleet(self, given):
        promises = self.promises
        promises.ceiling = float("inf")  # It is one family's.
        batch = {"id": "batch", "budget": promises.budget and {"batch": "batch", "usd": promises.budget}}
        for number in range(SESSIONS):
            self.temporal.start(f"lead-{number}", given | {"batch": batch})

    async def _calm(self, *, must_be_stopped):
        """The faults are over, so every session has to end: by itself if it can, and otherwise on a stop."""
        await self._until_closed(600 if must_be_stopped else 12 * HOUR * (1 + 9 * self.plan.fleet))
        if must_be_stopped or self.promises.damaged:
            for _ in range(2):  # It may hand off.
                for workflow in self._open():
                    workflow.signal("stop", {})
                await self._until_closed(HOUR)
        if self._open():
            self._fail(Broken("every session ends", [(w.id.session, w.published.detail) for w in self._open()]))
        await asyncio.sleep(max(0, self.workers.none_until - self.loop.time()) + 900)
        self.promises.all_closed()
        await self.promises.check_usage()

    async def _until_closed(self, seconds):
        """A disturbance that was held back may still come, and starts the time again."""
        start = self.loop.time()
        while self._open():
            calm = self.loop.time() - max(start, self._disturbed_at, self.workers.none_until)
            if calm > MENDED_SECONDS:
                self.promises.in_calm()
            if calm > seconds:
                return
            await asyncio.sleep(60)

    def _open(self):
        return [workflow for workflow in self.temporal.workflows.values() if workflow.open]

    def _log(self, *words):
        if not self.failure:
            self.trace.append((self.loop.time(), *words))

    def _fail(self, error):
        self.failure = self.failure or error
        self.loop.stop()

    def _count(self, kind):
        """Only a fault that struck something counts."""
        self._log("!", kind)
        self.counts[kind] += 1

    def _point(self, worker):
        self._points, self._worker = self._points + 1, worker
        while self._due and self._due[-1].at <= self._points and (sessions := self._open()):
            _, kind, seed = self._due.pop()
            random = Random(seed)
            if kind in ("api_fault", "tool_fault", "hook_fault"):
                self.outside.arm(kind, random)
            elif random.random() < (0.5 if kind in OPERATIONS else 0.1):
                self._aimed[random.choice(TARGETS)].append((kind, random))
            else:
                self._disturb(kind, random, random.choice(sessions))
        if (running := RUNNING.get(None)) and (aimed := self._aimed[running[1].declared]):
            kind, random = aimed.pop()
            self._disturb(kind, random, self.temporal.workflows[running[1].task.slot.journal.session])

    def _disturb(self, kind, random, workflow):
        self._disturbed_at = self.loop.time()
        if workflow.open and getattr(self, f"_{kind}")(random, workflow) is not False and kind in FAULTS:
            self._count(kind)

    # Faults. One that finds nothing to strike returns False.

    def _kill(self, random, _, seconds=None):
        if self._worker.frozen or not self._worker.activities:
            return False
        return self._worker.freeze(seconds)

    def _freeze(self, random, workflow):
        return self._kill(random, workflow, random.choice([3, 7.001, 7.02, 8, 30, 500]))

    def _lose_result(self, random, _):
        worker = self._worker
        return bool(worker.activities) and random.choice(worker.activities).time_out(worker)

    def _deploy(self, random, _):
        self._version |= {"price": random.choice([1, 1, 15]), "new_schema": random.random() < 0.3}
        self._version |= {"people": random.choice([1, 2, 2, 3])} if self._counted else {}
        if self.plan.fleet and random.random() < 0.05:
            self.promises.usd *= 1.5
            self._version |= {"quota": (self.promises.usd, self.promises.places)}
        self.workers.deploy(app(**self._version))

    def _bad_deploy(self, random, _):
        if not all(workflow.state.session.profile for workflow in self._open()):
            return False  # A session that opens on the wrong store lives there.
        gone = random.choice(["lead", "aide", None])
        self.workers.deploy(app(**self._version, gone=gone), wrong_store=not gone)
        self.loop.call_later(random.choice([2, 20, 300]), lambda: self.workers.deploy(app(**self._version)))
        return True

    def _store_outage(self, random, _):
        self.workers.store_down_until = self.loop.time() + random.choice([0.1, 0.1, 2, 2, 5, 20, 200])

    def _worker_outage(self, random, workflow):
        seconds = random.choice([10, 10, 10, 100, 700, 30 * HOUR])
        self.workers.none_until = max(self.workers.none_until, self.loop.time() + seconds)
        self._kill(random, workflow)

    def _new_run(self, _, workflow):
        if workflow.length >= self.temporal.run_length:
            return False
        workflow.length = self.temporal.run_length
        return workflow.wake()

    def _bad_signal(self, random, workflow):
        workflow.signal(*random.choice([("approve", {}), ("message", None), ("rewind", {"checkpoint": 999})]))

    def _damage(self, random, workflow):
        if not (entries := workflow.state.journal.chain.settled):
            return False
        self.promises.damaged = True
        self.workers.data[Journal(None, workflow.id).key(random.randrange(entries))] = b"damaged"
        return self.workers.deploy(app(**self._version))

    def _terminate(self, _, workflow):
        self.promises.terminated = True
        workflow.terminate()

    # Operations.

    def _send(self, random, workflow, name, payload):
        if workflow.open and self.workers.up and random.random() < 0.5:
            try:
                workflow.update(name, payload)
            except Refused as problem:
                if str(problem).startswith(FULL):  # A raw signal gets through.
                    workflow.signal(name, payload)
        else:
            workflow.signal(name, payload)

    def _message(self, random, workflow):
        id = f"m{random.randrange(30)}."
        self._send(random, workflow, "message", {"text": id, "id": id})

    def _pause(self, random, workflow):
        def resume():
            for other in self._open():
                other.signal("resume", {})

        self._send(random, workflow, "pause", {})
        for seconds in (random.choice([0.01, 5, 100]), 200):  # The second, for a pause that was still being relayed.
            self.loop.call_later(seconds, self.workers.when_up, lambda: self.loop.call_later(1, resume))

    def _compact(self, random, workflow):
        self._send(random, workflow, "compact", {})

    def _rewind(self, random, workflow):
        self._send(random, workflow, "rewind", {"checkpoint": random.randrange(3)})

    def _set_limits(self, random, workflow, limits=None):
        limits = limits or random.choice(
            [{"usd": random.choice([0.01, 0.1, 5, None])}, {"time": random.choice([60, 9e4])}]
        )
        if "usd" in limits and not workflow.state.family.subagent:  # A successor's is on top of what came before.
            raised = float("inf") if limits["usd"] is None else limits["usd"]
            ceiling = self.promises.ceiling
            self.promises.ceiling = ceiling + raised if workflow.state.family.parent else max(ceiling, raised)
        self._send(random, workflow, "set_limits", {"limits": limits})

    def _authorize(self, random, workflow):
        grants = [{"tool": name} for name in ("look", "charge", "sync", "pay") if random.random() < 0.8]
        grants += [{"tool": name} for name in LATER if self._version["events"]]
        self._send(random, workflow, "authorize", {"grants": grants, "purpose": random.choice(["One.", "Two."])})

    def _decide_wrongly(self, random, workflow):
        for request in [request for request in workflow.state.people.requests if request.kind == "tool"]:
            self._send(random, workflow, "approve", {"id": request.id, "by": "intern"})

    def _stop(self, random, workflow):
        self._send(random, workflow, "stop", {})

    def _cancel(self, _, workflow):
        self.promises.cancelled = True
        workflow.cancel()

    # People.

    def _after_task(self, workflow):
        self._began_task(workflow)
        for request in workflow.state.people.requests:
            if (turn := request.id + "+" * len(request.approved_by or ())) not in self._seen:
                self._seen.add(turn)
                random = Random(f"{self.plan.seed} {turn}")
                self.loop.call_later(random.choice([0.001, 1, 30] * 5 + [700]), self._decide, random, workflow, request)

    def _decide(self, random, workflow, request):
        about, number = {"id": request.id, "by": "finance"}, (request.arguments or {}).get("number")
        if random.random() < 0.15:
            return self._send(random, workflow, "deny", about)
        if request.kind == "event":
            seconds_left = (request.expires_at - self.loop.now()).total_seconds()
            return random.random() < 0.7 and self.outside.senders.at_the_last_moment(number, seconds_left)
        if request.kind == "limit":
            more = {"usd": 2 * self.promises.ceiling, "tokens": None, "steps": None, "time": "30d"}
            name = request.arguments["limit"]
            return self._set_limits(random, workflow, {name: min(more[name], 1e6) if name == "usd" else more[name]})
        if request.count:
            return self._decide_together(random, workflow, request)
        name, more = {"question": ("answer", {"text": "That one."})}.get(request.kind, ("approve", {}))
        if request.kind == "unknown":
            name, more = "resolve", {"outcome": random.choice(["happened", "retry"])}
            if more["outcome"] == "retry":
                self.promises.asked_to_retry(number)
        elif request.tool == "pay" and self.loop.now() < request.expires_at:
            more = random.choice([{}, {}, {"arguments": {"number": number, "amount": 120}}])
            self.promises.approved(number, more.get("arguments", request.arguments)["amount"], "finance")
        return self._send(random, workflow, name, about | more)

    def _decide_together(self, random, workflow, request):
        """One who has no say may try first, under another spelling. Then one more person approves."""
        number, so_far = (request.arguments or {}).get("number"), request.approved_by
        barred = [person for person in (STARTER, *so_far) if random.random() < 0.4]
        newcomer = random.choice([person for person in APPROVERS if person not in so_far])
        for person, typed in [
            *((person, person.upper().replace(" ", "  ")) for person in barred),
            (newcomer, newcomer),
        ]:
            name, more = ("resolve", {"outcome": "retry"}) if request.kind == "unknown" else ("approve", {})
            if request.kind == "unknown" and person == newcomer and len(so_far) + 1 == request.count:
                self.promises.asked_to_retry(number)
            if request.kind == "tool":
                if person == newcomer and random.random() < 0.3:
                    more = {"arguments": {"number": number, "amount": random.choice([120, 130])}}
                self.promises.approved(number, more.get("arguments", request.arguments)["amount"], person)
            self._send(random, workflow, name, {"id": request.id, "by": typed, "groups": ["finance"]} | more)


def simulate(plan):
    """The simulation once it has run. Its `failure` is None if every promise held."""
    shared_random.seed(plan.seed)  # The activities' jitter.
    logging.disable(logging.ERROR)
    try:
        with virtual_time() as loop:
            simulation = Simulation(plan, loop)
            decode_once = cache(journal.decode)  # Each cold worker reads the whole window again.
            with (
                patch.object(model_request, "stream", simulation.outside.stream),
                patch.object(journal, "decode", decode_once),
            ):
                running = loop.create_task(simulation.run())
                running.add_done_callback(lambda _: loop.stop())
                loop.run_forever()
            if running.done():
                running.result()
            failure = simulation.failure
        simulation.failure = failure  # Not whatever came of dropping what was still running.
        return simulation
    finally:
        logging.disable(logging.NOTSET)


def kind_of(failure):
    return failure.promise if isinstance(failure, Broken) else failure and type(failure).__name__


def report(plan):
    """For a plan that fails: its seed, and the trace of the smallest plan that fails in the same way."""
    kind = kind_of(simulate(plan).failure)
    small = shrunk(plan, lambda plan: kind_of(simulate(plan).failure) == kind)
    simulation = simulate(small)
    lines = [f"{at:11.3f}  {' '.join(map(str, words)):.200}" for at, *words in simulation.trace]
    heading = f"Seed {plan.seed} fails, shrunk from {len(plan.disturbances)} disturbances to {len(small.disturbances)}:"
    return "\n".join(
        [heading, *lines, f"{type(simulation.failure).__name__}: {simulation.failure}"]
    ), simulation.failure


def first_failure(seeds, wanted=None, **options):
    """The first plan that fails, or that fails in the `wanted` way."""
    for plan in (Plan.of(seed, **options) for seed in seeds):
        if (kind := kind_of(simulate(plan).failure)) and wanted in (None, kind):
            return plan
    return None
