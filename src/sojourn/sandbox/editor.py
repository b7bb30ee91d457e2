"""Anthropic's text editor tool, `text_editor_20250728`, on a sandbox's files.

Work on a text is done in a thread: with millions of lines it takes seconds, and other calls have heartbeats to send.
"""

import asyncio
import posixpath
import re
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import AfterValidator, AliasChoices, BaseModel, Field

from sojourn.core.editing import Text, ViewRange, parse_command, show_lines, split_lines
from sojourn.core.errors import Refused
from sojourn.core.text import clean
from sojourn.core.wire import Json
from sojourn.sandbox.files import absolute
from sojourn.sandbox.sandbox import Sandbox
from sojourn.sandbox.text_file import TextFile

MAX_FILE_BYTES = 10_000_000
MAX_LISTED = 1_000
DEPTH = 2
_IMAGES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a(?s:.*)\0",
    "image/webp": rb"RIFF(?s:....)WEBPVP8",
}


@dataclass(frozen=True)
class Image:
    data: bytes = field(repr=False)
    name: str

    @property
    def media_type(self) -> str | None:
        """By how it starts, whatever its name."""
        return next((kind for kind, start in _IMAGES.items() if re.match(start, self.data)), None)


def _absolute(path: str) -> str:
    try:
        return absolute(path)
    except OSError as error:
        raise ValueError(str(error).removesuffix(".")) from None


class Command(BaseModel):
    path: Annotated[str, Field(min_length=1), AfterValidator(_absolute)]

    @abstractmethod
    async def run(self, sandbox: Sandbox) -> str | Image: ...

    async def _read(self, sandbox: Sandbox) -> bytes:
        return await sandbox.read(self.path, max_bytes=MAX_FILE_BYTES)

    def _as_text(self, data: bytes) -> TextFile:
        if b"\0" in data or data.startswith(b"%PDF-"):
            raise Refused(f"The file {self.path} is binary, or text in UTF-16. Inspect or convert it with bash.")
        return TextFile.decode(self.path, data)


class View(Command):
    view_range: ViewRange = None

    async def run(self, sandbox: Sandbox) -> str | Image:
        try:
            data = await self._read(sandbox)
        except IsADirectoryError:
            return self._listing(await sandbox.list_folder(self.path, depth=DEPTH))
        if (image := Image(data, posixpath.basename(self.path))).media_type:
            return image
        return await asyncio.to_thread(self._numbered, data)

    def _numbered(self, data: bytes) -> str:
        if not (text := self._as_text(data).shown):
            return f"The file {self.path} is empty."
        shown = show_lines(self.path, split_lines(text), self.view_range)
        if (readable := clean(shown)) == shown:
            return shown
        return f"{readable}\n\nEach \ufffd is a byte that is not UTF-8. Edits keep them, but old_str cannot match one."

    def _listing(self, names: list[str]) -> str:
        nearest = sorted(sorted(names, key=lambda name: name.rstrip("/").count("/"))[:MAX_LISTED])
        header = f"Here're the files and directories up to {DEPTH} levels deep in {self.path}, excluding hidden items:"
        more = [f"... and {len(names) - MAX_LISTED:,} more."] if len(names) > MAX_LISTED else []
        return "\n".join([header, *(posixpath.join(self.path, name) for name in nearest), *more])


class Create(Command):
    file_text: Text

    async def run(self, sandbox: Sandbox) -> str:
        try:
            file = await asyncio.to_thread(self._as_text(await self._read(sandbox)).rewritten, self.file_text)
        except (OSError, Refused):  # There is no text to take after. Writing says so if the path will not do.
            await sandbox.write(self.path, self.file_text.encode())
            return f"File created successfully at: {self.path}"
        await sandbox.write(self.path, file.encode())
        kept = " It keeps its CRLF line endings." if len(file.text) > len(self.file_text) else ""
        kept += " It keeps its byte order mark (BOM), which only bash can remove." if file.bom else ""
        return f"The file {self.path} has been overwritten.{kept}"


class Edit(Command):
    """A command that changes the text of a file that exists."""

    @abstractmethod
    def change(self, file: TextFile) -> TextFile: ...

    async def run(self, sandbox: Sandbox) -> str:
        changed = await asyncio.to_thread(self.change, self._as_text(await self._read(sandbox)))
        await sandbox.write(self.path, changed.encode())
        return f"The file {self.path} has been edited."


class StrReplace(Edit, extra="forbid"):
    """With no `new_str` it deletes, so a misspelt one must not pass for none."""

    command: str
    old_str: Annotated[str, Field(min_length=1)]
    new_str: Text | None = None

    def change(self, file: TextFile) -> TextFile:
        return file.replaced(self.old_str, self.new_str or "")


class Insert(Edit):
    insert_line: int = Field(ge=0)
    insert_text: Text = Field(validation_alias=AliasChoices("insert_text", "new_str"))
    """Earlier versions of the tool called it `new_str`, and models still may."""

    def change(self, file: TextFile) -> TextFile:
        return file.inserted(self.insert_line, self.insert_text)


COMMANDS: dict[str, type[Command]] = {"view": View, "create": Create, "str_replace": StrReplace, "insert": Insert}


def parse_edit(arguments: Json) -> Command:
    """Check the editor's arguments without touching a file. Raises Refused with what the model should be told."""
    return parse_command(COMMANDS, arguments)


async def edit(sandbox: Sandbox, arguments: Json) -> str | Image:
    """Carry out a call of the editor. Raises Refused with what the model should be told."""
    try:
        return await parse_edit(arguments).run(sandbox)
    except OSError as error:
        raise Refused(str(error)) from error
