"""What stands in for Claude as the lead and the analysts when there is no API key. Both go by their prompts."""

import json
import re

from sojourn import Report
from sojourn.testing import Prompt, Reply, ScriptedModel, call, say, together

TOPICS = ("cost", "range", "charging")
DOCUMENT = re.compile(r"[\w-]+\.md")


def delegate(prompt: Prompt) -> Reply:
    return together(*(call("delegate", agent="analyst", task=f"Look into {topic}.") for topic in TOPICS))


def sum_up(prompt: Prompt) -> Reply:
    reports = [Report.model_validate_json(result.text) for result in prompt.results]
    sources = {source for report in reports for source in report.sources}
    obstacles = " ".join(obstacle for report in reports for obstacle in report.obstacles_encountered)
    return say(f"The {len(reports)} reports rest on {len(sources)} documents. Still open: {obstacles or 'nothing.'}")


def search(prompt: Prompt) -> Reply:
    return call("search_library", word=topic_of(prompt)).but(seconds=0.5)


def read(prompt: Prompt) -> Reply:
    return read_or_report(prompt, json.loads(prompt.results[0].text))


def follow_references(prompt: Prompt) -> Reply:
    return read_or_report(prompt, DOCUMENT.findall(" ".join(relevant_lines(prompt))))


def read_or_report(prompt: Prompt, names: list[str]) -> Reply:
    return together(*(call("read_document", name=name) for name in names)) if names else report(prompt)


def report(prompt: Prompt) -> Reply:
    obstacles = [result.text for result in prompt.results if result.failed]
    missing = DOCUMENT.findall(" ".join(obstacles))
    sources = sorted({name for name in DOCUMENT.findall(prompt.text) if name not in missing})
    return say(Report(findings=" ".join(relevant_lines(prompt)), sources=sources, obstacles_encountered=obstacles))


def topic_of(prompt: Prompt) -> str:
    return next(topic for topic in TOPICS if f"Look into {topic}." in prompt.text)


def relevant_lines(prompt: Prompt) -> list[str]:
    topic, (_, _, after_task) = topic_of(prompt), prompt.text.partition("</task>")
    return [line for line in after_task.splitlines() if topic in line and line.endswith(".")]


scripted_lead = ScriptedModel(delegate, sum_up)
scripted_analyst = ScriptedModel(search, read, follow_references, report)
