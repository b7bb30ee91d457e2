"""The model's side: one scripted model, and so one bill, for each job, behind one address."""

import re
from collections import Counter, defaultdict, deque
from contextlib import suppress
from functools import partial

from sojourn import Report
from sojourn.testing import Fault, ScriptedModel, bash, call, say, together
from sojourn.testing.server import serving
from tests.chaos import files

BREAKAGES = (Fault.dropped(), Fault.error_event(), Fault.early_end(), Fault.silence(), Fault.refused(), Fault(529))
STREAM_SECONDS = 0.5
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
        self.outputs = defaultdict(set)
        """For each job, the commands' outputs in each of its prompts."""
        self.last_prompts = {}
        """By the `ref` of the script."""

    def serve(self):
        return serving(self._respond, 0)

    def _respond(self, path, raw):
        return self.models[re.search(rb"Do (job-\d+)", raw)[1].decode()]._respond(path, raw)

    def _reply(self, plan, prompt):
        text, system = prompt.text, str(prompt.body["system"])
        *_, script = (each for each in plan.scripts if each.task in text and f"You are the {each.agent}." in system)
        for message in plan.messages:
            self.shown[message] = max(self.shown[message], text.count(message))
        self.outputs[plan.id].add(files.outputs_in(text))
        self.last_prompts[script.ref] = prompt
        return self._delivered(_next_in(script, prompt.position).but(output_tokens=plan.output_tokens))

    def _delivered(self, reply):
        with suppress(IndexError):
            fault = self.due.popleft()
            self.broken.append(fault)
            reply = reply.but(faults=[fault] * EVERY_TIME)
        return reply.but(seconds=STREAM_SECONDS)


def _next_in(script, position):
    if (step := position - script.first) < len(script.steps):
        return together(*map(_scripted, script.steps[step]))
    if script.calls[-1].tool == "handoff":  # A message overtook it.
        return _scripted(script.calls[-1])
    report = Report(findings=script.reply, sources=[], obstacles_encountered=[])
    return say(report if script.agent == "analyst" else script.reply)


def _scripted(planned):
    match planned.tool:
        case "delegate" | "handoff":
            agent = "analyst" if planned.tool == "delegate" else "senior"
            return call(planned.tool, agent=agent, task=f"Do {planned.ref} now.")
        case "bash":
            return bash(planned.fate)
    return call(planned.tool, ref=planned.ref, amount=planned.amount)
