"""SOJOURN_CODEC."""

from dataclasses import dataclass
from unittest.mock import AsyncMock, Mock

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.client import Client
from temporalio.converter import DataConverter, PayloadCodec, WithSerializationContext
from temporalio.exceptions import ApplicationError

from sojourn import AppError, Cron, Sessions, SojournError, Sqs, Start, TriggerEvent, Unavailable
from sojourn.agent.app import App
from sojourn.runtime.connection import data_converter
from sojourn.runtime.worker import working
from sojourn.sessions.backend import converter_for, describe, message_of
from sojourn.testing import Fault, say
from sojourn.testing.stage import Stage
from sojourn.triggers.dispatch import dispatch
from sojourn.triggers.schedules import Schedules
from sojourn.web.errors import status_of
from tests.sessions.test_plugin import Deflate
from tests.upgrades.scenarios.props import DONE, REFUND

converter = DataConverter(payload_codec=Deflate())


@dataclass(frozen=True)
class KeyedById(PayloadCodec, WithSerializationContext):
    key: bytes = b""

    def with_context(self, context):
        return KeyedById(context.workflow_id.encode())

    async def encode(self, payloads):
        metadata = {"encoding": b"binary/keyed", "key": self.key}
        return [Payload(metadata=metadata, data=each.SerializeToString()) for each in payloads]

    async def decode(self, payloads):
        if any(each.metadata["key"] != self.key for each in payloads):
            raise PermissionError("The key is another workflow's.")
        return [Payload.FromString(each.data) for each in payloads]


async def test_the_codec_covers_the_history_and_a_reader_without_it_is_told(address, desk, tmp_path, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", address)
    monkeypatch.setenv("SOJOURN_STORE", str(tmp_path))
    monkeypatch.setenv("SOJOURN_TASK_QUEUE", tmp_path.name)
    monkeypatch.setenv("SOJOURN_CODEC", f"{__name__}:Deflate")
    app = App([desk.agent(say("Never.", faults=[Fault(400, message="The canary failed")]))])
    async with Sessions.connect() as sessions, working(app, sessions.client):
        session = await sessions.start("desk", "The canary's task.")
        assert "The canary failed" in (await sessions.result(session)).detail
    history = await sessions.handle(session).fetch_history()
    assert not any(b"The canary" in event.SerializeToString() for event in history.events)
    with pytest.raises(SojournError, match=r"encoded as 'binary/zlib'.*Set SOJOURN_CODEC"):
        await Sessions(await Client.connect(address)).status(session)
    monkeypatch.setattr(Deflate, "decode", AsyncMock(side_effect=ValueError))
    with pytest.raises(SojournError, match=r"cannot encode or decode.*ValueError.*Check SOJOURN_CODEC and its key"):
        await sessions.status(session)


async def test_a_failure_is_read_through_the_codec():
    client, failure = Mock(data_converter=data_converter(f"{__name__}:KeyedById")), Failure()
    await converter_for(client, "one").encode_failure(ApplicationError("The function failed."), failure)
    assert await message_of(client, "one", failure) == "The function failed."
    assert await message_of(client, "another", failure) == "Encoded failure"
    assert await message_of(Mock(data_converter=DataConverter.default), "one", failure) == "Encoded failure"


def test_a_codec_is_told_whose_history_is_read(sojourn_portal, sojourn_client, desk, tmp_path):
    client = Client(**sojourn_client.config() | {"data_converter": data_converter(f"{__name__}:KeyedById")})
    with Stage(sojourn_portal, client, tmp_path) as stage:
        session = stage.start(agent := desk.agent(REFUND, DONE))
        [request] = session.pending()
        stage.stop_worker()
        stage.run(stage.sessions.approve(session.id, request.id, by="finance"))
        assert session.status().pending[0].decision
        stage.serve(agent)
        assert session.result().finished
        stage.run(stage.sessions.erase(session.id, by="test"))
        assert stage.run(describe(client, session.id)) is None


@pytest.mark.parametrize("method", ["encode", "decode"])
def test_a_failing_codec_is_an_outage_and_not_the_senders_fault(
    sojourn_portal, sojourn_client, desk, tmp_path, monkeypatch, method
):
    client = Client(**sojourn_client.config() | {"data_converter": converter})
    with Stage(sojourn_portal, client, tmp_path) as stage:
        session = stage.start(desk.agent(REFUND, DONE))
        [request] = session.pending()
        start, event = Start("Go.", id=session.id, if_running="send"), TriggerEvent("1", "{}", {})
        trigger = Sqs("orders", start, "https://sqs.invalid/1/orders")
        with monkeypatch.context() as patch:
            stage.stop_worker()
            patch.setattr(Deflate, method, AsyncMock(side_effect=ConnectionError))
            with pytest.raises(Unavailable, match=r"codec cannot.*ConnectionError"):
                stage.run(dispatch(stage.sessions, "desk", trigger, event))
            with pytest.raises(SojournError, match=r"codec cannot.*ConnectionError") as raised:
                stage.run(stage.sessions.approve(session.id, request.id, by="finance"))
        assert status_of(raised.value) == 503
        assert stage.run(dispatch(stage.sessions, "desk", trigger, event)).outcome == "sent"


def test_a_fork_is_refused_if_a_waiting_signal_cannot_be_decoded(
    sojourn_portal, sojourn_client, desk, tmp_path, monkeypatch
):
    async def decode(self, payloads):
        decoded = await whole(self, payloads)
        if any(b"an-admin" in each.data for each in decoded):
            raise KeyError("A newer key.")
        return decoded

    client, whole = Client(**sojourn_client.config() | {"data_converter": converter}), Deflate.decode
    with Stage(sojourn_portal, client, tmp_path) as stage:
        session = stage.start(desk.agent(DONE), keep_open=True)
        session.idle()
        stage.stop_worker()
        stage.run(stage.sessions.authorize(session.id, [], by="an-admin"))
        with monkeypatch.context() as patch, pytest.raises(SojournError, match=r"codec cannot.*KeyError"):
            patch.setattr(Deflate, "decode", decode)
            stage.run(stage.sessions.fork(session.id))


async def test_a_schedule_is_refused_if_its_firings_could_not_be_decoded(address, desk, tmp_path):
    client = await Client.connect(address, data_converter=data_converter(f"{__name__}:KeyedById"))
    schedules = Schedules(Sessions(client, store=tmp_path, task_queue=tmp_path.name))
    with pytest.raises(AppError, match="trigger 'digest': the codec could not decode its firings"):
        await schedules.reconcile(App([desk.agent(DONE, triggers=[Cron("digest", "@yearly", Start("Go."))])]))


def test_a_whole_converter_is_used_as_it_is():
    assert data_converter(f"{__name__}:converter") is converter


@pytest.mark.parametrize(
    ("name", "cause"),
    [("no_such_module:codec", "No module named"), ("json:nothing", "no attribute"), ("json", "is a module")],
)
def test_a_bad_name_is_refused_with_the_cause(name, cause):
    with pytest.raises(SojournError, match=f"SOJOURN_CODEC={name} .*{cause}"):
        data_converter(name)
