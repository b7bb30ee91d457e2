"""The exceptions that Sojourn raises at people. Each message names the cause and the remedy."""


class SojournError(Exception):
    """Something that the caller can put right. The command line prints it without a traceback."""


class AppError(SojournError, ValueError):
    """A mistake in an app's declarations."""


class Refused(SojournError):
    """An input or an operation that a session will not take."""


class NotFound(SojournError):
    """No such session, checkpoint or memory."""


class Unavailable(SojournError):
    """Temporal or the store cannot be reached just now. Trying again with the same id or token is safe."""


class SessionBusy(Unavailable):
    """Only this one session cannot take it just now."""
