"""What stands in for Claude at the refund desk when there is no API key."""

import json
import re

from sojourn.testing import Prompt, Reply, ScriptedModel, call, say


def look_up(prompt: Prompt) -> Reply:
    order_id = re.search(r"\b[A-Z]-\d+\b", prompt.text)
    return call("lookup_order", order_id=order_id[0]) if order_id else say("Which order is it? Ids look like A-1.")


def pay_back(prompt: Prompt) -> Reply:
    if prompt.results[0].failed:
        return conclude(prompt)
    order = json.loads(prompt.results[0].text)
    return call("refund", order_id=order["id"], amount=order["paid"])


def conclude(prompt: Prompt) -> Reply:
    result = prompt.results[0]
    return say(f"I could not refund it. {result.text}" if result.failed else f"Sorry for the trouble. {result.text}")


scripted_model = ScriptedModel(look_up, pay_back, conclude)
