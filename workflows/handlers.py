"""A signal and an update for each operation. They take anything, since one that raised would stall the workflow."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from sojourn.core import contracts
from sojourn.core.errors import Refused
from sojourn.core.events import Ignored
from sojourn.core.operations import OPERATIONS, Operation
from sojourn.core.session import control
from sojourn.core.session.state import State
from sojourn.core.text import clean, line
from sojourn.core.wire import Wire, parse

from .family import Family

Function = TypeVar("Function", bound=Callable[..., object])

NOTHING = contracts.pack(Wire())


def one_argument(function: Function) -> Function:
    """Hide `*extra` from the SDK, which hands over a raw payload only if the arguments match in number."""
    signature = inspect.signature(function)
    itself, payload, _ = signature.parameters.values()
    shown = signature.replace(parameters=[itself.replace(annotation=itself.empty), payload])
    function.__dict__["__signature__"] = shown
    return function


def read(payload: RawValue, extra: tuple[object, ...]) -> object:
    """The one JSON argument. No argument is an empty object, and anything unreadable is None."""
    with suppress(Exception):
        if not extra:
            value = workflow.payload_converter().from_payload(payload.payload)
            return {} if value is None else value
    return None


class Handlers:
    _state: State
    _family: Family

    @workflow.query(description="Where the session stands: its state, spend, reply and open requests.")
    def status(self) -> RawValue:
        return contracts.pack_in_full(self._state.status())

    def _vet(self, kind: type[Operation], payload: object, *, acknowledged: bool = False) -> Operation:
        operation = parse(kind, payload)
        control.check(self._state, operation, workflow.now(), acknowledged=acknowledged)
        return operation

    def _carry_out(self, operation: Operation) -> None:
        control.apply(self._state, operation, workflow.now())
        self._family.relay(operation)

    def _ignore(self, kind: type[Operation], payload: object, problem: Refused) -> None:
        if self._state.ending:
            return  # Recording it would let a stream of them keep the session from ever closing.
        by = payload.get("by") if isinstance(payload, dict) else None
        by = line(clean(by)) if isinstance(by, str) else None
        self._state.outbox.append(Ignored(operation=kind.name, by=by, reason=str(problem)))


def _add_handlers(kind: type[Operation]) -> None:
    @workflow.signal(name=kind.name, description=kind.__doc__)
    @one_argument
    def signal(self: Handlers, payload: RawValue = NOTHING, *extra: object) -> None:
        given = read(payload, extra)
        try:
            self._carry_out(self._vet(kind, given, acknowledged=True))
        except Refused as problem:
            self._ignore(kind, given, problem)

    @workflow.update(name=kind.name, description=kind.__doc__)
    @one_argument
    def update(self: Handlers, payload: RawValue = NOTHING, *extra: object) -> RawValue:
        self._carry_out(self._vet(kind, read(payload, extra)))
        return contracts.pack_in_full(self._state.status().abridged())

    @update.validator
    @one_argument
    def validate(self: Handlers, payload: RawValue = NOTHING, *extra: object) -> None:
        try:
            self._vet(kind, read(payload, extra))
        except Refused as problem:
            raise ApplicationError(str(problem), type=Refused.__name__) from None

    setattr(Handlers, f"{kind.name}_signal", signal)
    setattr(Handlers, f"{kind.name}_update", update)


for _kind in OPERATIONS:
    _add_handlers(_kind)
