"""All that the commands print goes through here, where it is escaped and never read as markup.

Text from people, tools and the model stays text, both on a terminal and in a command that is pasted.
Nothing is cut short or broken inside a word, so an id or a command can always be copied.
"""

import errno
import json
import os
import re
import shlex
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from pydantic_core import to_jsonable_python
from rich.console import Console
from rich.text import Text

from sojourn.core.errors import SojournError

Part = str | tuple[str, str]
"""Text, or text and its Rich style."""

GAP = INDENT = "  "
READABLE_WIDTH = 110


# Controls, marks that reorder or hide text, and the halves of characters that cannot be encoded.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff"
    "\ud800-\udfff\U000e0000-\U000e007f]"
)


class OutputLost(SojournError):
    """What a command prints can no longer be written."""


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit, which ends only the task that printed."""
        raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))


class Screen:
    def __init__(self, *, stderr: bool = False) -> None:
        self.console = _Console(stderr=stderr, soft_wrap=True, markup=False, emoji=False, highlight=False)

    def line(self, *parts: Part) -> None:
        """Exactly one line, whatever the parts hold."""
        text = styled(*parts)
        text.rstrip()
        with self._writing():
            self.console.print(text)

    def block(self, text: str, *, label: Part = "", indent: int = 0, style: str = "") -> None:
        """Any number of lines, all indented, so that none can pass for one of ours. A terminal gets them wrapped."""
        margin = _padded(label, indent)
        width = max(20, min(self.console.width, READABLE_WIDTH) - indent)
        for line in map(one_line, text.replace("\r\n", "\n").strip("\n").split("\n")):
            for piece in _wrapped(line, width) if self.console.is_terminal else [line]:
                self.line(margin, (piece, style))
                margin = " " * indent

    def fields(self, rows: Iterable[tuple[str, Part | None]], *, width: int = 11) -> None:
        """Names beside their values, indented. One with no value is left out."""
        for name, value in rows:
            text, style = _split(value or "")
            if text:
                self.block(text, label=(f"{INDENT}{name} ", "dim"), indent=len(INDENT) + width, style=style)

    def command(self, purpose: str, command: str, *, width: int = 11) -> None:
        """A command from `suggest`, lined up with `fields` but never wrapped."""
        self.line(_padded((f"{INDENT}{purpose} ", "dim"), len(INDENT) + width), (command, "cyan"))

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[Part]]) -> None:
        """One line to a row, however narrow the terminal."""
        lines: list[Sequence[Part]] = [[(heading.upper(), "dim") for heading in headings], *rows]
        widths = [max(styled(cell).cell_len for cell in column) + len(GAP) for column in zip(*lines, strict=True)]
        for cells in lines:
            self.line(*map(_padded, cells, widths))

    def json(self, value: object, *, indent: int | None = 2) -> None:
        """Models keep their nulls. The output is ASCII, so it too is safe on a terminal."""
        text = json.dumps(value, indent=indent, default=to_jsonable_python)
        with self._writing():
            print(text, file=self.console.file, flush=True)

    def data(self, data: bytes) -> None:
        """As it is, for a file or another program."""
        with self._writing():
            self.console.file.buffer.write(data)  # type: ignore[attr-defined]
            self.console.file.flush()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Python would otherwise try what is left again as it exits, and print that failure too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.console.file.fileno())
            if isinstance(error, BrokenPipeError):
                raise  # The reader has left, as `head` does. Typer then exits with 1, and says nothing.
            raise OutputLost(f"The output is incomplete: {error.strerror}. Send it somewhere else.") from error


out, err = Screen(), Screen(stderr=True)


def visible(text: str) -> str:
    """The text, with whatever a terminal would act on written out, as in `\\x1b`. Newlines and tabs stay."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return visible(text).replace("\n", r"\n")


def suggest(command: str, *arguments: str, **options: str | None) -> str:
    """A `sojourn` command that is safe to paste into a shell. An option that is None is left out."""
    flags = [word for name, value in options.items() if value for word in (f"--{name.replace('_', '-')}", value)]
    looks_like_option = any(argument.startswith("-") for argument in arguments)
    words = [*flags, "--", *arguments] if looks_like_option else [*arguments, *flags]
    return " ".join(["sojourn", command, *map(_quoted, words)])


def _quoted(word: str) -> str:
    if one_line(word) == word and "\t" not in word:
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in word.encode(errors="surrogateescape")) + "'"


def styled(*parts: Part) -> Text:
    return Text.assemble(*((one_line(text), style) for text, style in map(_split, parts)))


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def _split(part: Part) -> tuple[str, str]:
    return (part, "") if isinstance(part, str) else part


def _padded(part: Part, width: int) -> Part:
    text, style = _split(part)
    return text + " " * (width - styled(text).cell_len), style


def _wrapped(line: str, width: int) -> list[str]:
    return textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False) or [""]
