"""The simulated team's app and model. Both report what they really do, which is what the promises are held to."""

import asyncio
from contextvars import ContextVar
from functools import cache
from random import Random
from typing import Annotated

import anthropic
import httpx2
from pydantic import Field

from sojourn import (
    Agent,
    Approval,
    Goal,
    Later,
    Limits,
    OutcomeUnknown,
    Price,
    Quota,
    ToolContext,
    ToolError,
    Window,
    tool,
)
from sojourn.agent.app import App
from sojourn.core.pricing import total
from tests.simulation.senders import EXPIRES_SECONDS
from tests.simulation.workers import RUNNING

OUTSIDE = ContextVar("outside")
"""The `Outside` of the simulation that is running."""

MAX_TOKENS = 2_000
LATER = {"order": 5, "build": 5}
OVERLAPPING = ("look", "delegate")
_CALLS = {"look": 5, "charge": 3, "pay": 4, "sync": 2, "pin_fact": 1, "wait": 1, "ask_person": 0.5, "no_such_tool": 0.3}


async def look(context: ToolContext, number: int) -> str:
    return await OUTSIDE.get().run_tool("look", number, context)


@tool(timeout="1m")
async def charge(context: ToolContext, number: int) -> str:
    return await OUTSIDE.get().run_tool("charge", number, context)


@tool(effect="idempotent", timeout="1m")
async def sync(context: ToolContext, number: int) -> str:
    return await OUTSIDE.get().run_tool("sync", number, context)


@tool(timeout="1m")
async def order(context: ToolContext, number: int) -> Later:
    await OUTSIDE.get().run_tool("order", number, context)
    return Later(f"job-{number}", expires=EXPIRES_SECONDS)


@tool(effect="idempotent", timeout="1m")
async def build(context: ToolContext, number: int) -> Later:
    await OUTSIDE.get().run_tool("build", number, context)
    return Later(f"job-{number}", expires=EXPIRES_SECONDS)


@cache
def _look(scratch):
    return tool(effect="read", classification="scratch" if scratch else "evidence", timeout="1m")(look)


@cache
def _pay(new_schema, people):
    gated = tool(
        approval=Approval(approvers=["finance"], expires="10m", count=people, exclude_starter=people > 1), timeout="1m"
    )

    async def pay(context: ToolContext, number: int, amount: Annotated[int, Field(ge=new_schema)]) -> str:
        return await OUTSIDE.get().run_tool("pay", number, context, amount, people)

    return gated(pay)


async def hook(event):
    if event.status and OUTSIDE.get().take_fault("hook_fault"):
        raise ConnectionError


class NoClient:
    """`Outside.stream` takes the place of all that would use it."""

    async def close(self): ...
    def with_options(self, **_):
        return self


@cache
def app(hooks, goal, review, price=1, new_schema=False, gone=None, people=1, events=False, quota=None, scratch=True):
    common = {
        "tools": [_look(scratch), charge, sync, _pay(int(new_schema), people), *[order, build] * events],
        "price": Price(input=price, output=10 * price),
        "client": NoClient(),
        "max_tokens": MAX_TOKENS,
        "window": Window(compact_at=3_000),
        "limits": Limits(usd=1_000, time="30d"),
    }
    agents = [
        Agent(
            "lead",
            "simulated",
            "Lead.",
            subagents=["aide"],
            handoffs=["aide"],
            hooks=[hook] * hooks,
            quotas=[Quota(usd=quota[0], per="hour", sessions=quota[1]), Quota(usd=99, per="day", scope="agent")]
            if quota
            else (),
            goal=Goal("Finish.", rounds=2, drift_every=4) if goal else None,
            review=Approval(expires="10m", count=people) if review else None,
            **common,
        ),
        Agent("aide", "simulated", "Help.", subagents=["aide"], **common),
    ]
    served = App(agents)
    served.agents.pop(gone, None)
    return served


def _api_error(status, message):
    response = httpx2.Response(status, request=httpx2.Request("POST", "http://127.0.0.1"))
    return anthropic.APIStatusError(message, response=response, body={"error": {"message": message}})


_API_ERRORS = [_api_error(529, "Overloaded")] * 4 + [_api_error(401, "No key"), _api_error(400, "prompt is too long")]


