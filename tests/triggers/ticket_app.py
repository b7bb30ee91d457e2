"""An app for `serve` and workers in processes of their own."""

from sojourn import Agent, Start, Webhook
from sojourn.testing import ScriptedModel, say

desk = Agent(
    "desk",
    ScriptedModel(say("Filed.", seconds=0.1)),
    "File tickets.",
    triggers=[Webhook("tickets", lambda event: Start(event.text), "HOOK_SECRET")],
)
