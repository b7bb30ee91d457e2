"""A research lead. It sends analysts into a library side by side, and one budget covers them all."""

import os
from pathlib import Path

from scripted import scripted_analyst, scripted_lead

from sojourn import Agent, Limits, ToolError, tool

CLAUDE = "claude-sonnet-5-5" if os.environ.get("ANTHROPIC_API_KEY") else None
LIBRARY = {path.name: path.read_text() for path in sorted(Path(__file__).with_name("library").glob("*.md"))}


@tool(effect="read")
def search_library(word: str) -> list[str]:
    """List the documents that contain a word."""
    return [name for name, text in LIBRARY.items() if word.casefold() in text.casefold()]


@tool(effect="read")
def read_document(name: str) -> str:
    """Read one document."""
    if name not in LIBRARY:
        raise ToolError(f"{name} is not in the library.")
    return LIBRARY[name]


# With no `output` of its own, a subagent reports its findings, sources and obstacles.
analyst = Agent(
    name="analyst",
    model=CLAUDE or scripted_analyst,
    instructions=(
        "Answer briefly, from the library alone, and follow its references. As sources, give only the file names "
        "of documents that you read. Report whatever you could not get as an obstacle."
    ),
    tools=[search_library, read_document],
)

lead = Agent(
    name="research-lead",
    model=CLAUDE or scripted_lead,
    instructions=(
        "Delegate each of the question's three topics to an analyst, all in one reply. "
        "Then sum up their reports briefly, and say what is still unknown."
    ),
    subagents=[analyst],
    limits=Limits(usd=2, time="1h"),
)
