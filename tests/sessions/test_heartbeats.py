"""Heartbeats: they outlast async code that blocks the worker's event loop, and their pace is a setting."""

import asyncio
import sys
import threading
import time
import uuid

from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, Interceptor, Worker

from sojourn import Agent, Sessions, SojournPlugin, tool
from sojourn.activities.heartbeats import HEARTBEAT_SHARE, blaming, culprit
from sojourn.core.contracts import CALL_MODEL, CALL_TOOL, FAILOVER
from sojourn.testing import ScriptedModel, call, say


def test_a_blocking_tool_loses_no_payment_and_is_named_wherever_it_does_harm(stage, caplog):
    under_way, release = threading.Semaphore(0), threading.Event()

    def pay() -> str:
        under_way.release()
        release.wait(60)
        return "Paid."

    async def hurry() -> None:
        under_way.release()
        await asyncio.sleep(60)

    async def helper():
        time.sleep(FAILOVER.total_seconds() + 1)  # noqa: ASYNC251
        release.set()

    async def crunch() -> None:
        await asyncio.gather(helper())

    tools = tool(pay), tool(hurry, timeout="7s"), tool(crunch)
    payer, hurrier, cruncher = (Agent(t.name, ScriptedModel(call(t), say("Done.")), "Work.", tools=[t]) for t in tools)
    stage.serve(payer, hurrier, cruncher)
    payment, hurried = stage.start(payer), stage.start(hurrier)
    assert under_way.acquire(timeout=30) and under_way.acquire(timeout=30)
    assert stage.start(cruncher).result().reply == payment.result().reply == "Done."
    assert payer.model.result(0).text == "Paid."
    assert "timed out after 7s. Its worker's event loop was blocked by the tool crunch." in hurried.pending()[0].reason
    assert "blocked by the tool crunch" in caplog.text and "in helper" in caplog.text


class Backlog(Interceptor):
    """Holds each tool call back for longer than the time between heartbeats, as a burst of other activities does."""

    def intercept_activity(self, next):
        class Late(ActivityInboundInterceptor):
            async def execute_activity(self, input):
                if activity.info().activity_type == CALL_TOOL.name:
                    await asyncio.sleep(FAILOVER.total_seconds() * HEARTBEAT_SHARE + 0.1)
                return await self.next.execute_activity(input)

        return Late(next)


async def test_a_call_that_reaches_its_worker_late_renews_its_time_before_it_begins(sojourn_client, tmp_path):
    queue = uuid.uuid4().hex
    sessions = Sessions(sojourn_client, store=tmp_path, task_queue=queue)

    @tool
    async def pay() -> bool:
        [running] = (await sessions.handle(queue).describe()).raw_description.pending_activities
        return running.HasField("last_heartbeat_time")

    payer = Agent("payer", ScriptedModel(call(pay), say("Paid.")), "Pay.", tools=[pay])
    plugin = SojournPlugin([payer], store=tmp_path)
    async with Worker(sojourn_client, task_queue=queue, plugins=[plugin], interceptors=[Backlog()]):
        assert (await sessions.result(await sessions.start("payer", "Go.", id=queue))).finished
    assert payer.model.result(0).text == "true"


class Overload(Interceptor):
    """Holds the first model call back until Temporal has sent its sealing, which then waits its turn."""

    def __init__(self):
        self.count, self.given_up, self.first_over = 0, asyncio.Event(), asyncio.Event()

    def intercept_activity(self, next):
        queue = self

        class InTurn(ActivityInboundInterceptor):
            async def execute_activity(self, input):
                if activity.info().activity_type != CALL_MODEL.name:
                    return await self.next.execute_activity(input)
                queue.count += 1
                if queue.count > 1:
                    queue.given_up.set()
                await (queue.first_over if queue.count > 1 else queue.given_up).wait()
                try:
                    return await self.next.execute_activity(input)
                finally:
                    queue.first_over.set()

        return InTurn(next)


async def test_a_model_call_that_reaches_its_worker_too_late_costs_nothing(sojourn_client, tmp_path):
    queue, overload = uuid.uuid4().hex, Overload()
    sessions = Sessions(sojourn_client, store=tmp_path, task_queue=queue)
    plugin = SojournPlugin([Agent("greeter", ScriptedModel(say("Hello.")), "Greet.")], store=tmp_path)
    async with Worker(sojourn_client, task_queue=queue, plugins=[plugin], interceptors=[overload]):
        result = await sessions.result(await sessions.start("greeter", "Go.", id=queue))
    assert (overload.count, result.reply, result.spent.unconfirmed_usd) == (3, "Hello.", 0)


async def test_the_loop_can_be_looked_at_wherever_it_has_got_to():
    seen = []

    def look(*_):
        seen.append(culprit(threading.get_ident())[0])
        return look

    with blaming("the tool crunch"):
        handle = asyncio.Handle(lambda: None, (), asyncio.get_running_loop())
    tracer = sys.gettrace()
    sys.settrace(look)
    try:
        handle._run()
    finally:
        sys.settrace(tracer)
    assert set(seen[:-1]) == {"the tool crunch"} and seen[-1] is None


def test_a_long_failover_reaches_temporal_and_does_not_delay_a_stop(stage, monkeypatch):
    monkeypatch.setenv("SOJOURN_FAILOVER", "10m")
    begun, ended = threading.Event(), threading.Event()

    @tool(effect="read")
    async def watch() -> None:
        begun.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    session = stage.start(Agent("watcher", ScriptedModel(call(watch)), "Watch.", tools=[watch]))
    assert begun.wait(60)
    [running] = stage.run(stage.sessions.handle(session.id).describe()).raw_description.pending_activities
    assert running.activity_options.heartbeat_timeout.seconds == 600
    stage.run(stage.sessions.stop(session.id))
    assert ended.wait(60)  # Its own first heartbeat is four minutes away.