class Outside:
    """The model and the systems behind the tools."""

    def __init__(self, plan, promises, on_fault):
        self.senders = None
        """Set if the agent has tools that return `Later`."""
        self._plan, self._promises, self._on_fault = plan, promises, on_fault
        self._faults, self._replies, self._numbers = {}, {}, 0

    def arm(self, kind, random):
        """The next request, tool or hook meets the fault."""
        self._faults[kind] = random

    def take_fault(self, kind):
        if random := self._faults.pop(kind, None):
            self._on_fault(kind)
        return random

    async def run_tool(self, name, number, context, amount=None, people=1):
        worker, activity = RUNNING.get()
        await worker.point()
        fault = self.take_fault("tool_fault")
        way = fault and fault.choice(["retry", "fail", "unknown", "raise", "hang"])
        if way in ("retry", "fail"):
            raise ToolError("Not now.", retry=way == "retry")
        self._promises.tool_ran(activity.task, name, number, context.idempotency_key, amount, people)
        if name in LATER:
            self.senders.start_job(number, context.callback_url)
        await asyncio.sleep(100 if way == "hang" else (0.01, 0.01, 2, 20)[number % 4])
        await worker.point()
        if way:
            raise OutcomeUnknown("No answer.") if way == "unknown" else ValueError("Odd.")
        return f"Result {number}."

    async def stream(self, client, request, reply, **_):
        worker, activity = RUNNING.get()
        await worker.point()
        task, fault = activity.task, self.take_fault("api_fault")
        way = fault and fault.choice(["error"] * 8 + ["broken"] * 8 + ["garbled"] * 3 + ["refusal"])
        if way == "error":
            return None, fault.choice(_API_ERRORS)
        random = Random(f"{self._plan.seed} {task.slot.journal.run} {task.purpose} {task.slot.step} {task.tries}")
        wanted = random.choice([20, 20, 20, 600, 1_900, 2_500])
        usage = {
            "input_tokens": 300 + 20 * len(request["messages"]),
            "inference_geo": "us",
            "output_tokens": min(wanted, request["max_tokens"]),
        }
        price = total(next(iter(worker.app.agents.values())).known_price, times=1.1)
        self._promises.model_called(task, request, usage, price)
        await asyncio.sleep(random.choice([0.1, 3, 20]))
        await worker.point()
        message = {"model": "simulated", "usage": usage, "content": [], "stop_reason": None}
        if way == "broken":
            return fault.choice([None, message | {"usage": usage | {"output_tokens": 1}}]), httpx2.ReadError("Cut.")
        if way or wanted > request["max_tokens"]:
            stop_reason = {"garbled": "schema_enforcement_failed", "refusal": "refusal"}.get(way, "max_tokens")
            return message | {"stop_reason": stop_reason}, None
        content = self._content(task, random)
        return message | {"content": content, "stop_reason": "tool_use" if "id" in content[0] else "end_turn"}, None

    def _content(self, task, random):
        if task.purpose != "step":
            verdict = f'{{"met": {random.choice(["true", "true", "false"])}, "feedback": "More."}}'
            return [{"type": "text", "text": verdict}]
        depth = self._promises.depth_of(task.slot.journal.session)
        if task.slot.step >= self._plan.steps // (1 + 2 * depth) or random.random() < 0.05:
            report = '{"findings": "All.", "sources": [], "obstacles_encountered": []}'
            return [{"type": "text", "text": random.choice([report] * 9 + ["No JSON."])}]
        weights = _CALLS | {"delegate": (2, 0.7, 0)[min(depth, 2)], "handoff": 0.3 * (not depth)}
        weights |= LATER if self.senders else {}
        names = random.choices(list(weights), list(weights.values()), k=random.choice([1, 1, 2, 3, 5]))
        return [self._call(name, random) for name in names]

    def _call(self, name, random):
        self._numbers += 1
        arguments = {
            "pay": {"number": self._numbers, "amount": 500},
            "pin_fact": {"name": "latest", "value": self._numbers},
            "wait": {"seconds": random.choice([1, 90])},
            "ask_person": {"question": "Which?"},
            "delegate": {"agent": "aide", "task": "Part."},
            "handoff": {"agent": "aide", "task": "The rest."},
        }.get(name, {"number": self._numbers})
        return {"type": "tool_use", "id": f"{name}-{self._numbers}", "name": name, "input": arguments}
