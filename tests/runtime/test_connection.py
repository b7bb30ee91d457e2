import os

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest

from sojourn.runtime.connection import connect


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
