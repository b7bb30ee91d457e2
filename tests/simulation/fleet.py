"""Several families under one owner's quotas and one batch's budget, and the promises that those make."""

from collections import Counter

from sojourn.core.pools import Pool
from sojourn.core.session.actions import RunActivity
from sojourn.journal.journal import Journal
from tests.simulation.promises import CENT_OF_A_CENT, Promises

SESSIONS = 3


class FleetPromises(Promises):
    def __init__(self, workers, fail, log, random):
        super().__init__(workers.data, fail, log)
        self._workers, self._hourly, self._stuck = workers, Counter(), Counter()
        self.usd, self.places = random.choice([0.05, 0.2, 0.5, 50]), random.choice([1, 1, 2, 9])
        self.budget = random.choice([None, None, 0.1, 0.5, 2])

    def _pools(self):
        return [Pool.model_validate_json(data) for key, data in self._data.items() if key.startswith("pools/")]

    def _head_of(self, workflow):
        parent = workflow.state.family.parent
        return self._head_of(self.workflows[parent]) if parent else workflow.id.session

    def _at_work(self):
        """The families that have a call to the model or a tool under way. One that has failed is only sealed."""
        return {
            self._head_of(workflow)
            for workflow in self.workflows.values()
            if workflow.open
            and any(job.action.is_attempt and not job.failures for job in workflow.state.run.jobs.values())
        }

    def model_called(self, task, request, usage, price):
        """A request counts in the hour of its claim: a frozen worker may send it much later."""
        before, claim = self._bill, f"{Journal(None, task.slot.journal).prefix}/claims/{task.slot.position:09d}"
        super().model_called(task, request, usage, price)
        hour = self._workers.created_at[claim].replace(minute=0, second=0, microsecond=0)
        self._hourly[hour] += self._bill - before
        self._require(self._hourly[hour] <= self.usd + CENT_OF_A_CENT, "no quota passed", self._hourly)
        self._require(not self.budget or self._bill <= self.budget + CENT_OF_A_CENT, "no quota passed", self._bill)

    def began(self, workflow, action):
        super().began(workflow, action)
        if isinstance(action, RunActivity) and action.is_attempt:
            self._require(len(self._at_work()) <= self.places, "no more at work than places", self._at_work())

    def closed(self, workflow):
        super().closed(workflow)
        if workflow.result and "left of the batch's budget" in (workflow.result.detail or ""):
            [pool] = [pool for pool in self._pools() if pool.id.scope == "batch"]
            gone = pool.used("ever") + workflow.state.budget.standing.usd > self.budget
            self._require(gone, "held money closes nobody", workflow.result.detail)

    def in_calm(self):
        super().in_calm()
        [spent] = [self._spent_this_hour(pool) for pool in self._pools() if pool.id.rank[:2] == (False, 1)] or [0]
        busy = any(workflow.open and workflow.state.run.jobs for workflow in self.workflows.values())
        for session, workflow in self.workflows.items():
            state = workflow.state
            has_room = workflow.open and state.queued and spent + (state.budget.standing.usd or 0) < self.usd
            self._stuck[session] = self._stuck[session] + 1 if has_room and not busy else 0
            self._require(self._stuck[session] < 3, "goes on by itself", f"{session}: {state.queued}")

    def _spent_this_hour(self, pool):
        pool.roll(self._workers.loop.now())
        return pool.used("hour")

    def all_closed(self):
        """What a dead worker or a terminated session leaves is swept only when someone waits, so it may be held."""
        super().all_closed()
        for pool in (pool for pool in self._pools() if pool.id.unit == "usd" and pool.id.scope != "agent"):
            counted = pool.used("ever") + sum(stake.amount for stake in pool.holds.values())
            self._require(self._bill <= counted + CENT_OF_A_CENT, "no quota passed", f"${counted} of ${self._bill}")
            if not (self.terminated or self.damaged or any(w.state.run.broken for w in self.workflows.values())):
                roots = [w.result.spent for w in self.workflows.values() if not w.state.family.subagent]
                most = sum(spent.usd + spent.unconfirmed_usd for spent in roots)
                self._require(pool.used("ever") <= most + CENT_OF_A_CENT, "charged once", f"{pool.spent} of ${most}")
