"""The floor, and only the I/O that a durable step cannot do without: its request, one read and three synced writes.

The read is the look at the slot, so that a reply is not paid for twice. The writes are the claim that holds a lost
reply at its reservation, the reply, and the result. The reply's events are parsed in one call. Nothing is
checked, priced or counted, and a session has no start or close.
"""

import asyncio
import json
import os
import re
from datetime import timedelta
from functools import cache
from pathlib import Path

import anthropic
from pydantic_core import from_json
from temporalio import activity, workflow

from benchmarks import workload
from benchmarks.contenders import plain

_DATA = re.compile(rb"^data: (.*)", re.M)
_client = cache(anthropic.AsyncAnthropic)
_messages: dict[str | None, bytes] = {}
"""Each session's, already encoded."""


@activity.defn
async def ask(steps: int) -> None:
    said = _messages.setdefault(activity.info().workflow_id, _message("user", workload.task(steps)))
    await asyncio.to_thread(_path("reply").exists)
    await asyncio.to_thread(_write, "claim", b"reserved")
    body = b'{"model":"%b","max_tokens":1000,"messages":[%b],"stream":true}' % (workload.MODEL.encode(), said)
    stream = anthropic.AsyncStream[object]
    events = await _client().post("/v1/messages", content=body, cast_to=object, stream=True, stream_cls=stream)
    lines = _DATA.findall(await events.response.aread())
    deltas = [event.get("delta", {}) for event in from_json(b"[%b]" % b",".join(lines))]
    reply = "".join(delta.get("text") or delta.get("partial_json", "") for delta in deltas)
    await asyncio.to_thread(_write, "reply", reply.encode())
    if reply == workload.LAST_WORDS:
        del _messages[activity.info().workflow_id]


@activity.defn
async def read(page: int, of: int) -> None:
    result = _message("user", await workload.read(page, of))
    await asyncio.to_thread(_write, "result", result)
    session = activity.info().workflow_id
    _messages[session] += b",%b,%b" % (_message("assistant", workload.reply_after(page - 1, of)), result)


def _message(role: str, content: object) -> bytes:
    return json.dumps({"role": role, "content": content}).encode()


@cache
def _folder() -> Path:
    (folder := Path(os.environ["SOJOURN_STORE"]).with_name("bare")).mkdir(exist_ok=True)
    return folder


def _path(name: str) -> Path:
    info = activity.info()
    return _folder() / f"{info.workflow_id}-{info.activity_id}-{name}"


def _write(name: str, data: bytes) -> None:
    """With its name, so that it outlasts a power cut."""
    with _path(name).open("xb", buffering=0) as file:
        file.write(data)
        os.fsync(file.fileno())
    os.fsync(descriptor := os.open(_folder(), os.O_RDONLY))
    os.close(descriptor)


@workflow.defn(name="bare")
class Bare:
    @workflow.run
    async def run(self, steps: int) -> str:
        for page in range(1, steps + 1):
            await workflow.execute_activity(ask, steps, start_to_close_timeout=timedelta(minutes=1))
            await workflow.execute_activity(read, args=[page, steps], start_to_close_timeout=timedelta(minutes=1))
        await workflow.execute_activity(ask, steps, start_to_close_timeout=timedelta(minutes=1))
        return workload.LAST_WORDS


async def serve() -> None:
    await plain.serve("bare", workflows=[Bare], activities=[ask, read])
