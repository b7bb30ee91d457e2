"""The health port, and the settings of a production process."""

import socket

import pytest

from sojourn import Sessions, SojournError
from sojourn.runtime import settings
from sojourn.testing import call
from sojourn.web.health import Health
from tests.production.support import answer_at, await_status, metrics_at
from tests.sessions.support import eventually


def test_it_is_ready_only_in_service_and_gauges_open_requests(stage, desk, port, sojourn_portal):
    stage.start(desk.agent(call("refund", order_id="A", amount=500))).pending()

    async def indexed():
        return (await stage.sessions.inbox_page()).items

    eventually(stage, indexed)
    health = Health(stage.sessions)
    with sojourn_portal.wrap_async_context_manager(health.listening()):
        assert [answer_at(port, path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        with health.in_service():
            assert answer_at(port, "/readyz").text == "ready\n"
        assert answer_at(port, "/readyz").status_code == 503
        assert metrics_at(port, "sojourn_open_requests") == [({"agent": "desk", "kind": "tool"}, 1)]
    assert answer_at(port, "/healthz") is None


def test_it_is_not_ready_while_the_store_fails(sojourn_client, sojourn_portal, port, tmp_path):
    (folder := tmp_path / "store").symlink_to(folder)
    health = Health(Sessions(sojourn_client, store=folder))
    with sojourn_portal.wrap_async_context_manager(health.listening()), health.in_service():
        assert await_status(port, "/readyz", 503).text == "not ready: no answer from the store\n"
        folder.unlink()
        await_status(port, "/readyz", 200)


async def test_a_taken_port_is_refused_with_the_remedy(stage, port):
    with socket.create_server(("127.0.0.1", port)), pytest.raises(SojournError, match="change SOJOURN_HEALTH_PORT"):
        async with Health(stage.sessions).listening():
            pass


def test_the_port_is_off_unless_set_and_then_on_loopback(monkeypatch):
    monkeypatch.setenv("SOJOURN_HEALTH_PORT", "")
    assert settings.health_address() is None
    monkeypatch.setenv("SOJOURN_HEALTH_PORT", " 9464\n")
    assert settings.health_address() == ("127.0.0.1", 9464)
    monkeypatch.setenv("SOJOURN_HEALTH_HOST", "::1")
    assert settings.health_address() == ("::1", 9464)


@pytest.mark.parametrize(
    ("name", "value", "read"),
    [
        ("SOJOURN_HEALTH_PORT", "http", settings.health_address),
        ("SOJOURN_HEALTH_PORT", "70000", settings.health_address),
        ("SOJOURN_LOG_LEVEL", "loud", settings.log_level),
        ("SOJOURN_LOG_FORMAT", "xml", settings.logs_as_json),
        ("SOJOURN_TEMPORAL_UI", "temporal.example", settings.temporal_ui),
        ("SOJOURN_SHUTDOWN_GRACE", "soon", settings.shutdown_grace),
        ("SOJOURN_FAILOVER", "quickly", settings.failover),
        ("SOJOURN_FAILOVER", "2s", settings.failover),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, name, value, read):
    monkeypatch.setenv(name, value)
    with pytest.raises(SojournError, match=f"{name}.*{value}"):
        read()
