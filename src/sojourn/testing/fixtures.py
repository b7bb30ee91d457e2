"""The pytest fixtures. Installing Sojourn registers them; they cost nothing until a test asks for one."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal
    from temporalio.client import Client

    from sojourn.testing.stage import Stage


@pytest.fixture(scope="session")
def sojourn_portal() -> Iterator["BlockingPortal"]:
    """An event loop in a thread of its own, so that tests need not be async."""
    from anyio.from_thread import start_blocking_portal

    with start_blocking_portal() as portal:
        yield portal


@pytest.fixture(scope="session")
def sojourn_client(sojourn_portal: "BlockingPortal") -> Iterator["Client"]:
    """A client of a throwaway Temporal server. Override it to use a server of your own."""
    from temporalio.client import Client

    from sojourn.runtime.embedded import temporary_server

    with sojourn_portal.wrap_async_context_manager(temporary_server()) as server:
        yield sojourn_portal.call(Client.connect, server.address)


@pytest.fixture
def stage(
    sojourn_portal: "BlockingPortal", sojourn_client: "Client", tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> Iterator["Stage"]:
    """Runs sessions on a real Temporal server: `stage.start(agent, "message")`."""
    from sojourn.testing.stage import Stage

    with Stage(sojourn_portal, sojourn_client, tmp_path / "store") as stage:
        # Or `Sessions.connect`, in the code under test, would reach whatever the developer's shell names.
        config = sojourn_client.service_client.config
        if not (config.tls or config.api_key):
            for name in [name for name in os.environ if name.startswith(("TEMPORAL_API_KEY", "TEMPORAL_TLS"))]:
                monkeypatch.delenv(name)
        if not sojourn_client.data_converter.payload_codec:
            monkeypatch.delenv("SOJOURN_CODEC", raising=False)
        monkeypatch.setenv("TEMPORAL_ADDRESS", config.target_host)
        monkeypatch.setenv("TEMPORAL_NAMESPACE", sojourn_client.namespace)
        monkeypatch.setenv("SOJOURN_STORE", stage.sessions.store.location)
        monkeypatch.setenv("SOJOURN_TASK_QUEUE", stage.sessions.task_queue)
        yield stage
