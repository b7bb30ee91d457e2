"""The app that the deployment's processes serve. It reaches its model by Anthropic's own settings."""

import logging
import os
import time
from pathlib import Path

from sojourn import Agent, Approval, tool


@tool(effect="read")
def look() -> str:
    """Look the order up."""
    key = os.environ["SHOP_KEY"]
    logging.getLogger("shop").info("Looking with %s\nnow", key, extra={"sent": {"key": key}})
    return "The order was lost."


@tool(approval=Approval())
def refund() -> str:
    """Take until the test lets go."""
    Path("begun").touch(exist_ok=False)
    while not Path("release").exists():
        time.sleep(0.05)
    return "Refunded."


desk = Agent("desk", "claude-sonnet-5-5", "Refund lost orders.", tools=[look, refund], secrets=["SHOP_KEY"])
