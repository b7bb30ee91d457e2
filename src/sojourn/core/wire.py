"""What every model of the wire and the journal has in common."""

import json
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints, ValidationError, model_validator
from pydantic_core import to_jsonable_python

from sojourn.core.errors import Refused
from sojourn.core.text import clean_json, line, size, to_json

Json = dict[str, Any]

MOST_FIELDS = 100


class Wire(BaseModel):
    """Written by Sojourn. Unknown fields are ignored, so an older reader can open newer data.

    None is never written: a field that may be None has None as its default. A field's key is its alias, if it has one.
    """

    model_config = ConfigDict(defer_build=True, validate_by_name=True, serialize_by_alias=True)

    def encode(self) -> bytes:
        return self.__pydantic_serializer__.to_json(self, exclude_none=True)


class Given(Wire):
    """Written by a person. An unknown field is a mistake."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_a_flood(cls, data: Any) -> Any:
        """Pydantic would make an error of each."""
        if isinstance(data, dict) and len(data) > MOST_FIELDS:
            raise ValueError(f"it has {len(data):,} fields, and the only ones are {_fields(cls)}")
        return data


Model = TypeVar("Model", bound=BaseModel)


def parse(model: type[Model], data: object) -> Model:
    """Read JSON from outside, or refuse it in one line."""
    if not isinstance(data, dict):
        raise Refused(f"expected one JSON object with the fields {_fields(model)}")
    try:
        return model.model_validate(clean_json(data))
    except ValidationError as error:
        unknown = any(p["type"] == "extra_forbidden" and len(p["loc"]) == 1 for p in error.errors())
        raise Refused(explain(error) + (f" (the fields are {_fields(model)})" if unknown else "")) from None


def explain(error: ValidationError) -> str:
    """Pydantic's findings on one line, without the input, which may be large or private."""
    problems = []
    for problem in error.errors(include_url=False, include_input=False)[:10]:
        where = ".".join(map(str, problem["loc"]))
        what = "unknown field" if problem["type"] == "extra_forbidden" else problem["msg"]
        problems.append(f"{where}: " * bool(where) + what.removeprefix("Value error, "))
    return line("; ".join(problems), 1_500)


def as_json(value: Any) -> Any:
    """A team's Python value as JSON. Raises ValueError for one that would not arrive as it was given."""
    return json.loads(to_json(to_jsonable_python(clean_json(value))), parse_constant=_missing)


def _missing(constant: str) -> None:
    """NaN is how a data frame says that a value is missing. Infinity would lose its meaning as null."""
    if constant != "NaN":
        raise ValueError("infinity is not a JSON number; give None, or text")


def at_most(max_bytes: int, remedy: str) -> AfterValidator:
    """A bound on the size of text, or of a value as JSON."""

    def check(value: Any) -> Any:
        found = size(value if isinstance(value, str) else to_json(value))
        if found > max_bytes:
            raise ValueError(f"{found:,} bytes is over the limit of {max_bytes:,}; {remedy}")
        return value

    return AfterValidator(check)


def _fields(model: type[BaseModel]) -> str:
    return ", ".join(name for name, field in model.model_fields.items() if field.repr)


Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255)]
"""An id, or the name of a person, an agent or a tool."""

Note = Annotated[str, at_most(16_384, "shorten it")]
