"""The fields and the files of a form."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Request
from starlette.datastructures import FormData, UploadFile

from sojourn.agent.files import MB, File
from sojourn.agent.uploads import MAX_FILES_BYTES, MAX_MESSAGE_BYTES
from sojourn.web.errors import Invalid

FormValues = dict[str, str]

MAX_UPLOAD_BYTES = MAX_MESSAGE_BYTES + MAX_FILES_BYTES + 4 * MB
"""The `max_body_size` of a route that takes `Files`."""
NO_ACTION = "The form did not say what to do; press one of its buttons."


async def _parsed(request: Request) -> AsyncIterator[FormData]:
    async with request.form(max_part_size=MAX_UPLOAD_BYTES) as form:  # The route's own limit comes first.
        yield form


Parsed = Annotated[FormData, Depends(_parsed)]


def values_in(form: FormData) -> FormValues:
    """Browsers send every line break as CRLF."""
    return {name: value.replace("\r\n", "\n") for name, value in form.items() if isinstance(value, str)}


async def _values(form: Parsed) -> FormValues:
    return values_in(form)


async def files_in(form: FormData) -> list[File]:
    """Those in the field `files`. With none chosen, a browser sends one with no name and nothing in it."""
    for name, value in form.multi_items():
        if isinstance(value, UploadFile) and name != "files":
            raise Invalid(f"{name:.80}: it is a file; send every file in the field `files`")
        if isinstance(value, str) and value and name == "files":
            raise Invalid("files: it is text; attach each file with its name, as curl does with -F files=@PATH")
    sent = [each for each in form.getlist("files") if isinstance(each, UploadFile) and (each.filename or each.size)]
    return [File(await each.read(), each.content_type or "", name=each.filename or None) for each in sent]


async def _files(form: Parsed) -> list[File]:
    return await files_in(form)


Form = Annotated[FormValues, Depends(_values)]
Files = Annotated[list[File], Depends(_files)]
