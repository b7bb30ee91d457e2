"""`run_agent`: a session as a child of a team's own workflow."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack, overload

from temporalio import workflow
from temporalio.common import RawValue, WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError, ChildWorkflowError

with workflow.unsafe.imports_passed_through():
    from pydantic import BaseModel, ValidationError

    from sojourn.agent import chat_ids
    from sojourn.agent.start import Start
    from sojourn.core import contracts
    from sojourn.core.errors import Refused, SojournError
    from sojourn.core.grants import Grant
    from sojourn.core.inputs import WORKFLOW_TYPE
    from sojourn.core.limits import Limits
    from sojourn.core.status import Status
    from sojourn.core.text import head, label, to_json
    from sojourn.core.visibility import fair_share
from sojourn.core.wire import explain

if TYPE_CHECKING:
    from sojourn.agent.agent import Agent

Output = TypeVar("Output", bound=BaseModel)


class Options(TypedDict, total=False):
    """As in `Start`, and the task queue of the agent's workers if it is not the parent's."""

    id: str
    task_queue: str
    owner: str | None
    purpose: str | None
    facts: Mapping[str, Any] | None
    goal: str | None
    limits: Limits | Mapping[str, Any] | None
    grants: Sequence[Grant | Mapping[str, Any]] | None


class StoppedShort(ApplicationError):
    """The session closed without finishing its work. Outside the workflow, the status is in `details[0]`."""

    def __init__(self, status: Status) -> None:
        said = f"Session {status.id} stopped short ({status.stop_reason}). {status.detail or ''}".strip()
        super().__init__(said, contracts.pack_in_full(status), type="StoppedShort", non_retryable=True)
        self.status = status


@overload
async def run_agent(
    agent: "Agent | str", message: str, *, output: type[Output], **options: Unpack[Options]
) -> Output: ...
@overload
async def run_agent(agent: "Agent | str", message: str, *, output: None = None, **options: Unpack[Options]) -> Any: ...
async def run_agent(
    agent: "Agent | str", message: str, *, output: type[BaseModel] | None = None, **options: Unpack[Options]
) -> Any:
    """From workflow code, run a session to its close and return its output, or its reply if it has none.

    Every error is a Temporal failure, so one that is not caught fails the workflow instead of stalling it.
    """
    name = agent if isinstance(agent, str) else agent.name
    status = await _attend(await _start(name, message, **options))
    if not status.finished:
        raise StoppedShort(status)
    if output is None:
        return status.reply if status.output is None else status.output
    try:
        return output.model_validate_json(to_json(status.output))
    except ValidationError as error:
        problem = f"The output of {name} is not a {output.__name__}; give the agent that `output`. {explain(error)}"
        raise ApplicationError(problem, contracts.pack_in_full(status), type="BadOutput", non_retryable=True) from None


async def _start(
    agent: str, message: str, *, id: str | None = None, task_queue: str | None = None, **fields: Any
) -> workflow.ChildWorkflowHandle[None, RawValue]:
    parent = workflow.info().workflow_id
    try:
        if unknown := fields.keys() - Options.__annotations__.keys():
            raise Refused(f"it takes no {', '.join(sorted(unknown))}")
        given = Start(message, id=id, **fields)
        session = given.as_input(agent, {"message": message, "by": head(parent, 255)})
        chat_ids.require_own(given.id or parent, session.owner, session.by)
    except SojournError as problem:
        raise ApplicationError(f"run_agent: {problem}", type=Refused.__name__, non_retryable=True) from None
    return await workflow.start_child_workflow(
        WORKFLOW_TYPE,
        contracts.pack(session),
        id=given.id or f"{head(parent, 150)}.{head(agent, 64)}-{workflow.uuid4().hex[:10]}",
        task_queue=task_queue,
        result_type=RawValue,
        id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
        parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
        static_summary=label(agent),
        priority=fair_share(session.owner),
    )


async def _attend(child: workflow.ChildWorkflowHandle[None, RawValue]) -> Status:
    try:
        return contracts.unpack(Status, await asyncio.shield(child))
    except asyncio.CancelledError:
        # A cancelled session closes normally, as `stopped`, which unshielded would swallow the cancellation.
        child.cancel()
        await asyncio.gather(child, return_exceptions=True)
        raise
    except ChildWorkflowError as error:
        if status := contracts.status_in_failure(error):
            return status
        raise
