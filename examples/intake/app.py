"""A client intake desk. Each request gets a session, and the day gets a digest."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from pydantic import BaseModel
from scripted import scripted_clerk, scripted_digest

from sojourn import Agent, Approval, Cron, Limits, Memory, Start, ToolContext, TriggerEvent, Webhook, tool

CLAUDE = os.environ.get("ANTHROPIC_API_KEY") and "claude-sonnet-5-5"
RECORDS = Path("records")


class Request(BaseModel):
    client: str
    text: str


class Intake(BaseModel):
    topic: str
    urgency: Literal["routine", "urgent"]
    reply: str


class Record(Intake):
    client: str | None
    session: str
    filed_at: datetime


def new_request(event: TriggerEvent) -> Start:
    request = Request.model_validate(event.json)
    return Start(request.text, owner=request.client)


@tool(effect="idempotent", approval=Approval(approvers=["partner"], reason="A partner reads every reply."))
def file_intake(context: ToolContext, intake: Intake) -> str:
    """File the request, with the reply that the client is to be sent."""
    now = datetime.now(UTC).replace(microsecond=0)
    record = Record(**dict(intake), client=context.owner, session=context.session_id, filed_at=now)
    RECORDS.mkdir(exist_ok=True)
    draft = RECORDS / f"{context.idempotency_key}.draft"
    draft.write_text(record.model_dump_json())
    draft.replace(draft.with_suffix(".json"))
    return "Filed."


@tool(effect="read")
def days_records(context: ToolContext) -> list[Record]:
    """What was filed in the 24 hours before this digest was due."""
    due = datetime.fromisoformat(context.facts["scheduled_at"])
    records = [Record.model_validate_json(path.read_text()) for path in sorted(RECORDS.glob("*.json"))]
    return [record for record in records if due - timedelta(days=1) < record.filed_at <= due]


clerk = Agent(
    name="intake",
    model=CLAUDE or scripted_clerk,
    instructions="Read the client's history in your memory. Draft a short reply that takes it into account, and file "
    "it once with file_intake. Then add one line about this request to /memories/history.md.",
    tools=[file_intake],
    memory=Memory(scope="owner"),
    limits=Limits(usd=2, time="3d"),
    triggers=[Webhook("requests", new_request, secret_env="INTAKE_SECRET")],
)

digest = Agent(
    name="digest",
    model=CLAUDE or scripted_digest,
    instructions="Digest the day's records in a few lines, urgent ones first. Name each client and topic.",
    tools=[days_records],
    limits=Limits(usd=2, time="1h"),
    triggers=[Cron("nightly", "0 22 * * *", Start("Write today's digest."), timezone="Europe/London")],
)
