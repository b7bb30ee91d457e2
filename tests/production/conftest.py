import os

import pytest

from tests.production.support import free_port
from tests.sessions.conftest import desk  # noqa: F401

FOREIGN = ("AWS_", "ANTHROPIC_", "OTEL_", "SOJOURN_", "TEMPORAL_")


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    """So that nothing of this machine's can send a test anywhere but loopback."""
    for name in [name for name in os.environ if name.startswith(FOREIGN)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "TEMPORAL_CONFIG_FILE"):
        monkeypatch.setenv(name, os.devnull)


@pytest.fixture
def address(sojourn_client):
    return sojourn_client.service_client.config.target_host


@pytest.fixture
def port(monkeypatch):
    monkeypatch.setenv("SOJOURN_HEALTH_PORT", str(port := free_port()))
    return port
