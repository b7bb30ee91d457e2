"""Temporal closes each connection after a few minutes, and a request can go down with it. That is no outage."""

import pytest
from temporalio.common import SearchAttributeKey

from sojourn.runtime.attributes import register_search_attributes
from sojourn.sessions import updates
from sojourn.sessions.backend import is_polled
from sojourn.web.health import Health
from tests.production.support import answer_at
from tests.relay import relayed


@pytest.fixture
def dropping(stage, sojourn_portal):
    """Sessions whose next request loses its connection."""
    with sojourn_portal.wrap_async_context_manager(relayed(stage.sessions)) as (relay, sessions):
        relay.drops_next = True
        yield sessions
        assert not relay.drops_next


def test_it_still_learns_whether_there_is_a_worker(stage, dropping):
    assert stage.run(is_polled(dropping)) is False


def test_it_stays_ready(dropping, sojourn_portal, port):
    health = Health(dropping)
    with sojourn_portal.wrap_async_context_manager(health.listening()), health.in_service():
        assert answer_at(port, "/readyz").text == "ready\n"


def test_a_search_attribute_is_still_registered(stage, dropping):
    stage.run(register_search_attributes(dropping.client, [SearchAttributeKey.for_bool("AfterADrop")]))
    assert stage.run(dropping.client.count_workflows("AfterADrop = true")).count == 0


class Answered(Exception):
    pass


def test_a_stream_goes_on(stage, dropping, monkeypatch):
    service = dropping.client.workflow_service
    describe = service.describe_namespace

    async def until_answered(*question, **options):
        await describe(*question, **options)
        raise Answered

    monkeypatch.setattr(updates, "ASK_SECONDS", 0)
    monkeypatch.setattr(service, "describe_namespace", until_answered)
    with pytest.raises(Answered):
        stage.run(updates.until_unreachable(dropping.client))
