"""Reading values and answers as people type them. One that could mean two things is refused."""

import signal
import sys
from collections.abc import Iterable

from sojourn.agent.charsets import decode, guessed
from sojourn.agent.files import MAX_TEXT_BYTES, MB, File
from sojourn.agent.uploads import require_within_limits
from sojourn.cli.output import err
from sojourn.core.errors import Refused
from sojourn.core.limits import Limits
from sojourn.core.wire import parse
from sojourn.sessions.parsing import read_limit


def message(given: str) -> str:
    """The text, or all of stdin for `-`."""
    if given != "-":
        return given
    text, _, guess = decode(piped())
    if text is None:
        raise Refused("The message on stdin is not UTF-8 or other known text; convert it, or pass it with --file.")
    warn_of(guess, "stdin")
    return text


def piped() -> bytes:
    """All of stdin, which may be as large as a file."""
    if len(data := sys.stdin.buffer.read(MAX_TEXT_BYTES + 1)) > MAX_TEXT_BYTES:
        raise Refused(f"There is over {MAX_TEXT_BYTES // MB} MB on stdin, which is too much; split it up.")
    return data


def confirm(question: str, *, given: bool) -> None:
    """Return only on a yes. The question goes to stderr, so that stdout stays fit for JSON."""
    if given:
        return
    if not sys.stdin.isatty():
        raise Refused("Nothing was changed: there is no terminal to confirm on. Add --yes to go ahead.")
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    # An event loop's own handler would leave Ctrl-C unanswered until the line is ended.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        answer = sys.stdin.readline()
    finally:
        signal.signal(signal.SIGINT, handler)
    if answer.strip().lower() not in ("y", "yes"):
        raise Refused("Nothing was changed; answer y to go ahead.")


def files(paths: Iterable[str] | None) -> list[File]:
    found: list[File] = []
    for path in paths or ():
        found.append(File.read(path))
        require_within_limits(found)
    for file in found:
        if file.media_type != "application/pdf":  # Slow to search, and a small one may look like text.
            warn_of(decode(file.data).guess, file.name)
    return found


def warn_of(guess: str | None, source: str | None) -> None:
    if guess:
        remedy = "If that is wrong, convert it, as with `iconv -f cp1250 -t utf-8`."
        err.line((f"{source}: {guessed(guess)} {remedy}", "yellow"))


def usd(given: str | None) -> float | None:
    """`--usd`, where it has no default."""
    return found.usd if (found := limits(usd=given)) else None


def limits(**given: str | None) -> Limits | None:
    """Only the limits that were given, so that the rest keep their values."""
    fields = {name: read_limit(name, text, f"--{name}") for name, text in given.items() if text is not None}
    return parse(Limits, fields) if fields else None
