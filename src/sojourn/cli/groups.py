"""Turning plain functions into commands."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, iscoroutine, signature
from typing import Any

from typer import Typer
from typer.core import TyperCommand

Command = Callable[..., Any] | Typer
"""A function, sync or async, which may return an exit code; or a `group` of them.

A parameter whose type is a dataclass stands for that class's fields, so that commands can share a set of options.
"""


def group(name: str, description: str, sections: Mapping[str, Sequence[Command]]) -> Typer:
    """Each function is named for its command, less any trailing underscore, and its docstring is the help."""
    typer = Typer(
        name=name,
        help=description,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    typer.callback()(lambda: None)  # Typer would otherwise fold a group of one into its only command.
    for heading, commands in sections.items():
        for command in commands:
            if isinstance(command, Typer):
                typer.add_typer(command, rich_help_panel=heading)
            else:
                word = command.__name__.rstrip("_").replace("_", "-")
                typer.command(word, cls=_OneOwnerCommand, rich_help_panel=heading)(_for_typer(command))
    return typer


class _OneOwnerCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Of a repeated option only the last counts, and these two look as if they would add up."""
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for name in ("owner", "agent"):
            if sum(option.name == name for option in given) > 1:
                ctx.fail(f"--{name} is given twice, and takes one name; run the command for each")
        return super().parse_args(ctx, args)


def _for_typer(command: Callable[..., Any]) -> Callable[..., Any]:
    """Typer takes only a synchronous function, with one parameter for each option."""

    @wraps(command)
    def run(**given: Any) -> Any:
        result = _call(command, given)
        return _run_to_its_end(result) if iscoroutine(result) else result

    run.__signature__ = Signature(list(_options_of(command)))  # type: ignore[attr-defined]
    return run


def _run_to_its_end(command: Coroutine[Any, Any, Any]) -> Any:
    """An exit or an interrupt in any task stops the loop, and one that a tool raised must fail only that tool."""
    with asyncio.Runner() as runner:
        main = runner.get_loop().create_task(command)

        async def result() -> Any:
            return await main

        while True:
            try:
                return runner.run(result())
            except (SystemExit, KeyboardInterrupt) as error:
                if main.done() or main.cancelling():  # A real Ctrl-C cancels it first.
                    raise
                logging.getLogger("sojourn").exception("A task raised %r, which ends only that task.", error)


def _options_of(function: Callable[..., Any]) -> Iterator[Parameter]:
    for parameter in signature(function).parameters.values():
        if _is_set(parameter.annotation):
            yield from _options_of(parameter.annotation)
        else:
            yield parameter.replace(kind=Parameter.KEYWORD_ONLY)


def _call(function: Callable[..., Any], given: dict[str, Any]) -> Any:
    kinds = {name: parameter.annotation for name, parameter in signature(function).parameters.items()}
    return function(**{name: _call(kind, given) if _is_set(kind) else given[name] for name, kind in kinds.items()})


def _is_set(annotation: object) -> bool:
    return is_dataclass(annotation)
