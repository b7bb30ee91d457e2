"""A refund desk. It pays small refunds by itself, and large ones once finance agrees."""

import json
import os
from decimal import Decimal
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from scripted import scripted_model

from sojourn import Agent, Approval, Limits, ToolContext, ToolError, tool

LEDGER = Path("ledger.jsonl")


class Order(BaseModel):
    id: str
    paid: Decimal
    delivery: str


ORDERS = {
    "A-1": Order(id="A-1", paid=Decimal("249.00"), delivery="Damaged in transit"),
    "A-2": Order(id="A-2", paid=Decimal("18.50"), delivery="Lost by the carrier"),
}


@tool(effect="read")
def lookup_order(order_id: str) -> Order:
    """Fetch an order."""
    if order_id not in ORDERS:
        raise ToolError(f"There is no order {order_id}.")
    return ORDERS[order_id]


def large_refunds(context: ToolContext, arguments: dict[str, Any]) -> Approval | None:
    if arguments["amount"] > 100:
        return Approval(approvers=["finance"], expires="4h", reason="Refunds over $100 need finance.")
    return None


@tool(approval=large_refunds)
def refund(context: ToolContext, order_id: str, amount: Decimal) -> str:
    """Pay money back to the customer, in dollars."""
    if not 0 < amount <= lookup_order(order_id).paid:
        raise ToolError("A refund must be above zero, and no more than was paid.")
    with LEDGER.open("a") as ledger:
        print(json.dumps({"order": order_id, "amount": f"{amount:.2f}", "session": context.session_id}), file=ledger)
    return f"Refunded ${amount:.2f}."


desk = Agent(
    name="refund-desk",
    model="claude-sonnet-5-5" if os.environ.get("ANTHROPIC_API_KEY") else scripted_model,
    instructions="Look up the order. If it was damaged or lost, refund it in full. Then tell the customer, briefly.",
    tools=[lookup_order, refund],
    limits=Limits(usd=2, time="24h"),
)
