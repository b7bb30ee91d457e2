"""Sojourn on a team's own client and worker."""

import dataclasses
import uuid
import zlib
from datetime import timedelta

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import DataConverter, PayloadCodec
from temporalio.worker import Replayer, Worker

from sojourn import Sessions, SojournPlugin
from sojourn.testing import call, say


class Deflate(PayloadCodec):
    async def encode(self, payloads):
        return [
            Payload(metadata={"encoding": b"binary/zlib"}, data=zlib.compress(p.SerializeToString())) for p in payloads
        ]

    async def decode(self, payloads):
        return [
            Payload.FromString(zlib.decompress(p.data)) if p.metadata["encoding"] == b"binary/zlib" else p
            for p in payloads
        ]


@pytest.mark.parametrize("converter", [DataConverter.default, pydantic_data_converter])
async def test_the_teams_converter_codec_and_settings_are_kept(sojourn_client, desk, tmp_path, converter):
    converter, queue = dataclasses.replace(converter, payload_codec=Deflate()), uuid.uuid4().hex
    plugin = SojournPlugin([desk.agent(call("refund", order_id="A", amount=500), say("Refunded."))], store=tmp_path)
    address = sojourn_client.service_client.config.target_host
    client = await Client.connect(address, data_converter=converter, plugins=[plugin])
    sessions = Sessions(client, store=tmp_path, task_queue=queue)
    async with Worker(client, task_queue=queue, graceful_shutdown_timeout=timedelta(seconds=1)) as worker:
        session = await sessions.start("desk", "A canary of a task.")
        [request] = await anext(status.pending async for status in sessions.changes(session) if status.pending)
        assert await sessions.approve(session, request.id, by="finance")
        assert (await sessions.result(session)).reply == "Refunded."
    assert client.data_converter is converter
    assert worker.config(active_config=True)["graceful_shutdown_timeout"] == timedelta(seconds=1)
    history = await client.get_workflow_handle(session).fetch_history()
    assert not any(
        b"canary" in event.SerializeToString() or b"Refunded" in event.SerializeToString() for event in history.events
    )
    await Replayer(workflows=[], plugins=[plugin], data_converter=converter).replay_workflow(history)


def test_a_worker_says_so_if_python_has_dropped_the_tools_descriptions(stage, desk, monkeypatch, caplog):
    monkeypatch.setattr(SojournPlugin, "__doc__", None)  # As -OO does to every docstring.
    stage.start(desk.agent(say("Done.")), "Go.").result()
    assert "not told what its tools are for" in caplog.text
