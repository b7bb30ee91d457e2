"""The app that both releases serve. It runs in the test's folder, and uses only what 253ae4e has."""

import time
from pathlib import Path

from sojourn import Agent, Approval, ToolContext, Window, tool

MODEL = "claude-sonnet-5-5"


def acting(name, *, slow=False, **options):
    def act(context: ToolContext, ref: str, size: int = 0) -> str:
        """Write a line in the ledger."""
        with Path("ledger").open("a") as ledger:
            ledger.write(f"{name} {ref} {context.idempotency_key}\n")
        while slow and not Path("upgraded").exists():
            time.sleep(0.05)
        return f"Did {ref}. ".ljust(size, "x")

    act.__name__ = name
    return tool(**options)(act)


TOOLS = [
    acting("charge"),
    acting("refund", approval=Approval()),
    acting("ship", slow=True),
    acting("upsert", slow=True, effect="idempotent"),
]

analyst = Agent("analyst", MODEL, "Analyse.", tools=TOOLS)
desk = Agent("desk", MODEL, "Help.", tools=TOOLS, subagents=[analyst], window=Window(compact_at=6_000))
