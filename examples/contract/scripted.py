"""What stands in for Claude as the contract reader when there is no API key.

It remembers nothing, has never seen the document, and writes summaries that hold no terms. All that it knows
is in its prompt, so its answer is right only if its pins come through every compaction.
"""

import json
import re
from typing import Any

from sojourn.testing import Prompt, Reply, ScriptedModel, call, say, together

Found = dict[str, dict[str, Any]]
"""Terms by the names that they are pinned under, such as `payments/Design`."""

PAGE = re.compile(r'<page number="(\d+)" of="(\d+)">([^<]*)</page>')
PLACE = re.compile(r"<your_notes>\nRead up to page (\d+)")
PINS = re.compile(r"<your_pinned_facts>\n(.*?)\n</your_pinned_facts>", re.DOTALL)
PARTY = re.compile(r'([A-Z][\w ]+) is a party to this Agreement as the "(\w+)"')
PAYMENT = re.compile(r"For the (\w+) milestone the Customer shall pay \$([\d,]+) by ([\d-]+)")
AMENDMENT = re.compile(r"The payment for the (\w+) milestone is amended to \$([\d,]+)")
NOTICE = re.compile(r"(\w+) requires (\d+) days' written notice")


def read_on(prompt: Prompt) -> Reply:
    pages = [(int(number), int(total), text) for number, total, text in PAGE.findall(prompt.text)]
    if not pages:
        noted = PLACE.search(prompt.text)
        return call("read_pages", first=int(noted[1]) + 1 if noted else 1)

    # In a window that has just opened, the pages still to be dealt with are the only ones in it.
    latest = "".join(result.text for result in prompt.results) or prompt.text
    known, to_pin = pinned(prompt), []
    for number, _, text in pages:
        found = terms_on(number, text, known)
        known |= found
        if text in latest:
            to_pin += [call("pin_fact", name=name, value=json.dumps(term)) for name, term in found.items()]

    last, total, _ = pages[-1]
    if last == total:
        kinds = ("parties", "payments", "notices")
        return say({kind: [term for name, term in known.items() if name.startswith(kind)] for kind in kinds})
    place = call("write_notes", text=f"Read up to page {last}.")
    return together(*to_pin, place, call("read_pages", first=last + 1), seconds=0.05)


def pinned(prompt: Prompt) -> Found:
    lines = [line.split(": ", 1) for section in PINS.findall(prompt.text) for line in section.splitlines()]
    return {name: json.loads(value) for name, value in lines}


def terms_on(page: int, text: str, known: Found) -> Found:
    found: Found = {}
    for name, role in PARTY.findall(text):
        found[f"parties/{role}"] = {"name": name, "role": role}
    for milestone, usd, due in PAYMENT.findall(text):
        found[f"payments/{milestone}"] = {"milestone": milestone, "usd": dollars(usd), "due": due, "page": page}
    for milestone, usd in AMENDMENT.findall(text):
        if earlier := known.get(f"payments/{milestone}"):
            found[f"payments/{milestone}"] = earlier | {"usd": dollars(usd), "page": page}
    for event, days in NOTICE.findall(text):
        found[f"notices/{event}"] = {"event": event, "days": int(days), "page": page}
    return found


def dollars(written: str) -> int:
    return int(written.replace(",", ""))


scripted_model = ScriptedModel(read_on, summary="I am reading the contract in order, and pinning its terms.")
