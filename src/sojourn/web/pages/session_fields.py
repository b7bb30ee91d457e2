"""The fields that an operator's forms have in common, read as people type them."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from sojourn.agent.files import File
from sojourn.core.durations import duration
from sojourn.core.errors import NotFound, Refused, SojournError
from sojourn.core.grants import Grant
from sojourn.core.limits import Limits
from sojourn.core.wire import parse
from sojourn.sessions import parsing
from sojourn.sessions.starts import AlreadyStarted
from sojourn.web.errors import Invalid, checking_input, finding_about
from sojourn.web.forms import FormValues
from sojourn.web.pages.argument_fields import number

T = TypeVar("T")

MAX_LIST_CHARACTERS = 1_000_000
"""Room for the most grants, or facts. Parsed, a list can take a hundred times its size in memory."""


def refusal(problem: SojournError, form: FormValues, files: Sequence[File] = ()) -> dict[str, Any]:
    """What a form needs to be shown again. `wrong` has the fields at fault, each with its problem."""
    wrong = {name: finding for name in form if (finding := finding_about(name, str(problem)))}
    if isinstance(problem, AlreadyStarted):
        wrong["id"] = str(problem)
    elif "checkpoint" in str(problem) or isinstance(problem, NotFound):
        wrong = dict.fromkeys(("at", "before", "checkpoint"), str(problem)) | wrong
    taken = form.get("id", "").strip() if isinstance(problem, AlreadyStarted) else None
    return {"problem": problem, "submitted": form, "wrong": wrong, "taken": taken, "had_files": bool(files)}


def read(form: FormValues, name: str, reader: Callable[[str], T]) -> T | None:
    """None if the field is empty."""
    given = form.get(name, "").strip()
    try:
        return reader(given) if given else None
    except (ValueError, Refused) as problem:
        raise Invalid(f"{name}: {problem}") from None


def text(form: FormValues, name: str) -> str | None:
    return read(form, name, str)


def step(given: str) -> int:
    if not (given.isdecimal() and len(given) < 10):
        raise ValueError("Write the number of a step, such as 3.")
    return int(given)


def limits(form: FormValues) -> Limits | None:
    """Only those that were filled in, so that the rest stay as they are."""
    given = {name: limit(name, form[name]) for name in Limits.model_fields if form.get(name, "").strip()}
    with checking_input():
        return parse(Limits, given) if given else None


def limit(name: str, given: str) -> float | str | None:
    """As on the command line, but dollars are read as an edited argument is, since 1,250 could be two amounts."""
    try:
        if name == "usd" and given.strip().lower() not in parsing.NO_LIMIT:
            return number(given.strip().removeprefix("$"))
    except ValueError as problem:
        raise Invalid(f"{name}: {problem}") from None
    with checking_input():
        return parsing.read_limit(name, given, f"{name}:")


def keep_open(form: FormValues) -> bool | float:
    """To say how long is to ask for it."""
    return read(form, "idle", lambda given: duration(given).total_seconds()) or "keep_open" in form


def facts(form: FormValues) -> dict[str, str] | None:
    return read(form, "facts", lambda given: parsing.read_facts(_lines(given), "The fact"))


def grants(form: FormValues) -> list[Any] | None:
    return read(form, "grants", lambda given: parsing.read_grants(_lines(given), "A grant"))


def as_typed(granted: list[Grant]) -> str:
    """What `grants` reads back as the same, expiries included."""
    fields = [grant.model_dump(mode="json", exclude_none=True, exclude={"by"}) for grant in granted]
    return (
        "\n".join(each["tool"] if len(each) == 1 and each["tool"] != "none" else json.dumps(each) for each in fields)
        or "none"
    )


def _lines(given: str) -> list[str]:
    if len(given) > MAX_LIST_CHARACTERS:
        raise ValueError(f"It is over {MAX_LIST_CHARACTERS:,} characters; attach the data as a file.")
    return [line.strip() for line in given.split("\n") if line.strip()]
