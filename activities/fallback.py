"""Which of an agent's models takes an attempt, and whether another takes over when it fails."""

from collections.abc import Mapping
from dataclasses import dataclass

from sojourn.agent.agent import Agent
from sojourn.agent.models import Model
from sojourn.core.contracts import ModelTask
from sojourn.core.failures import Cause, ModelFailure
from sojourn.core.window.view import View

from .api_errors import answer_of, is_unavailable


@dataclass(frozen=True)
class Choice:
    model: Model
    fallback: str | None
    """Its name, unless it is the first model."""
    next: Model | None
    passed_over: Mapping[str, Cause]

    def after(self, failure: ModelFailure, error: Exception | None = None) -> ModelFailure:
        """What a failure means for the session, given the other models.

        The first model gives way only if it is unavailable. A fallback also gives way if it cannot be used or
        afforded, which must not end a session that has only to wait for the first.
        """
        unusable = self.fallback is not None and failure.cause in ("fault", "rejected", "usd")
        if not (self.next or self.passed_over) or not (unusable or (error and is_unavailable(error))):
            return failure
        cause, detail = failure.cause, (error and answer_of(error)) or failure.detail
        if self.next:
            detail = f"{detail} Trying {self.next.name}."
        elif "transient" in self.passed_over.values():
            cause = "transient"
        elif cause == "rejected":
            cause, detail = "fault", f"{detail} No other model is available. Mend that, then resume the session."
        else:
            detail = failure.detail
        if not self.next:
            detail = f"{self.model.name} was tried because {' and '.join(self.passed_over)} could not serve. {detail}"
        return ModelFailure(
            cause=cause,
            detail=detail,
            retry_after=failure.retry_after,
            passed_over=self.model.name,
            next_model=self.next and self.next.name,
        )


def choose(agent: Agent, task: ModelTask, view: View) -> Choice:
    """The first model that has not been passed over. An unfinished reply goes first to the one that began it."""
    models = agent.judges if task.purpose in ("goal", "drift") else agent.models
    first, names = models[0], [model.name for model in models]
    if task.purpose == "step" and view.reply and view.reply.unfinished:
        models = sorted(models, key=lambda model: model.name != view.last_fallback)
    passed_over = {name: cause for name, cause in (task.passed_over or {}).items() if name in names}
    model, *rest = [model for model in models if model.name not in passed_over] or [first]
    return Choice(model, None if model is first else model.name, rest[0] if rest else None, passed_over)
