"""Removing secrets from whatever is stored, logged or shown to the model."""

import logging
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sojourn.agent import secrets
from sojourn.core.status import Status
from sojourn.core.text import clean, clean_json, clip, without_callbacks

logger = logging.getLogger("sojourn.session")


@dataclass(frozen=True)
class Redactor:
    """Callback URLs count as secrets in text."""

    declared: Sequence[str] = field(repr=False)

    @property
    def secrets(self) -> Sequence[str]:
        """The app's, and any that the running activity's code has named."""
        named = secrets.current().forms.copy()
        return secrets.longest_first([*self.declared, *named]) if named else self.declared

    def text(self, text: str) -> str:
        return without_callbacks(clean(text, self.secrets))

    def json(self, value: Any) -> Any:
        return clean_json(value, self.secrets)

    def status(self, status: Status) -> Status:
        """The workflow has some of it straight from a person."""
        said = self.json(status.model_dump(include={"detail", "purpose"}))
        pending = [request.model_copy(update=self.json({"purpose": request.purpose})) for request in status.pending]
        return status.model_copy(update=said | {"pending": pending})

    def describe(self, error: BaseException) -> str:
        return clip(self.text("".join(traceback.format_exception_only(error)).strip()), 4_000)

    def log_failure(self, what: str, error: BaseException) -> None:
        logger.warning("%s\n%s", what, self.text("".join(traceback.format_exception(error)).rstrip()))
