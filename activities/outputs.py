"""Reading the JSON in a model's reply."""

import re
from typing import Any

from pydantic import BaseModel

from sojourn.core.text import clean_json

_FENCED = re.compile(r"```(?:json)?\s*\n(.*)\n\s*```", re.S | re.I)


def unfenced(text: str) -> str:
    """Models asked for JSON alone sometimes put it in a code block all the same."""
    fenced = None if text.lstrip().startswith(("{", "[")) else _FENCED.search(text)
    return fenced[1] if fenced else text


def output_in(reply: str, model: type[BaseModel]) -> Any:
    """As JSON. A team's own validator may raise anything."""
    return clean_json(model.model_validate_json(unfenced(reply)).model_dump(mode="json", by_alias=True))
