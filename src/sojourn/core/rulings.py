"""How a ruling reads, the same in a refusal, on a terminal and on a page."""

from sojourn.core.events import Decided
from sojourn.core.status import HeldDecision

_WORDS = {"happened": "confirmed as done", "retry": "sent to run again", "extended": "raised", "void": "withdrawn"}


def in_words(ruling: str) -> str:
    return _WORDS.get(ruling, ruling)


def account(decision: Decided | HeldDecision) -> str:
    """As in `approved with an edit by Ann`."""
    edited = " with an edit" * (decision.arguments is not None)
    return in_words(decision.ruling) + edited + f" by {decision.by}" * bool(decision.by)
