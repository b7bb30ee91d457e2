"""A real S3 server for tests: SeaweedFS, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

BUCKET = "sojourn-test"
START_TIMEOUT_SECONDS = 90


def aws_environment(endpoint):
    """AWS's settings for that endpoint, with made-up credentials and none of the machine's own."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": "test-key",
        "AWS_SECRET_ACCESS_KEY": "test-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


@dataclass(frozen=True)
class S3Server:
    endpoint: str

    @property
    def environment(self):
        """What a process needs in its environment to reach this server."""
        return aws_environment(self.endpoint)

    def new_location(self):
        """The address of an empty store."""
        return f"s3://{BUCKET}/{uuid4().hex}"

    def client(self):
        return boto3.Session().client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=self.environment["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.environment["AWS_SECRET_ACCESS_KEY"],
            region_name=self.environment["AWS_DEFAULT_REGION"],
            config=Config(read_timeout=10, retries={"total_max_attempts": 1}),
        )


@contextmanager
def s3_server():
    """Run a server with one empty bucket. Without `weed` this skips the test."""
    if shutil.which("weed") is None:
        pytest.skip("SeaweedFS's `weed` is not on PATH. Run scripts/setup --s3.")
    with ExitStack() as stack:
        try:
            server = stack.enter_context(_started())
        except PortTaken:
            server = stack.enter_context(_started())
        yield server


class PortTaken(Exception):
    """SeaweedFS binds its ports over several seconds, in which any other server may be given one of them."""


@contextmanager
def _started():
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    server = S3Server(f"http://127.0.0.1:{ports['s3.port']}")
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("wb") as log:
        command = [
            *("weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64"),
            *("-volume.max=100", "-s3", "-s3.port.iceberg=0"),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        environment = os.environ | server.environment
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as process:
            try:
                _await_ready(server, process, Path(log.name))
                yield server
            finally:
                process.kill()
                for port in ports.values():
                    for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                        leftover.unlink()


def _free_ports(count):
    with ExitStack() as held:
        listeners = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def _await_ready(server, process, log):
    client = server.client()
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=BUCKET)
            # A new server takes one write, then holds the next until it is about 15 s old.
            for key in ("ready/1", "ready/2"):
                client.put_object(Bucket=BUCKET, Key=key, Body=b"ready")
            return
        except (BotoCoreError, ClientError):
            time.sleep(0.1)
    said = log.read_text(errors="replace")
    if "address already in use" in said:
        raise PortTaken(said[-3000:])
    pytest.fail(f"SeaweedFS did not start:\n{said[-3000:]}")
