"""The app that `sojourn worker` and `sojourn serve` load, in the run's folder."""

import os
import time
from pathlib import Path

from sojourn import (
    Agent,
    Approval,
    Blocked,
    Complete,
    Later,
    Mcp,
    Quota,
    Sqs,
    Start,
    ToolContext,
    Webhook,
    Window,
    Workspace,
    tool,
)
from tests.chaos.ledger import Ledger
from tests.chaos.plans import AT_ONCE, LARGEST_CHARGE, POOL_USD, POOLED_MAX_TOKENS

runs, notifications = Ledger(Path("runs.jsonl")), Ledger(Path("notifications.jsonl"))


def acting(name, **options):
    def act(context: ToolContext, ref: str, amount: int) -> str:
        """Write a line in the ledger."""
        return runs.act(name, ref, amount, context.idempotency_key)

    act.__name__ = name
    return tool(**options)(act)


@tool(effect="idempotent")
def launch(context: ToolContext, ref: str, amount: int) -> Later:
    """Start a job that reports back."""
    runs.act("launch", ref, amount, context.idempotency_key, url=context.callback_url)
    return Later(ref)


TOOLS = [
    acting("look", effect="read"),
    acting("upsert", effect="idempotent"),
    acting("charge", effect="once"),
    acting("refund", effect="once", approval=Approval(approvers=["finance"])),
    launch,
]


def watch(event):
    if event.status:
        notifications.append(id=event.id, kind=event.kind)
    elif event.tool == "charge" and event.arguments["amount"] > LARGEST_CHARGE:
        raise Blocked("That is too much.")


def take_event(event):
    return (
        Complete(**event.json) if "key" in event.json else Start(**event.json, if_running="send", if_closed="continue")
    )


def agent(name, tools=TOOLS, **options):
    return Agent(name, "claude-sonnet-5-5", f"You are the {name}.", tools=tools, stream_timeout="5s", **options)


desk = agent(
    "desk",
    subagents=[agent("analyst")],
    triggers=[
        Webhook("events", take_event, secret_env="CHAOS_SECRET"),
        Sqs("queue", take_event, os.environ["CHAOS_QUEUE"]),
    ],
)
reader = agent("reader", window=Window(compact_at=6_000))
guard = agent("guard", hooks=[watch], handoffs=[agent("senior")])
coder = agent("coder", workspace=Workspace(setup=lambda _, folder: (folder / "seed").write_text(str(time.time()))))
remote = agent("remote", [Mcp("shop", url=os.environ["CHAOS_MCP"])])
batched = agent("batched", max_tokens=POOLED_MAX_TOKENS)
metered = agent(
    "metered", max_tokens=POOLED_MAX_TOKENS, quotas=[Quota(usd=POOL_USD, per="month"), Quota(sessions=AT_ONCE)]
)
