"""Reading the JSON in a model's reply."""

import re
from typing import Any

from pydantic import BaseModel

from sojourn.core.text import clean_json, is_finite

_FENCED = re.compile(r"```(?:json)?\s*\n(.*)\n\s*```", re.S | re.I)


def unfenced(text: str) -> str:
    """Models asked for JSON alone sometimes put it in a code block all the same."""
    fenced = None if text.lstrip().startswith(("{", "[")) else _FENCED.search(text)
    return fenced[1] if fenced else text


def output_in(reply: str, model: type[BaseModel]) -> Any:
    """As JSON. A team's own validator may raise anything."""
    output = model.model_validate_json(unfenced(reply))
    if not is_finite(output.model_dump(mode="json", exclude_unset=True)):  # The status would have null in its place.
        raise ValueError("every number should be a finite number")
    return clean_json(output.model_dump(mode="json", by_alias=True))
