"""Amazon Bedrock's two APIs on loopback, in front of a scripted model."""

import base64
import json
import struct
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import httpx2


def frame(headers, payload):
    """One message of AWS's binary event stream."""
    head = b"".join(
        struct.pack("B", len(name)) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in headers.items()
    )
    body = json.dumps(payload).encode()
    message = struct.pack(">II", 16 + len(head) + len(body), len(head))
    message += struct.pack(">I", zlib.crc32(message)) + head + body
    return message + struct.pack(">I", zlib.crc32(message))


def chunk(event):
    return frame({":message-type": "event", ":event-type": "chunk"}, {"bytes": base64.b64encode(event).decode()})


class Bedrock(ThreadingHTTPServer):
    """Each of `errors`, a (status, code, message), answers one request. With status 200 it comes in the stream."""

    def __init__(self, upstream, errors):
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream, self.errors, self.requests = upstream, list(errors), []
        self.url = f"http://127.0.0.1:{self.server_port}"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append((unquote(self.path), self.headers.get("authorization", ""), body))
        if self.server.errors:
            self.fail(*self.server.errors.pop(0))
        elif self.path == "/anthropic/v1/messages":
            self.answer(200, self.ask_model(body), {"content-type": "text/event-stream"})
        elif "cache_control" in body or "model" in body or "anthropic_version" not in body:
            self.fail(400, "ValidationException", "Malformed input request")
        else:
            fields = {name: value for name, value in body.items() if name != "anthropic_version"}
            lines = self.ask_model(fields | {"model": unquote(self.path.split("/")[2]), "stream": True}).splitlines()
            self.stream(b"".join(chunk(line[6:]) for line in lines if line.startswith(b"data: ")))

    def ask_model(self, body):
        with httpx2.Client(trust_env=False) as client:
            return client.post(f"{self.server.upstream}/v1/messages", json=body).raise_for_status().content

    def fail(self, status, code, message):
        if status == 200:
            self.stream(frame({":message-type": "exception", ":exception-type": code}, {"message": message}))
        else:
            headers = {"content-type": "application/json", "x-amzn-errortype": f"{code}:detail"}
            self.answer(status, json.dumps({"message": message}).encode(), headers)

    def stream(self, frames):
        self.answer(200, frames, {"content-type": "application/vnd.amazon.eventstream"})

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in {**headers, "x-amzn-requestid": "1", "content-length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def bedrock(model, *errors):
    with model.serve() as upstream, Bedrock(upstream, errors) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
