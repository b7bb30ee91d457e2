"""Today's workflow code takes up what earlier code began. If one of these fails, see docs/upgrades.md."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from temporalio import workflow
from temporalio.client import WorkflowContinuedAsNewError
from temporalio.worker import (
    Interceptor,
    Replayer,
    UnsandboxedWorkflowRunner,
    Worker,
    WorkflowInboundInterceptor,
    WorkflowOutboundInterceptor,
)

from sojourn import Agent, SojournPlugin, tool
from sojourn.agent.app import App
from sojourn.core.contracts import Attempt
from sojourn.core.inputs import WORKFLOW_TYPE
from sojourn.runtime.worker import working
from sojourn.testing import ScriptedModel, call, say, together
from tests.sessions.support import histories
from tests.upgrades import timed_waits
from tests.upgrades.payloads import ACTIVITIES, payloads, scheduled
from tests.upgrades.recording import HERE, SUFFIX, Recording
from tests.upgrades.scenarios.new_runs import release
from tests.upgrades.scenarios.props import at_rest


class Onlooker(Interceptor):
    """Notes the activities that a workflow starts. Temporal's own check does not look at their inputs."""

    def __init__(self):
        self.started = []

    def workflow_interceptor_class(self, input):
        started = self.started

        class Outbound(WorkflowOutboundInterceptor):
            def start_activity(self, input):
                started.append((ACTIVITIES[input.activity], input.args[0].payload))
                return super().start_activity(input)

        class Inbound(WorkflowInboundInterceptor):
            def init(self, outbound):
                super().init(Outbound(outbound))

        return Inbound


def binding(activities):
    """Every task has to keep its slot. An attempt has to keep all of its input, or sealing it looks like a reset."""
    tasks = [(activity, json.loads(payload.data)) for activity, payload in activities]
    return [
        (activity.name, task if issubclass(activity.takes, Attempt) else task.get("slot")) for activity, task in tasks
    ]


async def test_every_history_replays_to_the_same_tasks(recording, recording_path, tmp_path, monkeypatch):
    timed_waits.as_recorded(monkeypatch, format_1=recording_path.parent.name == "format-1")
    onlooker, plugin = Onlooker(), SojournPlugin([Agent("desk", ScriptedModel(say("Never.")), "")], store=tmp_path)
    replayer = Replayer(workflows=[], plugins=[plugin], interceptors=[onlooker])
    for history in recording.all_histories:
        onlooker.started.clear()
        await replayer.replay_workflow(history)
        recorded = binding(scheduled(history).values())
        # An open history may end with news that the workflow had yet to act on.
        assert binding(onlooker.started)[: len(recorded)] == recorded


def lost(old, new, path=""):
    """The paths of the values in `old` that `new` lacks or has changed."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [found for name in old for found in lost(old[name], new.get(name), f"{path}.{name}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [found for pair in zip(old, new, strict=True) for found in lost(*pair, f"{path}[]")]
    return [] if old == new else [path]


def test_every_payload_parses_with_nothing_dropped(recording):
    for model, written in payloads(recording):
        read = model.model_validate_json(json.dumps(written))
        assert lost(written, json.loads(read.encode()), model.__name__) == []


@workflow.defn
class EarlierRun:
    """Stands in for the run of an earlier release that handed on its state."""

    @workflow.run
    async def run(self, carried: dict, task_queue: str) -> None:
        workflow.continue_as_new(carried, workflow=WORKFLOW_TYPE, task_queue=task_queue)


def test_a_session_carries_on_from_a_recorded_state(stage, desk, tmp_path):
    recording = Recording.read(HERE / "format-1" / f"new_run_on_an_approval{SUFFIX}")
    [status], sessions = recording.journalled, stage.sessions
    [carried] = recording.histories[-1].events[0].workflow_execution_started_event_attributes.input.payloads
    state = json.loads(carried.data)["continues"]
    state["requests"][0]["expires_at"] = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    recording.unpack(tmp_path / "store")
    for position in range(state["chain"]["taken"], status.entries + 1):
        stage.run(sessions.store.delete(sessions.journal(status.journal).key(position)))  # The next run wrote these.
    stage.serve(desk.agent(say("It is out."), tools=[release]))

    async def hand_on():
        client, queue = sessions.client, f"earlier-{sessions.task_queue}"
        async with Worker(
            client, task_queue=queue, workflows=[EarlierRun], workflow_runner=UnsandboxedWorkflowRunner()
        ):
            arguments = [{"continues": state}, sessions.task_queue]
            earlier = await client.start_workflow(EarlierRun.run, args=arguments, id=status.id, task_queue=queue)
            with pytest.raises(WorkflowContinuedAsNewError):
                await earlier.result(follow_runs=False)

    stage.run(hand_on())
    session = stage.session(status.id)
    session.approve(status.pending[0])
    result = session.result()
    assert (result.reply, result.steps, desk.model.result(1).text) == ("It is out.", 3, "Released 1.0.")
    assert "Tell me when it is out." in desk.prompt


def test_a_run_that_format_1_began_takes_todays_rules_when_it_next_wakes(stage, desk, sojourn_portal):
    @tool(effect="read")
    def count() -> int:
        return len(desk.ledger)

    reply = together(call("charge", amount=1), call(count))
    agent, sessions = (
        desk.agent(call("ask_person", question="Now?"), reply, say("Done."), tools=[count]),
        stage.sessions,
    )
    options = {"store": sessions.store, "task_queue": sessions.task_queue, "patch_activation_callback": lambda _: False}
    with sojourn_portal.wrap_async_context_manager(working(App([agent]), sessions.client, **options)):
        session = stage.session(stage.run(sessions.start("desk", "Go.")))
        at_rest(stage, stage.session(session.pending()[0].session))
    stage.serve(agent)
    session.answer("Yes.")
    assert session.result().stop_reason == "done" and desk.model.result(1, 1).text == "1"
    [history] = histories(stage, session)
    [marker] = [event.event_id for event in history.events if event.HasField("marker_recorded_event_attributes")]
    assert marker > 20
    stage.run(Replayer(workflows=[], plugins=[SojournPlugin([agent], store=sessions.store)]).replay_workflow(history))
