"""Whether a tool reads `context.callback_url`, told from its source before it has run."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from sojourn.agent import callables

DEEPEST = 5
"""How many functions a context is followed through."""


def reads_callback_url(function: Callable[..., Any], contexts: Collection[str], depth: int = DEEPEST) -> bool:
    """From those of its parameters, itself or in a function that it names and gives one of them to."""
    if isinstance(function, partial):
        return reads_callback_url(function.func, contexts, depth)
    if not inspect.isroutine(function) and not hasattr(function, "__wrapped__"):
        function = MethodType(type(function).__call__, function)
    with suppress(OSError, TypeError, ValueError, SyntaxError):  # Without its source, the property itself has to tell.
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function))))) if contexts else []
        if any(_is_read(node, contexts) for node in nodes):
            return True
        calls = [node for node in nodes if isinstance(node, ast.Call)] if depth else []
        return any(reads_callback_url(*each, depth - 1) for each in _given_a_context(function, calls, contexts))
    return False


def _is_read(node: ast.AST, contexts: Collection[str]) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == "callback_url" and ast.unparse(node.value) in contexts


def _given_a_context(
    caller: Callable[..., Any], calls: list[ast.Call], contexts: Collection[str]
) -> Iterator[tuple[Callable[..., Any], list[str]]]:
    """Each function that is called with one, and its names for it."""
    plain = inspect.unwrap(getattr(caller, "__func__", caller))
    scope = {**plain.__globals__, **inspect.getclosurevars(plain).nonlocals}
    if inspect.ismethod(caller):
        scope[plain.__code__.co_varnames[0]] = caller.__self__
    for call in calls:
        positional = [ast.unparse(argument) in contexts for argument in call.args]
        named = {each.arg: ast.unparse(each.value) in contexts for each in call.keywords if each.arg}
        if any([*positional, *named.values()]) and callable(called := _named_by(call.func, scope)):
            with suppress(TypeError, ValueError):
                given = callables.signature(called).bind_partial(*positional, **named).arguments
                yield called, [name for name, is_context in given.items() if is_context is True]


def _named_by(node: ast.expr, scope: Mapping[str, object]) -> object:
    """None if only running the code would tell. No property is run."""
    if not isinstance(node, ast.Attribute):
        return scope.get(node.id) if isinstance(node, ast.Name) else None
    owner = _named_by(node.value, scope)
    found = inspect.getattr_static(owner, node.attr, None)
    return getattr(owner, node.attr) if isinstance(found, FunctionType | staticmethod | classmethod) else found
