"""From a function's signature to the JSON Schema that the model is shown, and a validator for what it sends."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from inspect import Parameter
from types import UnionType
from typing import Annotated, Any, Final, Union, cast, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter
from pydantic_core import PydanticOmit

from sojourn.agent import callables, checks
from sojourn.agent.validators import classes_in, strict_validator
from sojourn.core.boundary import Boundary
from sojourn.core.errors import AppError
from sojourn.core.schemas import PARAMETER_NAME, standard
from sojourn.core.wire import Json


class Signature:
    """The model is offered the parameters that are neither a context nor bound by the app, and can set no others."""

    def __init__(self, function: Callable[..., Any], context_type: type) -> None:
        self.contexts: dict[str, type] = {}
        """The parameters that take a context, and the class that each asks for."""
        offered = []
        for parameter in map(_typed, callables.unbound(function)):
            if kind := _context_in(parameter.annotation, context_type):
                self.contexts[parameter.name] = _buildable(kind, context_type)
            else:
                _check_offer(parameter, context_type)
                offered.append(parameter)
        adapter = _adapter(offered)
        self.schema: Json = standard(adapter.json_schema())
        self.validator = strict_validator(adapter.core_schema)


def _typed(unbound: callables.Unbound) -> Parameter:
    parameter, name = unbound.parameter, unbound.parameter.name
    owner = getattr(unbound.function, "__qualname__", "").rpartition(".")[0]
    is_receiver = name == "self" or (name == "cls" and parameter.annotation is Parameter.empty)
    checks.require(
        not is_receiver or not owner or owner.endswith("<locals>"),
        f"it is a method of {owner.rpartition('.')[2]}, with no object to call it on; "
        "leave the method undecorated, and give tool(an_object.method)",
    )
    checks.require(
        parameter.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY),
        f"{name!r} cannot be passed by name; list each parameter plainly, or if a decorator made this function, "
        "have that use functools.wraps and take **kwargs",
    )
    try:
        hint = unbound.hint()
    except (NameError, AttributeError, SyntaxError, TypeError) as error:
        raise AppError(f"the type of {name!r} cannot be read: {error}; import or define it at module level") from None
    example = f"{name}: {'ToolContext' if name in ('context', 'ctx') else 'str'}"
    checks.require(hint is not Parameter.empty, f"parameter {name!r} has no type; annotate it, as in {example}")
    return parameter.replace(kind=Parameter.KEYWORD_ONLY, annotation=hint)


def _context_in(hint: Any, context_type: type) -> type | None:
    """The context class that a hint stands for, however it is spelled."""
    origin = get_origin(hint)
    if isinstance(kind := origin or hint, type) and issubclass(kind, context_type):
        return kind
    if origin in (Union, UnionType, Annotated, Final):
        inner = get_args(hint)[:1] if origin is Annotated else get_args(hint)
    else:  # An alias made with `type`, a NewType, or a TypeVar.
        inner = tuple(filter(None, (getattr(hint, a, None) for a in ("__value__", "__supertype__", "__bound__"))))
    return next(filter(None, (_context_in(part, context_type) for part in inner)), None)


def _buildable(kind: type, context_type: type) -> type:
    if not kind.__module__.startswith("sojourn."):  # The built-in tools are handed theirs ready-made.
        try:
            callables.signature(kind).bind(**{field.name: None for field in fields(context_type)})
        except TypeError as error:
            raise AppError(f"Sojourn cannot make a {kind.__name__} ({error}); keep your own data in deps") from None
    return kind


def _check_offer(parameter: Parameter, context_type: type) -> None:
    about = f"parameter {parameter.name!r} has the type {inspect.formatannotation(parameter.annotation)}"
    try:
        adapter = _adapter([parameter])
        names = adapter.json_schema()["properties"]
    except PydanticOmit:
        raise AppError(f"{about}, which hides it from the model; bind its value with functools.partial") from None
    except Exception as error:  # Pydantic has several kinds, and runs a team's own schema hooks.
        raise AppError(f"{about}, {checks.type_problem(error)}") from None
    for kind in classes_in(adapter.core_schema):
        checks.require(
            not issubclass(kind, (context_type, Boundary)),
            f"{about}, which would let the model make up a {kind.__name__}; "
            "take context: ToolContext as a parameter of its own",
        )
    for name in names:
        checks.require(
            PARAMETER_NAME.fullmatch(name),
            f"the API refuses the parameter name {name!r}; name it with up to 64 of A-Z, a-z, 0-9 and _",
        )


def _adapter(parameters: list[Parameter]) -> TypeAdapter[Json]:
    def collect(**arguments: Any) -> Json:
        return arguments

    collect.__dict__["__signature__"] = inspect.Signature(parameters)
    collect.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return TypeAdapter(cast(Any, collect), config=ConfigDict(allow_inf_nan=False))
