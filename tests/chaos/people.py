"""Plays the people who attend to all the sessions: they decide requests, and resume what an outage paused."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from sojourn import Refused
from tests.chaos.callers import RETRY_SECONDS

BY = "finance"


class People:
    def __init__(self, sessions, caller, plans, runs):
        self._sessions, self._insist, self._runs = sessions, caller.insist, runs
        self._rulings = {call.ref: call.fate for plan in plans for call in plan.calls if call.tool == "refund"}
        self._in_hand = set()
        self.decisions = {}
        """By session and request. Each is noted before it is sent, since it may count though no answer comes."""

    async def attend(self):
        async def inbox():
            return [request async for request in self._sessions.inbox()]

        async def resume_those_without_tools():
            """Left alone, they would ask their MCP server again only after some minutes."""
            async for status in self._sessions.list(agent="remote", state="paused"):
                with suppress(Refused):
                    await self._sessions.resume(status.id, by=BY)

        async with asyncio.TaskGroup() as tasks:
            while True:
                for request in await self._insist(inbox):
                    if (key := (request.session, request.id)) not in self._in_hand:
                        self._in_hand.add(key)
                        tasks.create_task(self._decide(key, request))
                await self._insist(resume_those_without_tools)
                await asyncio.sleep(RETRY_SECONDS)

    async def _decide(self, key, request):
        if key not in self.decisions:
            self.decisions[key] = self._decision(request)
        decision, sessions = self.decisions[key], self._sessions
        edited = {"ref": decision["ref"], "amount": decision["amount"]}
        operation = {
            "approve": sessions.approve,
            "edit": partial(sessions.approve, arguments=edited),
            "deny": sessions.deny,
            "happened": partial(sessions.resolve, outcome="happened"),
            "retry": partial(sessions.resolve, outcome="retry"),
        }[decision["ruling"]]
        try:
            await self._insist(operation, *key, by=BY)
        except Refused:  # An earlier try got through, or else the inbox will show the request again.
            self._in_hand.remove(key)

    def _decision(self, request):
        ref, amount = request.arguments["ref"], request.arguments["amount"]
        if request.kind == "unknown":
            ruling = "happened" if any(run["ref"] == ref for run in self._runs.lines()) else "retry"
        else:
            ruling = self._rulings.get(ref, "approve")
        return {"ref": ref, "ruling": ruling, "amount": amount // 2 if ruling == "edit" else amount, "at": time.time()}
