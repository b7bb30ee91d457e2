"""The floor, and the least that we know how to add while keeping a step's promises. It copes with no failure.

A step has its request, a look at the slot so that no reply is paid for twice, and three synced files: the claim that
holds a lost reply at its reservation, the reply, and the result. A session's start and close ride along with those.
A call is reserved and billed, its arguments are checked, and each entry is salted and chained. Temporal gets a
heartbeat time-out, and a label and a status for those who watch.
"""

import asyncio
import hashlib
import os
import re
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import cache
from pathlib import Path

import anthropic
from pydantic import validate_call
from pydantic_core import from_json, to_json
from temporalio import activity, workflow

from benchmarks import workload
from benchmarks.contenders import plain
from benchmarks.workload import Json

PUBLISH_STEPS = 10
USD_A_TOKEN = 3e-6

_DATA = re.compile(rb"^data: (.*)", re.M)
_client, _read = cache(anthropic.AsyncAnthropic), validate_call(workload.read)
_messages: dict[Path, bytes] = {}
"""Each session's, already encoded."""
_calls: dict[Path, Json] = {}


@activity.defn
async def ask(task: str) -> str:
    head, page, of = task.split()
    folder, files = _folder(), {}
    if (said := _messages.get(folder)) is None:
        said = _messages[folder] = to_json({"role": "user", "content": workload.task(int(of))})
        files["start"], head = _entry(head, said)
    files[f"claim-{page}"] = to_json({"model": workload.MODEL, "usd": len(said) * USD_A_TOKEN})
    await asyncio.to_thread(_write, folder, files, unless=f"reply-{page}")
    blocks, usage = await _reply_to(said)
    reply = to_json({"role": "assistant", "content": blocks})
    entry, head = _entry(head, b'{"usd":%f,"reply":%b}' % (sum(usage.values()) * USD_A_TOKEN, reply))
    files = {f"reply-{page}": entry}
    if blocks[-1]["type"] == "tool_use":
        _messages[folder], _calls[folder] = b"%b,%b" % (said, reply), blocks[-1]
    else:
        files["close"], head = _entry(head, b"{}")
        del _messages[folder]
    await asyncio.to_thread(_write, folder, files)
    return head


@activity.defn
async def read(task: str) -> str:
    (head, page, _), call = task.split(), _calls.pop(folder := _folder())
    block = {"type": "tool_result", "tool_use_id": call["id"], "content": await _read(**call["input"])}
    result = to_json({"role": "user", "content": [block]})
    _messages[folder] += b",%b" % result
    entry, head = _entry(head, result)
    await asyncio.to_thread(_write, folder, {f"result-{page}": entry})
    return head


async def _reply_to(messages: bytes) -> tuple[list[Json], Json]:
    """Its blocks and its usage. All of the events are parsed in one call."""
    body = b'{"model":"%b","max_tokens":1000,"messages":[%b],"stream":true}' % (workload.MODEL.encode(), messages)
    stream = anthropic.AsyncStream[object]
    sent = await _client().post("/v1/messages", content=body, cast_to=object, stream=True, stream_cls=stream)
    _, *events, last, _ = from_json(b"[%b]" % b",".join(_DATA.findall(await sent.response.aread())))
    blocks = [event["content_block"] for event in events if "content_block" in event]
    deltas = [event["delta"] for event in events if "delta" in event]
    blocks[0]["text"] = "".join([delta["text"] for delta in deltas if "text" in delta])
    if blocks[1:]:
        blocks[1]["input"] = from_json("".join([delta["partial_json"] for delta in deltas if "partial_json" in delta]))
    return blocks, last["usage"]


def _entry(head: str, event: bytes) -> tuple[bytes, str]:
    """And the chain's new head, which covers only the header, so that the body can be erased."""
    body = os.urandom(12) + event
    header = to_json({"head": head, "digest": hashlib.sha256(body).hexdigest()})
    return b"%b\n%b" % (header, body), hashlib.sha256(header).hexdigest()


def _folder() -> Path:
    return Path(f"{os.environ['SOJOURN_STORE']}-{activity.info().workflow_id}")


def _write(folder: Path, files: dict[str, bytes], *, unless: str | None = None) -> None:
    """Each all or nothing, with the first writer winning, and so that it outlasts a power cut."""
    if unless and (folder / unless).exists():
        raise FileExistsError(unless)
    if "start" in files:
        folder.mkdir()
    for name, data in files.items():
        with (draft := folder / "draft").open("xb", buffering=0) as file:
            file.write(data)
            os.fsync(file.fileno())
        os.link(draft, folder / name)
        draft.unlink()
    os.fsync(descriptor := os.open(folder, os.O_RDONLY))
    os.close(descriptor)


@workflow.defn(name="bare", sandboxed=False)
class Bare:
    head = "first"

    @workflow.run
    async def run(self, steps: int) -> str:
        for page in range(steps + 1):
            if page % PUBLISH_STEPS == 0:
                workflow.upsert_memo({"steps": page})
            for work in (ask, read) if page < steps else (ask,):
                await self._do(work, f"{self.head} {page} {steps}")
        return workload.LAST_WORDS

    async def _do(self, work: Callable[[str], Awaitable[str]], task: str) -> None:
        self.head = await workflow.execute_activity(
            work,
            task,
            summary=work.__name__,
            start_to_close_timeout=timedelta(minutes=1),
            heartbeat_timeout=timedelta(seconds=7),
        )


async def serve() -> None:
    await plain.serve("bare", workflows=[Bare], activities=[ask, read])
