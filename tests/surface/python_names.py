"""The Python names that teams use, one line for each signature."""

import inspect
from collections.abc import Callable
from dataclasses import InitVar
from datetime import timedelta
from functools import cached_property
from types import NoneType, UnionType
from typing import Annotated, ForwardRef, Literal, Union, get_args, get_origin

from pydantic import BaseModel

import sojourn
import sojourn.testing
from sojourn.testing.stage import Stage, StagedSession

EMPTY = inspect.Parameter.empty


def lines():
    for module in (sojourn, sojourn.testing):
        for name in sorted(module.__all__):
            yield from _described(f"{module.__name__}.{name}", getattr(module, name))
    yield from _described("stage", Stage)
    yield from _described("stage.session", StagedSession)


def _described(name, thing):
    if not inspect.isclass(thing):
        yield _function(name, thing)
        return
    if issubclass(thing, BaseException):
        yield f"{name} extends {thing.__base__.__name__}"
    if issubclass(thing, BaseModel):
        for field, info in thing.model_fields.items():
            default = "" if info.is_required() else f" = {_default(info.default)}"
            yield f"{name}.{field}: {spell(info.annotation)}{default}"
    members = {
        member: found
        for base in reversed(thing.__mro__)
        if base.__module__.startswith("sojourn")
        for member, found in vars(base).items()
        if member == "__init__" or not member.startswith(("_", "model_"))
    }
    for member, found in sorted(members.items()):
        function = getattr(found, "__func__", found)
        if isinstance(found, property | cached_property):
            getter = found.fget if isinstance(found, property) else found.func
            yield f"{name}.{member}: {spell(inspect.signature(getter).return_annotation)}"
        elif inspect.isfunction(function):
            yield _function(name if member == "__init__" else f"{name}.{member}", function)


class _Text(str):
    """Appears in a signature as it is, without quotes."""

    __repr__ = str.__str__


def _function(name, function):
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(
            annotation=EMPTY if parameter.annotation is EMPTY else _Text(spell(_bare(parameter.annotation))),
            default=EMPTY if parameter.default is EMPTY else _Text(_default(parameter.default)),
        )
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    returns = "" if signature.return_annotation in (EMPTY, None) else f" -> {spell(signature.return_annotation)}"
    awaited = " (async)" if inspect.iscoroutinefunction(function) else ""
    return f"{name}{inspect.Signature(parameters)}{returns}{awaited}"


def _default(value):
    return repr(value) if isinstance(value, str | int | float | tuple | list | dict | timedelta | None) else "…"


def _bare(annotation):
    return annotation.type if isinstance(annotation, InitVar) else annotation


def spell(annotation):
    """A type without its modules, the same on every version of Python."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return spell(arguments[0])
    if origin in (Union, UnionType):
        return " | ".join(sorted(map(spell, arguments), key=lambda name: (name == "None", name)))
    if origin is Literal:
        return " | ".join(map(repr, arguments))
    if origin:
        return f"{'Callable' if origin is Callable else spell(origin)}{spell(list(arguments))}"
    match annotation:
        case list():
            return f"[{', '.join(map(spell, annotation))}]"
        case ForwardRef():
            return annotation.__forward_arg__
        case str():
            return annotation
    return {None: "None", NoneType: "None", ...: "..."}.get(annotation) or annotation.__name__
