"""What a callable is named and what it still takes, through partials, bound methods, objects and decorators."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from inspect import Parameter
from types import SimpleNamespace
from typing import Any, get_type_hints

from sojourn.core.errors import AppError

if sys.version_info >= (3, 14):  # Reading annotations runs them, and a name may exist only for a type checker.
    from annotationlib import Format

    signature = partial(inspect.signature, annotation_format=Format.FORWARDREF)
    _annotations = partial(inspect.get_annotations, format=Format.FORWARDREF)
else:
    signature, _annotations = inspect.signature, inspect.get_annotations

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


@dataclass(frozen=True)
class Unbound:
    """A parameter that the app has given no value, and the function that declares it."""

    parameter: Parameter
    function: Callable[..., Any]

    def hint(self) -> Any:
        """Each is resolved alone, as the types of the others may be imported only for type checking."""
        name, function = self.parameter.name, inspect.unwrap(self.function)
        written = _annotations(self.function).get(name, self.parameter.annotation)
        scope = getattr(function, "__globals__", None) or getattr(sys.modules.get(function.__module__), "__dict__", {})
        generics = {kind.__name__: kind for kind in getattr(function, "__type_params__", ())}
        return get_type_hints(SimpleNamespace(__annotations__={name: written}), scope, generics, True)[name]


def name_of(function: Callable[..., Any]) -> str:
    if isinstance(function, partial) and not hasattr(function, "__name__"):
        return name_of(function.func)
    return getattr(function, "__name__", type(function).__name__)


def doc_of(function: Callable[..., Any]) -> str | None:
    if isinstance(function, partial) and function.__doc__ == partial.__doc__:
        return doc_of(function.func)
    if _is_object(function) and function.__doc__ == type(function).__doc__ and (doc := type(function).__call__.__doc__):
        return inspect.cleandoc(doc)
    return inspect.getdoc(function)


def unbound(function: Callable[..., Any]) -> list[Unbound]:
    """`inspect.signature` will not do: it still lists what a partial binds by name, and after `wraps`, all of it."""
    if isinstance(function, partial):
        return _less(unbound(function.func), len(function.args), function.keywords)
    if inspect.ismethod(function):
        return _less(unbound(function.__func__), 1, {})
    if getattr(function, "__signature__", None) is None:
        if hasattr(function, "__wrapped__"):
            return _passed_on(function, unbound(function.__wrapped__))
        if _is_object(function):
            return unbound(function.__call__)  # type: ignore[operator]
    return [Unbound(parameter, function) for parameter in signature(function).parameters.values()]


def _is_object(function: Callable[..., Any]) -> bool:
    return not isinstance(function, type) and inspect.isfunction(type(function).__call__)


def _less(taken: list[Unbound], count: int, keywords: dict[str, Any]) -> list[Unbound]:
    try:
        inspect.Signature([each.parameter for each in taken]).bind_partial(*range(count), **keywords)
    except TypeError as error:
        raise AppError(f"it is bound to arguments that it does not take: {error}") from None
    positional = [each.parameter.name for each in taken if each.parameter.kind in _POSITIONAL]
    return [each for each in taken if each.parameter.name not in (*positional[:count], *keywords)]


def _passed_on(wrapper: Callable[..., Any], inner: list[Unbound]) -> list[Unbound]:
    """A wrapper with no `**kwargs` takes only what it lists, and supplies the rest itself."""
    with suppress(ValueError):  # One written in C, such as `lru_cache`, does not say.
        own = signature(wrapper, follow_wrapped=False).parameters.values()
        if not any(parameter.kind == Parameter.VAR_KEYWORD for parameter in own):
            known = {each.parameter.name: each for each in inner}
            needed = [parameter for parameter in own if parameter.name in known or parameter.default is Parameter.empty]
            return [known.get(parameter.name, Unbound(parameter, wrapper)) for parameter in needed]
    return inner
