"""Plays the owner of each job: starts it in its own way, steers it and waits for its end, noting all that it says."""

import asyncio
from contextlib import suppress

from sojourn import Batch, Refused, Start
from sojourn.core.operations import Rewind
from sojourn.sessions.operations import Closed
from sojourn.sessions.starts import AlreadyStarted
from tests.chaos.cluster import PUBLIC_URL
from tests.chaos.plans import AT_ONCE, LARGEST_RESERVATION_USD, POOL_USD

TWICE = range(2)
"""As a sender does that delivers at least once."""


class Owners:
    def __init__(self, sessions, caller, provider, runs):
        self._sessions, self._caller, self._provider, self._runs = sessions, caller, provider, runs
        self._insist, self._until = caller.insist, caller.until
        self.acknowledged = set()
        """The messages."""
        self.results = []
        """Those sent from outside, in order, each with its outcome."""

    async def see_through(self, plan):
        ways = {
            "events": self._send_results,
            "webhooks": self._send_events,
            "queues": self._send_events,
            "forks": self._fork,
            "rewinds": self._rewind,
            "quotas": self._use_up_quota,
            "batches": self._run_batch,
        }
        try:
            await ways.get(plan.kind, self._converse)(plan)
        except Refused as refusal:
            self._caller.surprises.append(f"{plan.id} was refused: {refusal}")

    async def _start(self, plan, **options):
        for id, script in plan.starts.items():
            with suppress(AlreadyStarted):
                await self._insist(self._sessions.start, script.agent, _start_of(plan, id, **options))

    async def _converse(self, plan):
        await self._start(plan)
        with suppress(Closed):
            for text, seconds in plan.messages.items():
                await asyncio.sleep(seconds)
                for _ in TWICE:
                    await self._insist(self._sessions.send, plan.id, text, id=text)
                    self.acknowledged.add(text)
        if successor := (await self._insist(self._sessions.result, plan.id)).successor:
            await self._insist(self._sessions.result, successor)

    async def _send_events(self, plan):
        """They make one thread, whichever comes first."""

        async def all_shown():
            return all(self._provider.shown[text] for text in plan.messages)

        send = self._caller.webhook if plan.kind == "webhooks" else self._caller.enqueue
        for text, seconds in plan.messages.items():
            event = {"message": f"{plan.scripts[0].task} {text}", "id": plan.id, "owner": plan.id}
            await asyncio.gather(*(send(text, event) for _ in TWICE))
            self.acknowledged.add(text)
            await asyncio.sleep(seconds)
        await self._until(all_shown)
        await self._insist(self._sessions.result, plan.id)

    async def _send_results(self, plan):
        async with asyncio.TaskGroup() as tasks:
            senders = [tasks.create_task(self._report(plan, call)) for call in plan.calls if call.tool == "launch"]
            await self._converse(plan)
            for sender in senders:
                sender.cancel()

    async def _report(self, plan, call):
        """Two different results. One by key may come before its call is made."""

        async def urls():
            return [run["url"] for run in self._runs.lines() if run["ref"] == call.ref]

        async def send(text):
            if call.fate == "callback":
                return await self._caller.post((await self._until(urls))[0].removeprefix(PUBLIC_URL), text, text)
            if call.fate == "webhook":
                return await self._caller.webhook(text, {"key": call.ref, "result": text, "owner": plan.id})
            with suppress(Refused):
                return (await self._insist(self._sessions.complete, call.ref, text, owner=plan.id)).outcome
            return "late"

        await asyncio.sleep(call.amount / 10)
        for text in (f"(first result for {call.ref})", f"(second result for {call.ref})"):
            self.results.append(result := {"ref": call.ref, "route": call.fate, "text": text, "outcome": None})
            result["outcome"] = await send(text)

    async def _fork(self, plan):
        await self._converse(plan)
        options = {"id": f"{plan.id}.fork", "at": plan.branch.first, "message": plan.branch.task, "token": plan.id}
        for _ in TWICE:
            fork = await self._insist(self._sessions.fork, plan.id, **options)
        await self._insist(self._sessions.result, fork)

    async def _rewind(self, plan):
        """As soon as there is a step to undo, so most often in the middle of the next."""
        sessions, id = self._sessions, plan.id

        async def has_gone_further():
            return len(await sessions.checkpoints(id)) > plan.branch.first + 1

        async def has_finished():
            return (await sessions.published(id)).reply == plan.branch.reply

        await self._start(plan, keep_open=True)
        await self._until(has_gone_further)
        await self._insist(sessions.pause, id)
        for _ in TWICE:
            await self._insist(sessions.operate, id, Rewind, checkpoint=plan.branch.first, token=id)
        await self._insist(sessions.send, id, plan.branch.task, id=id)
        await self._insist(sessions.resume, id)
        await self._until(has_finished)
        await self._stop(id)

    async def _use_up_quota(self, plan):
        """Sessions that would wait for next month are stopped. One that waits though there is room stays open."""

        async def is_over():
            states = [(await self._sessions.published(id)).state for id in plan.starts]
            if set(states) - {"closed", "queued"}:
                return False
            balances = [each for each in await self._sessions.quotas(owner=plan.id) if each.unit == "usd"]
            return "queued" not in states or any(b.left < LARGEST_RESERVATION_USD and not b.held for b in balances)

        await self._start(plan)
        await self._until(is_over)
        for id in plan.starts:
            await self._stop(id)

    async def _run_batch(self, plan):
        *starts, then = (_start_of(plan, id) for id in plan.starts)
        batch = Batch(starts, id=plan.id, usd=POOL_USD, running=AT_ONCE, then=then)
        for _ in TWICE:
            await self._insist(self._sessions.batch, plan.scripts[0].agent, batch)
        await self._insist(self._sessions.batch_results, plan.id)

    async def _stop(self, id):
        with suppress(Refused):  # It has closed, or is closing.
            await self._insist(self._sessions.stop, id)
        await self._insist(self._sessions.result, id)


def _start_of(plan, id, **options):
    return Start(plan.starts[id].task, id=id, owner=plan.id, limits=plan.limits, **options)
