import pytest
from temporalio.client import Client

from sojourn.runtime.embedded import temporary_server
from sojourn.testing.stage import Stage
from tests.sessions.support import Desk


@pytest.fixture
def desk():
    """A test fails if any of its agents sent the model a request that the API would refuse."""
    desk = Desk()
    yield desk
    desk.release.set()
    assert [violation for model in desk.models for violation in model.violations] == []


@pytest.fixture(scope="session")
def restless_client(sojourn_portal):
    """Of a server that suggests a new run every few events, so that every wait is cut by one."""
    options = ["--dynamic-config-value=limit.historyCount.suggestContinueAsNew=40"]
    with sojourn_portal.wrap_async_context_manager(temporary_server(options=options)) as server:
        yield sojourn_portal.call(Client.connect, server.address)


@pytest.fixture
def restless(sojourn_portal, restless_client, tmp_path):
    with Stage(sojourn_portal, restless_client, tmp_path / "store") as stage:
        yield stage
