"""Each night, a batch triages the day's tickets for every tenant, on one budget and within each tenant's plan."""

import json
import os
from pathlib import Path

from scripted import scripted_triage

from sojourn import Agent, Batch, Boundary, Cron, Limits, Quota, Start

CLAUDE = "claude-sonnet-5-5" if os.environ.get("ANTHROPIC_API_KEY") else None
TICKETS = Path(__file__).with_name("tickets.jsonl")
MONTHLY_USD = {"acme": 50, "globex": 10, "initech": 0}
"""Initech's trial has ended."""


def plan(boundary: Boundary) -> list[Quota]:
    if boundary.owner is None:  # The morning's report is for the team itself.
        return []
    return [Quota(usd=MONTHLY_USD[boundary.owner], per="month"), Quota(sessions=2)]


def tonight() -> Batch:
    tickets = map(json.loads, TICKETS.read_text().splitlines())
    starts = [Start(f"Triage ticket {each['number']}: {each['text']}", owner=each["tenant"]) for each in tickets]
    report = Start("Write the morning's report: the urgent tickets, and any session that did not finish.")
    return Batch(starts, usd=2, running=4, then=report)


triage = Agent(
    name="triage",
    model=CLAUDE or scripted_triage,
    instructions="Be brief. Triage a ticket in one line: its number, then urgent or routine, then why.",
    max_tokens=2_000,  # A call reserves this much output, so a lower figure lets more run on one budget.
    limits=Limits(time="4h"),  # So that the batch does not wait for next month when a tenant's plan is used up.
    quotas=plan,
    triggers=[Cron("nightly-triage", "0 2 * * *", tonight)],
)
