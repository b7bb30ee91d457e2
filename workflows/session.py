"""`AgentSession`: one run of a session's workflow, from its input to its result or the next run."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue, SearchAttributeKey
from temporalio.exceptions import ApplicationError

from sojourn.core import contracts
from sojourn.core.inputs import WORKFLOW_TYPE, JournalId
from sojourn.core.session.beginning import Continuation, begin

from .closing import Closer
from .family import Family
from .handlers import NOTHING, Handlers, one_argument, read
from .herald import Herald
from .loop import Loop
from .monitor import Monitor
from .scribe import Scribe
from .waiting import Pace, until

SCHEDULED_AT = SearchAttributeKey.for_datetime("TemporalScheduledStartTime")


@workflow.defn(name=WORKFLOW_TYPE)
class AgentSession(Handlers):
    @workflow.init
    @one_argument
    def __init__(self, payload: RawValue = NOTHING, *extra: object) -> None:
        info, given = workflow.info(), read(payload, extra)
        if info.continued_run_id and isinstance(given, dict) and "continues" in given:
            self._state = contracts.unpack(Continuation, payload).continues
        else:
            journal = JournalId(session=info.workflow_id, run=info.first_execution_run_id)
            self._state = begin(
                journal, given, info.workflow_start_time, info.typed_search_attributes.get(SCHEDULED_AT)
            )
        self._pace = Pace(self._state)
        self._scribe = Scribe(self._state, self._pace)
        self._family = Family(self._state, self._pace)

    @workflow.run
    @one_argument
    async def run(self, payload: RawValue = NOTHING, *extra: object) -> RawValue:
        state, monitor = self._state, Monitor(self._state)
        loop = Loop(state, self._pace, self._scribe, self._family)
        closer = Closer(state, self._pace, self._scribe, self._family)
        for duty in (
            self._pace.keep_time,
            self._scribe.keep_records,
            Herald(state, self._pace, self._scribe).keep_hooks_informed,
            self._family.keep_successor_informed,
            monitor.keep_current,
        ):
            self._spawn(duty)
        while not state.closed:
            await until(self._spawn(loop.run).done)
            await closer.settle()
            if state.ending is None:
                workflow.continue_as_new(contracts.pack(Continuation(continues=state)), memo=monitor.memo())
            await closer.close()
        monitor.publish()
        status = state.status()
        if status.stop_reason == "error":
            raise ApplicationError(status.detail or "", self.status(), type="SessionError", non_retryable=True)
        return self.status()

    def _spawn(self, work: Callable[[], Coroutine[Any, Any, None]]) -> asyncio.Task[None]:
        """In a task of its own. A bug there closes the session, instead of failing workflow tasks for ever."""

        async def guarded() -> None:
            try:
                await work()
            except Exception as error:
                workflow.logger.exception("The session failed")
                self._scribe.give_up(f"Sojourn itself failed: {error!r}")

        return asyncio.create_task(guarded())
