"""What pools need of Temporal, and a stand-in for the keeper's workflow."""

from sojourn.core.contracts import SWEEP, SWEEP_SECONDS, SweepTask
from sojourn.core.pools import TURN
from tests.simulation.workers import RUNNING


class Keeper:
    def __init__(self, temporal):
        self._temporal, self._pools, self._named = temporal, [], {}
        self.running = False

    async def is_open(self, session):
        await RUNNING.get()[0].point()
        return self._temporal.workflows[session.session].open

    async def wake(self, session):
        is_open = await self.is_open(session)
        self._temporal.workflows[session.session].signal(TURN, session.model_dump())
        return is_open

    async def keep(self, pool):
        await RUNNING.get()[0].point()
        self._named[pool] = None
        if not self.running:
            self._sleep()

    def _sleep(self):
        self._pools, self._named = [*(dict.fromkeys(self._pools) | self._named)], {}
        self.running = bool(self._pools)
        if self.running:
            self._temporal.loop.call_later(SWEEP_SECONDS, self._sweep)

    def _sweep(self):
        def swept():
            self._pools = getattr(activity.outcome, "pools", self._pools)
            self._sleep()

        task = SweepTask(pools=[*(dict.fromkeys(self._pools) | self._named)])
        activity = self._temporal.workers.dispatch(SWEEP, task, 2, swept)
