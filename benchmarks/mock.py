"""A Messages API that costs next to nothing, whatever the size of the prompt. It prints its URL.

It never parses a request: it looks back from the end for the last bookmark, and counts tokens by length.
"""

import json
import re
import signal
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from socketserver import StreamRequestHandler, ThreadingTCPServer

from benchmarks import workload
from benchmarks.workload import Json

BYTES_PER_TOKEN = 4
DELTA_CHARACTERS = 12
TASK_BYTES = 20_000
"""The task is within this much of a request's start."""

_EVENT = re.compile(rb".*?\n\n", re.S)
_served: Counter[str] = Counter()
"""It is printed on SIGUSR1."""
_counting = threading.Lock()


def answer(request: bytes) -> tuple[str, bytes]:
    """The response's content type and body."""
    found = workload.BOOKMARK.match(request, request.rindex(b"[page "))
    assert found
    page, of = int(found[1]), int(found[2])
    if request.find(b"<write_summary>", found.end()) < 0:
        content = workload.reply_after(page, of, notes=workload.COPIOUSLY.encode() in request[:TASK_BYTES])
    else:
        content = [{"type": "text", "text": f"I have read up to {workload.bookmark(page, of)}"}]
    tokens = len(request) // BYTES_PER_TOKEN
    new = min(tokens, workload.PAGE_BYTES // BYTES_PER_TOKEN)
    message: Json = {
        "id": f"msg_{page:024d}",
        "type": "message",
        "role": "assistant",
        "model": workload.MODEL,
        "content": content,
        "stop_reason": "tool_use" if content[-1]["type"] == "tool_use" else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": 0,
            "cache_creation_input_tokens": new,
            "cache_read_input_tokens": tokens - new,
            "output_tokens": len(json.dumps(content)) // BYTES_PER_TOKEN,
        },
    }
    with _counting:
        _served.update(message["usage"])
    if page < of and (delay := workload.DELAY.search(request, 0, TASK_BYTES)):
        time.sleep(float(delay[1]))
    # Inside a JSON string, the quotes would be escaped.
    if request.rfind(b'"stream":true') < 0:
        return "application/json", json.dumps(message).encode()
    return "text/event-stream", b"".join(_events(message))


def _events(message: Json) -> Iterator[bytes]:
    yield _event("message_start", message=message | {"content": [], "stop_reason": None})
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            yield _event("content_block_start", index=index, content_block=block | {"text": ""})
            yield _deltas(index, "text_delta", "text", block["text"])
        else:
            yield _event("content_block_start", index=index, content_block=block | {"input": {}})
            yield _deltas(index, "input_json_delta", "partial_json", json.dumps(block["input"]))
        yield _event("content_block_stop", index=index)
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield _event("message_delta", delta=stop, usage=message["usage"])
    yield _event("message_stop")


@lru_cache
def _deltas(index: int, kind: str, field: str, whole: str) -> bytes:
    pieces = (whole[start : start + DELTA_CHARACTERS] for start in range(0, len(whole), DELTA_CHARACTERS))
    return b"".join(_event("content_block_delta", index=index, delta={"type": kind, field: piece}) for piece in pieces)


def _event(kind: str, **fields: object) -> bytes:
    return f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n".encode()


class _Handler(StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):
            while request := self._next_body():
                kind, body = answer(request)
                head = f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\n".encode()
                if pace := workload.PACE.search(request, 0, TASK_BYTES):
                    self._trickle(head, body, float(pace[1]))
                else:
                    self.wfile.write(b"%bcontent-length: %d\r\n\r\n%b" % (head, len(body), body))

    def _trickle(self, head: bytes, body: bytes, seconds: float) -> None:
        """Each event in a chunk of its own, that long after the one before."""
        self.wfile.write(b"%btransfer-encoding: chunked\r\n\r\n" % head)
        for event in _EVENT.findall(body):
            time.sleep(seconds)
            self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))
        self.wfile.write(b"0\r\n\r\n")

    def _next_body(self) -> bytes | None:
        length = 0
        while header := self.rfile.readline().strip().lower():
            if header.startswith(b"content-length:"):
                length = int(header.partition(b":")[2])
        body = self.rfile.read(length)
        return body if len(body) == length else None


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, lambda *_: print(json.dumps(_served), flush=True))
    with _Server(("127.0.0.1", 0), _Handler) as server:
        print(f"http://127.0.0.1:{server.server_address[1]}", flush=True)
        server.serve_forever()
