import os

import pytest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest

from sojourn import SojournError
from sojourn.runtime.connection import connect, connect_config


async def test_with_no_settings_temporal_is_embedded_and_lists_sessions_for_thirty_days(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("TEMPORAL_", "SOJOURN_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "none.toml"))
    monkeypatch.chdir(tmp_path)
    async with connect() as connection:
        found = await connection.client.workflow_service.describe_namespace(
            DescribeNamespaceRequest(namespace="default")
        )
    assert connection.embedded and (tmp_path / ".sojourn").is_dir()
    assert found.config.workflow_execution_retention_ttl.ToTimedelta().days == 30


@pytest.mark.parametrize("name", ["API_KEY", "TLS", "NAMESPACE", "TLS_CLIENT_CERT_PATH", "TLS_SERVER_CA_CERT_PATH"])
def test_a_blank_setting_is_unset_and_white_space_is_left_out(monkeypatch, name):
    monkeypatch.setenv("TEMPORAL_ADDRESS", "127.0.0.1:7233")
    clean = connect_config()
    monkeypatch.setenv("TEMPORAL_ADDRESS", "127.0.0.1:7233\n")
    monkeypatch.setenv(f"TEMPORAL_{name}", "")
    assert connect_config() == clean


def test_with_only_blank_settings_there_are_none_whatever_else_the_environment_holds(monkeypatch):
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)
    clean = connect_config()
    monkeypatch.setenv("TEMPORAL_API_KEY", " ")
    monkeypatch.setenv("SHOP", os.fsdecode(b"caf\xe9"))
    assert connect_config() == clean


def test_a_certificate_that_is_not_there_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", str(tmp_path / "ca.pem"))
    with pytest.raises(SojournError, match=r"settings cannot be read: .*No such file.*ca\.pem"):
        connect_config()
