"""Telling the model to wrap up when a limit runs low, and telling it when that no longer holds."""

from sojourn.core.session.state import State
from sojourn.core.window import prompts

LOW_SHARE = 0.2
"""Of a limit, that is left."""


def is_due(state: State) -> bool:
    return bool(not state.budget.warned and state.work.steps and _running_low(state))


def warn(state: State) -> None:
    state.budget.warned, state.budget.wrapping_up = True, not state.run.format_1 or None
    state.tell("limit", prompts.wrap_up(_running_low(state)))


def take_new_limits(state: State) -> None:
    budget = state.budget
    if (budget.warned or budget.wrapping_up) and not (_running_low(state) or state.run.format_1):
        budget.wrapping_up = None
        state.tell("limit", prompts.MORE_ROOM)
    budget.warned = False


def _running_low(state: State) -> list[str]:
    """The next prompt's own cost does not count as left."""
    limits, left, prompt, deadline = state.limits, state.allowance, state.budget.next_prompt, state.deadline
    shares = {
        "budget": limits.usd and ((left.usd or 0) - (prompt.usd or 0)) / limits.usd,
        "token budget": limits.tokens and ((left.tokens or 0) - (prompt.tokens or 0)) / limits.tokens,
        "step allowance": limits.steps and (limits.steps - state.work.steps - 1) / limits.steps,
        "time": (deadline - state.run.now) / limits.time if deadline and limits.time else None,
    }
    return [name for name, share in shares.items() if share is not None and share < LOW_SHARE]
