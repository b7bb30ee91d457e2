"""`AgentSession`: one run of a session's workflow. It carries out what the state machine says is due."""

from collections.abc import Callable
from contextlib import suppress

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from sojourn.core import contracts
from sojourn.core.errors import Refused
from sojourn.core.history import HistorySize
from sojourn.core.inputs import WORKFLOW_TYPE, JournalId
from sojourn.core.operations import OPERATIONS, Operation, sent_as
from sojourn.core.pools import TURN
from sojourn.core.requests import ARRIVAL, Arrival
from sojourn.core.session import family, machine, operations, outside, queueing
from sojourn.core.session.actions import Lane
from sojourn.core.session.state import Continuation, Run, State
from sojourn.core.session.status import status_of
from sojourn.core.visibility import SCHEDULED_AT
from sojourn.core.wire import Model, parse

from .action_runner import ActionRunner
from .payloads import NOTHING, json_argument, one_argument


class Handlers:
    """A signal and an update for each operation. They take anything, since one that raised would stall the workflow."""

    _state: State
    _info: workflow.Info
    _observed: object = None

    @workflow.query(description="Where the session stands: its state, spend, reply and open requests.")
    def status(self) -> RawValue:
        return contracts.pack_in_full(status_of(self._state))

    def _observe(self) -> State:
        info, cancelled = self._info, workflow.cancellation_reason() is not None
        # It is asked many times in each workflow task, and all the rest changes only with these.
        if (moment := (workflow.time_ns(), info.get_current_history_length(), cancelled)) != self._observed:
            self._observed, suggested = moment, info.is_continue_as_new_suggested()
            history = HistorySize(info.get_current_history_length(), info.get_current_history_size())
            machine.observe(self._state, workflow.now(), history, new_run_suggested=suggested, cancelled=cancelled)
        return self._state

    def _current(self) -> State:
        """The state, under today's rules from the first moment that the history does not say otherwise."""
        # `patched` remembers its answer for the whole run, so each workflow task asks under a name of its own.
        if self._state.run.format_1 and workflow.patched(f"format-2.{workflow.info().get_current_history_length()}"):
            machine.leave_format_1(self._state)
        return self._observe()


def _add_operation(kind: type[Operation]) -> None:
    @workflow.signal(name=kind.name, description=kind.__doc__)
    @one_argument
    def signal(self: Handlers, payload: RawValue = NOTHING, *extra: object) -> None:
        operations.take_signal(self._current(), kind, json_argument(payload, extra))

    @workflow.update(name=kind.name, description=kind.__doc__)
    @one_argument
    def update(self: Handlers, payload: RawValue = NOTHING, *extra: object) -> RawValue:
        state, sent = self._current(), workflow.current_update_info()
        operation = parse(kind, json_argument(payload, extra))
        operations.apply(state, sent_as(operation, sent.id) if sent and not state.run.format_1 else operation)
        return contracts.pack_in_full(status_of(self._state).abridged())

    @update.validator
    @one_argument
    def validate(self: Handlers, payload: RawValue = NOTHING, *extra: object) -> None:
        try:
            operations.check_update(self._observe(), kind, json_argument(payload, extra))
        except Refused as problem:
            raise ApplicationError(str(problem), type=Refused.__name__) from None

    setattr(Handlers, f"{kind.name}_signal", signal)
    setattr(Handlers, f"{kind.name}_update", update)


def _add_own_signal(name: str, kind: type[Model], take: Callable[[State, Model], None]) -> None:
    @workflow.signal(name=name, description="Sent by Sojourn itself, not by people.")
    @one_argument
    def signal(self: Handlers, payload: RawValue = NOTHING, *extra: object) -> None:
        with suppress(Refused):
            take(self._current(), parse(kind, json_argument(payload, extra)))

    setattr(Handlers, name, signal)


for _kind in OPERATIONS:
    _add_operation(_kind)
_add_own_signal(TURN, JournalId, queueing.take_turn)
_add_own_signal(queueing.RESTING, JournalId, queueing.take_resting)
_add_own_signal(family.DETACH, JournalId, family.take_detach)
_add_own_signal(family.CHILD_CLOSING, JournalId, family.take_child_closing)
_add_own_signal(ARRIVAL, Arrival, outside.take_arrival)


@workflow.defn(name=WORKFLOW_TYPE, sandboxed=False)
class AgentSession(Handlers):
    @workflow.init
    @one_argument
    def __init__(self, payload: RawValue = NOTHING, *extra: object) -> None:
        info = self._info = workflow.info()
        given = json_argument(payload, extra)
        run = Run(workflow.now(), lambda: workflow.random().random(), format_1=True)
        if info.continued_run_id and isinstance(given, dict) and "continues" in given:
            self._state = State.resumed(contracts.unpack(Continuation, payload).continues, run)
        else:
            id = JournalId(session=info.workflow_id, run=info.first_execution_run_id)
            scheduled_at = info.typed_search_attributes.get(SCHEDULED_AT)
            self._state = machine.new_session(id, given, run, info.workflow_start_time, scheduled_at)
        self._runner = ActionRunner(self._observe, self._follow)

    @workflow.run
    @one_argument
    async def run(self, payload: RawValue = NOTHING, *extra: object) -> RawValue:
        self._runner.watch()  # Only the wait for the `work` lane begins sooner, and that observes nothing.
        for lane in machine.BACKGROUND:
            self._runner.start(lane)
        await self._follow("session")
        if not self._state.closing.closed:
            workflow.continue_as_new(contracts.pack(self._state.continuation()), memo=self._runner.memo())
        status = status_of(self._state)
        if status.stop_reason == "error":
            raise ApplicationError(status.detail or "", self.status(), type="SessionError", non_retryable=True)
        return self.status()

    async def _follow(self, lane: Lane) -> None:
        await machine.follow(lane, self._current, self._runner.run)
