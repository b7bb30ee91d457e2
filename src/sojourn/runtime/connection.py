"""Reaching Temporal: the server that the settings name or, if they name none, the embedded one."""

import os
import pkgutil
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, UpdateNamespaceRequest
from temporalio.client import Client
from temporalio.converter import DataConverter, DefaultFailureConverterWithEncodedAttributes, PayloadCodec
from temporalio.envconfig import ClientConfig, ClientConnectConfig
from temporalio.service import RPCError

from sojourn.core.errors import SojournError, Unavailable
from sojourn.core.text import line
from sojourn.runtime import settings

EMBEDDED_RETENTION = timedelta(days=30)


@dataclass(frozen=True)
class Connection:
    client: Client
    embedded: bool
    ui_url: str | None = None


@asynccontextmanager
async def connect(*, ui: bool = False) -> AsyncIterator[Connection]:
    """With `ui`, the embedded server's UI is ready by the time that this yields."""
    config, converter = connect_config(), data_converter(settings.codec())
    async with AsyncExitStack() as stack:
        ui_url, embedded = None, not config.get("target_host")
        if embedded:
            from sojourn.runtime.embedded import embedded_server

            server = await stack.enter_async_context(embedded_server(settings.HOME.absolute(), ui=ui))
            config, ui_url = {"target_host": server.address}, server.ui_url
        try:
            client = await Client.connect(**config, data_converter=converter)
        except (RuntimeError, ValueError) as error:
            raise Unavailable(
                f"Temporal at {config['target_host']} cannot be reached; start it, or check TEMPORAL_ADDRESS"
                f"{', the TLS settings and the API key' if config.get('tls') else ''}. ({line(str(error), 300)})"
            ) from None
        if embedded:
            await _lengthen_retention(client)
        yield Connection(client, embedded, ui_url)


def connect_config() -> ClientConnectConfig:
    """The SDK would take a blank key or path for one that is set."""
    names = (name for name in os.environ if name.startswith("TEMPORAL_"))
    given = {name: value for name in names if (value := os.environ[name].strip())}
    try:
        return ClientConfig.load_client_connect_config(override_env_vars=given)
    except (RuntimeError, OSError, UnicodeError) as error:
        raise SojournError(f"Temporal's settings cannot be read: {line(str(error), 400)}") from None


def data_converter(name: str | None) -> DataConverter:
    """SOJOURN_CODEC's `module:name` is a `PayloadCodec`, a `DataConverter`, or something that makes one when called."""
    if name is None:
        return DataConverter.default
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, folder)
    try:
        found = pkgutil.resolve_name(name)
        found = found() if callable(found) else found
    except Exception as error:
        raise SojournError(
            f"SOJOURN_CODEC={name} cannot be loaded ({line(repr(error), 300)}). "
            "Write module:name, with the module installed or in the current folder."
        ) from error
    if isinstance(found, PayloadCodec):
        # Otherwise the text of a failure would bypass the codec.
        return DataConverter(payload_codec=found, failure_converter_class=DefaultFailureConverterWithEncodedAttributes)
    if isinstance(found, DataConverter):
        return found
    raise SojournError(f"SOJOURN_CODEC={name} is a {type(found).__name__}; name a PayloadCodec or a DataConverter.")


async def _lengthen_retention(client: Client) -> None:
    """The development server would drop a closed session from every list after a day."""
    found = await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=client.namespace))
    if found.config.workflow_execution_retention_ttl.ToTimedelta() == timedelta(days=1):
        found.config.workflow_execution_retention_ttl.FromTimedelta(EMBEDDED_RETENTION)
        with suppress(RPCError):  # Another command is doing the same.
            change = UpdateNamespaceRequest(namespace=client.namespace, config=found.config)
            await client.workflow_service.update_namespace(change)
