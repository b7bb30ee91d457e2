"""A contract reader. It extracts typed terms from a document several times the size of its window."""

import os
from datetime import date

from document import CONTRACT
from pydantic import BaseModel, Field
from scripted import scripted_model

from sojourn import Agent, Limits, ToolError, Window, tool

PAGES_PER_CALL = 5


class Party(BaseModel):
    name: str
    role: str = Field(description="The defined term alone, such as Lender.")


class Payment(BaseModel):
    milestone: str = Field(description="Its name alone, such as Survey.")
    usd: int
    due: date
    page: int = Field(description="Where the amount now in force is stated.")


class Notice(BaseModel):
    event: str = Field(description="Its name alone, such as Assignment.")
    days: int
    page: int


class Terms(BaseModel):
    parties: list[Party]
    payments: list[Payment]
    notices: list[Notice]


@tool(effect="read")
def read_pages(first: int) -> str:
    """Read a few pages of the contract, starting at page `first`. The first page is 1."""
    total = len(CONTRACT.pages)
    if not 1 <= first <= total:
        raise ToolError(f"The pages run from 1 to {total}.")
    pages = CONTRACT.pages[first - 1 : first - 1 + PAGES_PER_CALL]
    return "\n".join(
        f'<page number="{number}" of="{total}">\n{text}\n</page>' for number, text in enumerate(pages, first)
    )


reader = Agent(
    name="contract-reader",
    model="claude-sonnet-5-5" if os.environ.get("ANTHROPIC_API_KEY") else scripted_model,
    instructions=(
        "Read the whole contract in order, one call at a time. Pin each party, payment and notice period as you "
        "find it, with its page, and keep your place in your notes. An amendment overrides what it amends."
    ),
    tools=[read_pages],
    output=Terms,
    window=Window(compact_at=25_000),
    limits=Limits(usd=5, time="1h"),
)
