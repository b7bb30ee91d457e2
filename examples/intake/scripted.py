"""What stands in for Claude at the intake desk when there is no API key."""

import json
import re

from sojourn.testing import Prompt, Reply, ScriptedModel, call, say

HISTORY = "/memories/history.md"


def topic_of(prompt: Prompt) -> str:
    named = re.search(r"<task>[^<]*?\b(?:our|my|the) (\w+)", prompt.text)
    return named[1] if named else "request"


def earlier_topics(prompt: Prompt) -> list[str]:
    return re.findall(r"Asked about: (\w+)", prompt.text)


def draft(prompt: Prompt) -> Reply:
    topic, earlier = topic_of(prompt), earlier_topics(prompt)
    reply = f"Thank you. We will look at your {topic}" + (f", alongside your {earlier[-1]}." if earlier else ".")
    urgency = "urgent" if re.search(r"<task>[^<]*\b(?:today|tomorrow)\b", prompt.text) else "routine"
    return call("file_intake", intake={"topic": topic, "urgency": urgency, "reply": reply})


def remember(prompt: Prompt) -> Reply:
    if prompt.results[0].failed:
        return say(f"It was not filed. {prompt.results[0].text}")
    line, earlier = f"Asked about: {topic_of(prompt)}\n", earlier_topics(prompt)
    if earlier:
        return call("memory", command="insert", path=HISTORY, insert_line=len(earlier), insert_text=line)
    return call("memory", command="create", path=HISTORY, file_text=line)


def sum_up(prompt: Prompt) -> Reply:
    records = sorted(json.loads(prompt.results[0].text), key=lambda record: record["urgency"] != "urgent")
    return say(" ".join(f"{r['client']}: {r['topic']} ({r['urgency']})." for r in records) or "A quiet day.")


scripted_clerk = ScriptedModel(call("memory", command="view", path=HISTORY), draft, remember, say("Filed and noted."))
scripted_digest = ScriptedModel(call("days_records"), sum_up)
