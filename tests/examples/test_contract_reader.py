"""The contract demo proves something only if its scripted model fails when the pins are lost."""

import json
import runpy
from pathlib import Path

from sojourn import Agent, Window, tool
from sojourn.testing import Prompt, ScriptedModel

FOLDER = Path(__file__).parents[2] / "examples/contract"


def test_a_reader_that_loses_its_pins_loses_the_early_terms(stage):
    contract = runpy.run_path(FOLDER / "document.py")["CONTRACT"]
    read_on = runpy.run_path(FOLDER / "scripted.py")["read_on"]

    @tool(effect="read")
    def read_pages(first: int):
        pages = enumerate(contract.pages[first - 1 : first + 9], first)
        return "".join(f'<page number="{number}" of="150">{text}</page>' for number, text in pages)

    def forgetful(prompt):
        return read_on(Prompt(json.loads(json.dumps(prompt.body).replace("your_pinned_facts", "lost"))))

    def terms_read_by(script):
        agent = Agent("reader", ScriptedModel(script), "Read.", tools=[read_pages], window=Window(compact_at=50_000))
        return json.loads(stage.start(agent).result().reply)

    assert terms_read_by(read_on)["parties"] == contract.truth["parties"]
    assert terms_read_by(forgetful)["parties"] == []
