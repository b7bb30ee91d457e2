"""Routes whose JSON body may also come as `multipart/form-data`: the same fields, and `files`."""

import json
import re
from collections.abc import Collection
from itertools import islice
from typing import Annotated

from fastapi import Depends, Request
from python_multipart.multipart import parse_options_header
from starlette.exceptions import HTTPException
from starlette.types import Message

from sojourn.agent.files import MB, File
from sojourn.core.wire import Json
from sojourn.web.errors import Invalid
from sojourn.web.forms import MAX_UPLOAD_BYTES, files_in, values_in
from sojourn.web.routing import GuardedRoute

MULTIPART = "multipart/form-data"
MAX_JSON_BYTES = 32 * MB
"""Room for the longest message, even with its text escaped."""
MAX_JSON_PARTS = 1_000_000
"""More than fit in any field. Each takes up to 80 bytes of memory once it is parsed."""

_JSON_PART = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[{,]')
_UPLOADED = "sojourn.files"
_JSON_FIELDS = ("facts", "limits", "grants")
_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}


class JsonRoute(GuardedRoute):
    async def prepared(self, request: Request) -> Request:
        _require_few_parts(await request.body())
        return request


class UploadRoute(JsonRoute):
    """It hands on a form's fields as JSON, so that both kinds of body are checked by the same model."""

    async def prepared(self, request: Request) -> Request:
        if not request.headers.get("content-type", "").lower().startswith(MULTIPART):
            if len(await request.body()) > MAX_JSON_BYTES:
                raise HTTPException(413, f"A JSON body is at most 32 MB; send files as {MULTIPART}.")
            return await super().prepared(request)
        await _require_whole(request)
        async with request.form(max_part_size=MAX_UPLOAD_BYTES) as form:
            request.scope[_UPLOADED] = await files_in(form)
            if repeated := [name for name in form if name != "files" and len(form.getlist(name)) > 1]:
                raise Invalid(f"{repeated[0]:.80}: it is given twice; give it once")
            given = {name: text for name, text in values_in(form).items() if text}
        said = "text" if self.name == "message" else "message"
        body = json.dumps({said: ""} | {name: _value(name, text) for name, text in given.items()}).encode()

        async def receive() -> Message:
            return {"type": "http.request", "body": body}

        return Request({**request.scope, "headers": [(b"content-type", b"application/json")]}, receive)


async def _require_whole(request: Request) -> None:
    """The parser would drop a part that is cut short, and say nothing."""
    boundary = parse_options_header(request.headers["content-type"])[1].get(b"boundary")
    if boundary and b"--%b--" % boundary not in await request.body():
        raise HTTPException(400, "The form ends before its closing boundary; send the whole of it.")


def _require_few_parts(text: bytes) -> None:
    if len(text) > MAX_JSON_PARTS and any(islice(_JSON_PART.finditer(text), MAX_JSON_PARTS, None)):
        raise HTTPException(413, "The JSON has more values than any field takes; send the data as a file.")


def _value(name: str, text: str) -> object:
    if name == "keep_open":
        return {"true": True, "false": False}.get(text.strip().lower(), text)
    if name not in _JSON_FIELDS:
        return text
    _require_few_parts(text.encode(errors="replace"))
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise Invalid(f"{name}: it is not JSON; write it as it would be in a JSON body") from None


async def _files(request: Request) -> list[File]:
    files: list[File] = request.scope.get(_UPLOADED, [])
    return files


Uploaded = Annotated[list[File], Depends(_files)]


def describe(document: Json, paths: Collection[str]) -> None:
    """Add the other kind of body to those paths of an OpenAPI document."""
    for path in paths:
        content = document["paths"][path]["post"]["requestBody"]["content"]
        schema = document["components"]["schemas"][content["application/json"]["schema"]["$ref"].rpartition("/")[2]]
        content[MULTIPART] = {
            "schema": {
                **schema,
                "title": f"{schema['title']}Form",
                "properties": schema["properties"] | {"files": _FILES},
            },
            "encoding": {
                name: {"contentType": "application/json"} for name in _JSON_FIELDS if name in schema["properties"]
            },
        }
