"""When a window is full, so that it has to be compacted before the next step."""

from math import inf

from sojourn.agent.agent import Agent
from sojourn.agent.models import facts_of
from sojourn.core.contracts import ModelTask
from sojourn.core.events import ModelFailed, Replied, Returned, Started, Summarised
from sojourn.core.text import size
from sojourn.core.window import openings, prompts
from sojourn.core.window.transcript import BYTES_PER_TOKEN
from sojourn.core.window.view import View

from .model_request import failed, reservation_for

USABLE_CONTEXT = 0.75
"""The rest of the model's context is room for one more step, and for the summary."""
USABLE_BUDGET = 0.9
"""For the prompts of a summary and of the step after it. The rest is for their replies."""
LAST_CHANCE = 0.5
SUMMARY_WORDS = 2_000
SHORT_SUMMARY_WORDS, SHORT_SUMMARY_BYTES = 600, 4_000
"""For a thread whose budget has to pay for the window that the summary opens."""
SMALL_WINDOW = 10_000
"""A summary would save too little of a conversation of fewer tokens."""


def compaction_threshold(agent: Agent, task: ModelTask) -> int:
    """By the smallest of the agent's models, so that any of them can take over."""
    first, *fallbacks = (facts_of(model.name).context_tokens for model in agent.models)
    context = min([task.context_tokens or first, *fallbacks])
    return min(agent.window.compact_at, int(context * USABLE_CONTEXT))


def summary_words(agent: Agent, view: View, task: ModelTask) -> int:
    most = SHORT_SUMMARY_WORDS if _outgrows_its_budget(agent, view, task) else SUMMARY_WORDS
    return min(most, compaction_threshold(agent, task) // 10)


def due_for_compaction(agent: Agent, view: View, task: ModelTask) -> ModelFailed | None:
    if _outgrows_its_budget(agent, view, task):
        return failed(task, "full", "The thread's conversation takes too much of what a session may spend.")
    limit = compaction_threshold(agent, task)
    # The model sees what a window opens with before that counts, and likewise results that no compaction can carry.
    sees_first = not view.step or any(result.content.files or result.private for result in view.in_step(Returned))
    if (view.transcript.measured_tokens if sees_first else view.transcript.likely_tokens) < limit:
        return None
    first = next(view.all(Replied), None) if isinstance(view.opened_by, Summarised) else None
    if first and (opened_at := first.context_tokens - first.spend.output_tokens) >= limit:
        return failed(
            task,
            "rejected",
            f"Compaction cannot shrink the window: it reopened at {opened_at:,} tokens and compacts at {limit:,}. "
            "Raise Window(compact_at=…), or shorten the instructions, tools, task or facts.",
        )
    return failed(task, "full", f"The window has reached {limit:,} tokens.")


def _outgrows_its_budget(agent: Agent, view: View, task: ModelTask) -> bool:
    """A thread must compact while one of its sessions can still pay for that, or none could ever reply again."""
    origin = view.opened_by.origin if isinstance(view.opened_by, Started) and not view.step else None
    if not (origin and origin.journal.session == task.slot.journal.session):
        return False
    if (tokens := view.transcript.measured_tokens) <= SMALL_WINDOW:
        return False

    def share(tokens: int) -> float:
        usd = reservation_for(agent, agent.models[0], task, tokens).prompt_usd
        return max(usd / (task.allowance.usd or inf), tokens / (task.allowance.tokens or inf))

    # Until a reply has measured it, the new window is reserved at a token for each byte.
    carried = [*prompts.standing(view.brief), *(said.content.text for said in view.brief.unanswered)]
    fixed = openings.overhead(view.opening.system, view.opening.tools)
    reopened = fixed + sum(map(size, carried)) + SHORT_SUMMARY_BYTES
    if tokens < 2 * reopened // BYTES_PER_TOKEN or share(reopened) > USABLE_BUDGET:
        return False
    if share(tokens + reopened) < USABLE_BUDGET:
        return share(2 * tokens + reopened) > 1
    return share(tokens) > LAST_CHANCE  # This session may then have too little left to reply, but the next will not.
