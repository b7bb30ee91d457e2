"""A call's arguments as form fields, and back again with their JSON types."""

import json
import re
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal

from sojourn.agent.decoding import types_of
from sojourn.core.text import is_finite, line
from sojourn.core.wire import Json
from sojourn.sessions.parsing import STRICT_JSON
from sojourn.web.errors import finding_about
from sojourn.web.pages.filters import as_json, is_unseen

Control = Literal["line", "lines", "number", "flag", "json"]

_NUMBER = re.compile(r"[-+]?(?:(?:[1-9]\d{0,2}(?:,\d{3}){1,9}|\d{1,30})(?:\.\d{0,30})?|\.\d{1,30})", re.ASCII)
_AMBIGUOUS = re.compile(r"[-+]?\d{1,3},\d{3}", re.ASCII)
_NUMERIC = ({"integer"}, {"integer", "number"}, {"integer", "number", "string"})
"""The last is a `Decimal`, which the model may have written as text. Python would read "1_20" as 120."""
_LONGEST_LINE = 80


@dataclass(frozen=True)
class Field:
    key: str
    """Its name in the form. The argument's own is the model's choice, and could be any text."""
    name: str
    control: Control
    text: str
    value: Any = None
    problem: str | None = None
    is_extra: bool = False
    """Whether the call leaves it out. It stays out while its field is empty."""


def fields_of(arguments: Json, submitted: dict[str, str], schema: Json | None = None) -> list[Field]:
    """One for each argument, and each that the schema allows besides. One that was left alone keeps its value."""
    schema, fields = schema or {}, list[Field]()
    for n, name in enumerate(dict.fromkeys([*arguments, *schema.get("properties", {})])):
        types, value, key = types_of(schema, name) - {"null"}, arguments.get(name), f"argument-{n}"
        control, shown = _shown(value, types) if name in arguments else (_control_for(types), "")
        field = Field(key, name, control, submitted.get(key, shown), value, is_extra=name not in arguments)
        try:
            fields.append(field if field.text == shown else replace(field, value=_read(field)))
        except ValueError as problem:
            fields.append(replace(field, problem=str(problem)))
    return fields


def arguments_of(fields: list[Field]) -> Json:
    return {field.name: field.value for field in fields if field.text or not field.is_extra}


def blamed(fields: list[Field], findings: str) -> list[Field]:
    """With each of a tool's findings, such as `lines.0: …`, on the field that it names."""
    return [replace(field, problem=field.problem or finding_about(field.name, findings)) for field in fields]


def _digits(text: str) -> str:
    """Of a number as people write one. What could be two things is refused."""
    digits = text.strip().replace("\N{MINUS SIGN}", "-")
    if _AMBIGUOUS.fullmatch(digits):
        raise ValueError(
            f"{digits} could be {digits.replace(',', '')} or {digits.replace(',', '.')}; write one of those."
        )
    if not _NUMBER.fullmatch(digits):
        what = f"{line(digits, 40)} is not a number. " * bool(digits)
        raise ValueError(f"{what}Write one such as 1250 or 1,250.50, with a point for decimals and no unit.")
    return digits.replace(",", "")


def number(text: str) -> int | float:
    exact = Decimal(_digits(text))
    if exact == int(exact):
        return int(exact)
    if Decimal(str(float(exact))) != exact:
        raise ValueError("That has more digits than can be kept; round it to 15.")
    return float(exact)


def _control_for(types: set[str]) -> Control:
    if types in _NUMERIC:
        return "number"
    return "line" if types == {"string"} else "flag" if types == {"boolean"} else "json"


def _shown(value: Any, types: set[str]) -> tuple[Control, str]:
    if isinstance(value, str) and types in _NUMERIC and _NUMBER.fullmatch(value):
        return "number", value
    if isinstance(value, bool):
        return "flag", json.dumps(value)
    if isinstance(value, int | float):
        return "number", json.dumps(value)
    if isinstance(value, str) and not any(map(is_unseen, value)):
        return "lines" if "\n" in value or len(value) > _LONGEST_LINE else "line", value
    # A field cannot mark an unseen character, but JSON can spell it out.
    return "json", "".join(json.dumps(c)[1:-1] if is_unseen(c) else c for c in as_json(value))


def _read(field: Field) -> Any:
    control, text = field.control, field.text
    if control == "number" and isinstance(field.value, str):
        return f"{Decimal(_digits(text)):f}"
    if control == "number":
        return number(text)
    if control in ("line", "lines"):
        return text
    try:
        if not is_finite(value := STRICT_JSON.decode(text)):
            raise ValueError("a number in it is too large")
    except (ValueError, RecursionError) as error:
        raise ValueError(f'This is not JSON ({error}). Put text in double quotes, as in "text".') from None
    return value
