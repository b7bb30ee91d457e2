"""A desk of tools that keep a ledger, and ways to look at a session from outside."""

import asyncio
import json
import threading
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from temporalio.api.common.v1 import Payload
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import PollWorkflowTaskQueueRequest
from temporalio.common import RawValue

from sojourn import Agent, Approval, ToolContext, tool
from sojourn.testing import ScriptedModel


def over_100(context, arguments):
    if arguments["amount"] > 10_000:
        return Approval(approvers=["director"], reason="Over 10,000.")
    return Approval(approvers=["finance"], reason="Over 100.") if arguments["amount"] > 100 else None


class Desk:
    def __init__(self):
        self.ledger, self.models = [], []
        self.begun, self.release = threading.Event(), threading.Event()

        @tool(effect="read")
        def page(number: int, size: int = 100) -> str:
            """Read a page."""
            return f"<p{number}>" + "lorem ipsum " * (size // 12) + f"</p{number}>"

        @tool
        def charge(context: ToolContext, amount: int) -> str:
            """Charge a card."""
            self.ledger.append(("charge", amount))
            return f"charged {amount}"

        @tool(approval=over_100)
        def refund(order_id: str, amount: Decimal) -> str:
            """Pay money back."""
            self.ledger.append((order_id, amount))
            return f"refunded {amount}"

        @tool
        def ship() -> str:
            """Take until the test lets go."""
            self.ledger.append("ship")
            self.begun.set()
            self.release.wait(60)
            return "shipped"

        self.tools = [page, charge, refund, ship]

    def agent(self, *script, name="desk", tools=(), model=None, **options):
        self.models.append(ScriptedModel(*script, **model or {}))
        return Agent(name, self.model, f"You are {name}.", tools=[*self.tools, *tools], **options)

    @property
    def model(self):
        return self.models[-1]

    @property
    def prompt(self):
        """All the text of the latest request."""
        return self.model.prompts[-1].text


def handle(stage, session):
    return stage.sessions.client.get_workflow_handle(session.id)


def signal(stage, session, name, *payloads):
    stage.run(handle(stage, session).signal(name, args=payloads))


def lose_worker_in_a_task(stage, session):
    """Until that workflow task times out, Temporal keeps new signals out of the history."""
    stage.stop_worker()
    signal(stage, session, "unknown")
    client, queue = stage.sessions.client, TaskQueue(name=stage.sessions.task_queue)
    poll = PollWorkflowTaskQueueRequest(namespace=client.namespace, task_queue=queue, identity="lost")
    while (
        stage.run(client.workflow_service.poll_workflow_task_queue(poll)).workflow_execution.workflow_id != session.id
    ):
        pass


def start_raw(stage, *payloads, id="raw"):
    """As any Temporal client would, with nothing checked first."""
    sessions, id = stage.sessions, f"{id}-{stage.sessions.task_queue}"
    stage.run(sessions.client.start_workflow("AgentSession", args=payloads, id=id, task_queue=sessions.task_queue))
    return stage.session(id)


def raw(data, encoding=b"json/plain"):
    return RawValue(Payload(metadata={"encoding": encoding}, data=data))


def histories(stage, session):
    """Every run's, oldest first."""
    found, run_id = [], stage.run(handle(stage, session).describe()).run_id
    while run_id:
        found.insert(0, stage.run(stage.sessions.client.get_workflow_handle(session.id, run_id=run_id).fetch_history()))
        run_id = found[0].events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return found


def history_bytes(stage, session):
    return b"".join(event.SerializeToString() for history in histories(stage, session) for event in history.events)


def stored_bytes(stage, *, but=None):
    """`but` is a top folder of the store to leave out."""
    root, found = Path(stage.sessions.store.location), []
    for path in root.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):  # A worker's upkeep may be writing beside this.
            found += [] if path.relative_to(root).parts[0] == but else [path.read_bytes()]
    return b"".join(found)


def events(session, kind):
    return [entry.event for entry in session.entries() if entry.event.kind == kind]


def _label(event):
    return json.loads(event.user_metadata.summary.data)


def timers(stage, session):
    """Each durable timer's label and length in seconds."""
    return [
        (_label(event), started.start_to_fire_timeout.ToTimedelta().total_seconds())
        for history in histories(stage, session)
        for event in history.events
        if (started := event.timer_started_event_attributes).timer_id
    ]


def timer(stage, session, label):
    """Wait for the timer with that label to be set, and return its length in seconds."""

    async def watch():
        async for event in handle(stage, session).fetch_history_events(wait_new_event=True):
            if event.timer_started_event_attributes.timer_id and _label(event).endswith(label):
                return event.timer_started_event_attributes.start_to_fire_timeout.ToTimedelta().total_seconds()
        return None

    return eventually(stage, watch)  # The run may give way to another first.


def recorded(stage, session, kind):
    """Wait until the journal has an entry of that kind."""

    async def look():
        return [entry.event async for entry in stage.sessions.entries(session.id) if entry.event.kind == kind]

    return eventually(stage, look)


def eventually(stage, look):
    """For what announces no event: the store, Temporal's index, or another process."""

    async def poll():
        while not (found := await look()):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        return found

    return stage.run(poll())
