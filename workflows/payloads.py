"""Taking whatever arguments a workflow or a handler is sent, so that no bad one makes the SDK raise."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from temporalio import workflow
from temporalio.common import RawValue

from sojourn.core import contracts
from sojourn.core.wire import Wire

Function = TypeVar("Function", bound=Callable[..., object])

NOTHING = contracts.pack(Wire())


def one_argument(function: Function) -> Function:
    """Hide `*extra` from the SDK, which hands over a raw payload only if the arguments match in number."""
    signature = inspect.signature(function)
    itself, payload, _ = signature.parameters.values()
    function.__dict__["__signature__"] = signature.replace(
        parameters=[itself.replace(annotation=itself.empty), payload]
    )
    return function


def json_argument(payload: RawValue, extra: tuple[object, ...]) -> object:
    """The one JSON argument. No argument is an empty object, and anything unreadable is None."""
    with suppress(Exception):
        if not extra:
            value = workflow.payload_converter().from_payload(payload.payload)
            return {} if value is None else value
    return None
