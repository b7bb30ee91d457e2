"""Checking a declaration as it is made, so that a mistake is reported at load and in one line."""

import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar, get_args

from pydantic import PydanticInvalidForJsonSchema, PydanticSchemaGenerationError, PydanticUserError

from sojourn.agent import callables
from sojourn.core.durations import DurationLike, duration
from sojourn.core.errors import AppError
from sojourn.core.text import line

Item = TypeVar("Item")


@contextmanager
def about(what: str) -> Iterator[None]:
    """Say which declaration a mistake is in."""
    try:
        yield
    except ValueError as error:  # An AppError is one.
        raise AppError(f"{what}: {error}") from None


def require(holds: object, problem: str) -> None:
    if not holds:
        raise AppError(problem)


def span(value: DurationLike, what: str) -> timedelta:
    with about(what):
        return duration(value)


def is_name(name: object) -> bool:
    """Whether it will do for an agent or an MCP server."""
    return isinstance(name, str) and bool(re.fullmatch(r"\w[\w. -]{0,63}(?<! )", name))


def one_of(value: object, literal: Any, what: str) -> None:
    choices = get_args(literal)
    require(value in choices, f"{what} is {value!r}; choose one of {', '.join(map(repr, choices))}")


def at_least(value: object, least: int, what: str) -> None:
    whole = isinstance(value, int) and not isinstance(value, bool) and value >= least
    require(whole, f"{what} is {value!r}; give a whole number, {least:,} or more")


def flag(value: object, what: str) -> None:
    require(isinstance(value, bool), f"{what} is {value!r:.60}; give True or False")


def optional(value: object, kind: type, what: str) -> None:
    require(value is None or isinstance(value, kind), f"{what} is {value!r:.60}; give {kind.__name__}(…)")


def listed(items: Iterable[Item], what: str) -> tuple[Item, ...]:
    plural = isinstance(items, Iterable) and not isinstance(items, str | bytes | Mapping)
    require(plural, f"{what} is not a list; {'give [] for none' if items is None else 'put it in [brackets]'}")
    return tuple(items)


def unique(names: Iterable[str], what: str, remedy: str = "rename one") -> None:
    seen = set()
    for name in names:
        require(name not in seen, f"two {what} are named {name!r}; {remedy}")
        seen.add(name)


def json_object(value: object, what: str) -> None:
    require(isinstance(value, Mapping), f"{what} is {value!r:.60}; give a dict")
    try:
        json.dumps(value, allow_nan=False, default=_as_dict)
    except (TypeError, ValueError) as error:
        raise AppError(f"{what} holds what JSON cannot carry: {error}") from None


def _as_dict(value: object) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"a {type(value).__name__}")
    return dict(value)


def takes(function: Callable[..., Any], names: Sequence[str], what: str, *, may_yield: bool = False) -> None:
    """That it can be called as Sojourn will call it, and that calling it runs it."""
    require(may_yield or not yields(function), f"{what} is a generator, so it would never run; use return, not yield")
    try:
        callables.signature(function, follow_wrapped=False).bind(*names)
    except ValueError:
        pass  # Some built-in functions do not say what they take.
    except TypeError as error:
        raise AppError(f"{what} is called with ({', '.join(names)}), which it does not take: {error}") from None


def yields(function: Callable[..., Any]) -> bool:
    calls = (function, type(function).__call__)
    return any(inspect.isgeneratorfunction(call) or inspect.isasyncgenfunction(call) for call in calls)


def type_problem(error: Exception) -> str:
    """Why Pydantic refused a type, to follow the type's name."""
    if isinstance(error, PydanticSchemaGenerationError | PydanticInvalidForJsonSchema):
        return "which JSON cannot carry; use str, numbers, lists, dicts, enums or a Pydantic model"
    return f"which Pydantic refuses: {line(error.message if isinstance(error, PydanticUserError) else str(error), 400)}"
