"""Running Sojourn's workflows: outside Temporal's sandbox, and guarded against a fault in the SDK.

All that they import is passed through the sandbox, which would check nothing and slow every task.

To answer a query, the SDK (1.38) also applies the events of a workflow task that has yet to start, and keeps the
commands that they lead to. The task then starts at another time and with more to do, so no replay repeats those
commands, and the run stalls for good. Failing that query has the SDK forget the run, and start the task afresh.
"""

from collections.abc import Callable

from temporalio.bridge.proto.workflow_activation import WorkflowActivation
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion
from temporalio.worker import UnsandboxedWorkflowRunner, WorkflowInstance, WorkflowInstanceDetails

Activate = Callable[[WorkflowActivation], WorkflowActivationCompletion]


class GuardedRunner(UnsandboxedWorkflowRunner):
    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        instance = super().create_instance(det)
        if det.defn.cls.__module__.startswith("sojourn."):
            vars(instance)["activate"] = _guarded(instance.activate)
        return instance


def _guarded(activate: Activate) -> Activate:
    length = size = 0
    is_ahead = False

    def guarded(activation: WorkflowActivation) -> WorkflowActivationCompletion:
        nonlocal length, size, is_ahead
        if not any(job.HasField("query_workflow") for job in activation.jobs):
            # Only the start of a task tells of a new size.
            is_ahead = activation.history_length > length and activation.history_size_bytes == size > 0
            length, size = activation.history_length, activation.history_size_bytes
        elif is_ahead:
            refusal = WorkflowActivationCompletion(run_id=activation.run_id)
            refusal.failed.failure.message = "The query overtook a workflow task; ask again."
            return refusal
        return activate(activation)

    return guarded
