"""The model's side: one scripted model, and so one bill, for each tree of sessions, behind one address."""

import re
from collections import Counter, deque
from contextlib import suppress
from functools import partial

from sojourn import Report
from sojourn.testing import Fault, ScriptedModel, call, say, together
from sojourn.testing.server import serving

BREAKAGES = (Fault.dropped(), Fault.error_event(), Fault.early_end(), Fault.silence(), Fault.refused(), Fault(529))
STREAM_SECONDS = 0.3
EVERY_TIME = 100
"""A scripted fault is served once at each position, so a retry that is to break too needs another in the list."""


class Provider:
    def __init__(self, plans):
        self.models = {
            plan.id: ScriptedModel(partial(self._reply, plan), summary=lambda _: self._delivered(say("So far, fine.")))
            for plan in plans
        }
        self.due = deque()
        """The faults that the next requests will meet."""
        self.broken = []
        self.shown = Counter()
        """For each message, the most times that it stood in one prompt."""

    def serve(self):
        return serving(self._respond, 0)

    def _respond(self, path, raw):
        return self.models[re.search(rb"Do (job-\d+)", raw)[1].decode()]._respond(path, raw)

    def _reply(self, plan, prompt):
        text = prompt.text
        for message in plan.messages:
            self.shown[message] = max(self.shown[message], text.count(message))
        if "You are the analyst." in str(prompt.body["system"]):
            steps = plan.delegated[re.search(r"Do (job-\d+\.\d+)", text)[1]]
            last = say(Report(findings="Done.", sources=[], obstacles_encountered=[]))
        else:
            steps, last = plan.steps, say("Done.")
        reply = together(*map(_scripted, steps[prompt.position])) if prompt.position < len(steps) else last
        return self._delivered(reply.but(output_tokens=plan.output_tokens))

    def _delivered(self, reply):
        with suppress(IndexError):
            fault = self.due.popleft()
            self.broken.append(fault)
            reply = reply.but(faults=[fault] * EVERY_TIME)
        return reply.but(seconds=STREAM_SECONDS)


def _scripted(planned):
    if planned.tool == "delegate":
        return call("delegate", agent="analyst", task=f"Do {planned.ref} now.")
    return call(planned.tool, ref=planned.ref, amount=planned.amount)
