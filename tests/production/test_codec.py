"""SOJOURN_CODEC."""

from unittest.mock import AsyncMock, Mock

import pytest
from temporalio.api.failure.v1 import Failure
from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.exceptions import ApplicationError

from sojourn import Sessions, SojournError
from sojourn.agent.app import App
from sojourn.runtime.connection import data_converter
from sojourn.runtime.worker import working
from sojourn.sessions.backend import message_of
from sojourn.testing import Fault, say
from tests.sessions.test_plugin import Deflate

converter = DataConverter(payload_codec=Deflate())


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
    with pytest.raises(SojournError, match=r"cannot decode.*ValueError.*Check SOJOURN_CODEC and its key"):
        await sessions.status(session)


async def test_a_failure_is_read_through_the_codec():
    client, failure = Mock(data_converter=data_converter(f"{__name__}:Deflate")), Failure()
    await client.data_converter.encode_failure(ApplicationError("The function failed."), failure)
    assert await message_of(client, failure) == "The function failed."
    assert await message_of(Mock(data_converter=DataConverter.default), failure) == "Encoded failure"


def test_a_whole_converter_is_used_as_it_is():
    assert data_converter(f"{__name__}:converter") is converter


@pytest.mark.parametrize(
    ("name", "cause"),
    [("no_such_module:codec", "No module named"), ("json:nothing", "no attribute"), ("json", "is a module")],
)
def test_a_bad_name_is_refused_with_the_cause(name, cause):
    with pytest.raises(SojournError, match=f"SOJOURN_CODEC={name} .*{cause}"):
        data_converter(name)
