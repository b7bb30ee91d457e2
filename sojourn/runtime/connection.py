"""Reaching Temporal: the server that the settings name or, if they name none, the embedded one."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from temporalio.client import Client
from temporalio.envconfig import ClientConfig

from sojourn.core.errors import SojournError, Unavailable
from sojourn.core.text import line
from sojourn.runtime import codec, settings


@dataclass(frozen=True)
class Connection:
    client: Client
    embedded: bool
    ui_url: str | None = None


@asynccontextmanager
async def connect(*, ui: bool = False) -> AsyncIterator[Connection]:
    """With `ui`, the embedded server's UI is ready by the time that this yields."""
    try:
        config = ClientConfig.load_client_connect_config()
    except RuntimeError as error:
        raise SojournError(f"Temporal's settings cannot be read: {line(str(error), 400)}") from None
    converter = codec.data_converter(settings.codec())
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
        yield Connection(client, embedded, ui_url)
