"""`run_agent` in a team's own sandboxed workflow."""

import uuid
from contextlib import asynccontextmanager

import pytest
from temporalio.client import Client, WorkflowFailureError
from temporalio.exceptions import CancelledError
from temporalio.worker import Replayer, Worker

from sojourn import Sessions, SojournPlugin
from sojourn.testing import Fault, call, say
from tests.production.team_workflow import Quote, Quoting


@pytest.fixture
def team(address, tmp_path):
    @asynccontextmanager
    async def serving(agent):
        client, queue = await Client.connect(address), uuid.uuid4().hex

        async def start(**options):
            return await client.start_workflow(Quoting.run, options, id=uuid.uuid4().hex, task_queue=queue)

        async with Worker(
            client, task_queue=queue, workflows=[Quoting], plugins=[SojournPlugin([agent], store=tmp_path)]
        ):
            yield start, Sessions(client, store=tmp_path, task_queue=queue)

    return serving


async def failure_of(parent):
    with pytest.raises(WorkflowFailureError) as raised:
        await parent.result()
    return raised.value.cause


async def test_the_output_comes_back_typed_and_the_parent_replays(team, desk):
    async with team(desk.agent(say(Quote(usd=21)), output=Quote)) as (start, _):
        parent = await start(typed=True)
        assert await parent.result() == 42
        assert await (await start()).result() == {"usd": 21}
    await Replayer(workflows=[Quoting]).replay_workflow(await parent.fetch_history())


async def test_a_parent_on_a_worker_without_the_plugin_gets_the_reply(team, desk):
    session, queue = uuid.uuid4().hex, uuid.uuid4().hex
    async with (
        team(desk.agent(say("Twelve."))) as (_, sessions),
        Worker(sessions.client, task_queue=queue, workflows=[Quoting]),
    ):
        options = {"id": session, "task_queue": sessions.task_queue, "owner": "acme", "facts": {"order": "A-17"}}
        assert await sessions.client.execute_workflow(Quoting.run, options, id=queue, task_queue=queue) == "Twelve."
        assert (await sessions.status(session)).owner == "acme"
    assert "A-17" in desk.prompt


async def test_stopping_short_raises_with_the_status(team, desk):
    async with team(desk.agent(call("page", number=1), say("Read.", faults=[Fault(400)]))) as (start, _):
        failure = await failure_of(await start(limits={"steps": 1}))
        assert (failure.type, failure.details[0]["stop_reason"]) == ("StoppedShort", "steps")
        assert await (await start(catch=True)).result() == "error"


async def test_a_mistake_fails_the_parent_instead_of_stalling_it(team, desk):
    async with team(desk.agent(say("Prose."))) as (start, _):
        assert "limits.usd" in (await failure_of(await start(limits={"usd": -1}))).message
        assert "takes no keep_open" in (await failure_of(await start(keep_open=True))).message
        assert "kept for users' chats" in (await failure_of(await start(id=f"chat-{'0' * 20}-1"))).message
        assert "is not a Quote" in (await failure_of(await start(typed=True))).message


async def test_cancelling_the_parent_closes_the_session_first(team, desk):
    async with team(desk.agent(call("refund", order_id="A", amount=500))) as (start, sessions):
        parent = await start(id=(session := uuid.uuid4().hex))
        events = parent.fetch_history_events(wait_new_event=True)
        await anext(e async for e in events if e.HasField("child_workflow_execution_started_event_attributes"))
        await anext(status async for status in sessions.changes(session) if status.pending)
        await parent.cancel()
        assert isinstance(await failure_of(parent), CancelledError)
        assert [entry.event async for entry in sessions.entries(session)][-1].stop_reason == "stopped"
    assert desk.ledger == []
