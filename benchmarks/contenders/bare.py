"""The floor, and only the I/O that the promises need. Nothing is checked, priced, counted or decided.

A step has its request, a look at the slot so that no reply is paid for twice, and three synced writes: the claim that
holds a lost reply at its reservation, the reply, and the result. A session's start and close are written by activities
that it has anyway. Temporal gets the chain of digests, a heartbeat time-out, a label and the status.
"""

import asyncio
import hashlib
import json
import os
import re
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any

import anthropic
from pydantic_core import from_json
from temporalio import activity, workflow

from benchmarks import workload
from benchmarks.contenders import plain

PUBLISH_STEPS = 10

_DATA = re.compile(rb"^data: (.*)", re.M)
_client = cache(anthropic.AsyncAnthropic)
_messages: dict[str | None, bytes] = {}
"""Each session's, already encoded."""


@activity.defn
async def ask(head: str, steps: int) -> str:
    if (said := _messages.get(session := activity.info().workflow_id)) is None:
        said = _messages[session] = _message("user", workload.task(steps))
        head = await _append("start", head, said)
    await asyncio.to_thread(_path("reply").exists)
    await asyncio.to_thread(_write, "claim", b"reserved")
    body = b'{"model":"%b","max_tokens":1000,"messages":[%b],"stream":true}' % (workload.MODEL.encode(), said)
    stream = anthropic.AsyncStream[object]
    events = await _client().post("/v1/messages", content=body, cast_to=object, stream=True, stream_cls=stream)
    lines = _DATA.findall(await events.response.aread())
    deltas = [event.get("delta", {}) for event in from_json(b"[%b]" % b",".join(lines))]
    reply = "".join(delta.get("text") or delta.get("partial_json", "") for delta in deltas)
    head = await _append("reply", head, reply.encode())
    if reply == workload.LAST_WORDS:
        head = await _append("close", head, b"done")
        del _messages[session]
    return head


@activity.defn
async def read(head: str, page: int, of: int) -> str:
    result = _message("user", await workload.read(page, of))
    session = activity.info().workflow_id
    _messages[session] += b",%b,%b" % (_message("assistant", workload.reply_after(page - 1, of)), result)
    return await _append("result", head, result)


def _message(role: str, content: object) -> bytes:
    return json.dumps({"role": role, "content": content}).encode()


async def _append(name: str, head: str, data: bytes) -> str:
    await asyncio.to_thread(_write, name, entry := head.encode() + data)
    return hashlib.sha256(entry).hexdigest()


@cache
def _folder() -> Path:
    (folder := Path(os.environ["SOJOURN_STORE"]).with_name("bare")).mkdir(exist_ok=True)
    return folder


def _path(name: str) -> Path:
    info = activity.info()
    return _folder() / f"{info.workflow_id}-{info.activity_id}-{name}"


def _write(name: str, data: bytes) -> None:
    """All or nothing, with the first writer winning, and so that it outlasts a power cut."""
    with (draft := _path(f"{name}~")).open("xb", buffering=0) as file:
        file.write(data)
        os.fsync(file.fileno())
    os.link(draft, _path(name))
    draft.unlink()
    os.fsync(descriptor := os.open(_folder(), os.O_RDONLY))
    os.close(descriptor)


@workflow.defn(name="bare", sandboxed=False)
class Bare:
    head = ""

    @workflow.run
    async def run(self, steps: int) -> str:
        for step in range(steps):
            if step % PUBLISH_STEPS == 0:
                workflow.upsert_memo({"steps": step})
            await self._do(ask, steps)
            await self._do(read, step + 1, steps)
        await self._do(ask, steps)
        workflow.upsert_memo({"steps": steps})
        return workload.LAST_WORDS

    async def _do(self, work: Callable[..., Any], *arguments: int) -> None:
        self.head = await workflow.execute_activity(
            work,
            args=[self.head, *arguments],
            summary=work.__name__,
            start_to_close_timeout=timedelta(minutes=1),
            heartbeat_timeout=timedelta(seconds=7),
        )


async def serve() -> None:
    await plain.serve("bare", workflows=[Bare], activities=[ask, read])
