"""Registering the search attributes. A workflow that set an unknown one could never go on."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.client import Client
from temporalio.common import SearchAttributeKey
from temporalio.service import RPCError, RPCStatusCode

from sojourn.core.errors import SojournError, Unavailable
from sojourn.core.visibility import EXPIRES, REQUIRED, SEARCH_ATTRIBUTES

Keys = Sequence[SearchAttributeKey[Any]]
_ATTEMPTS = 100
_NOT_ALLOWED = (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNIMPLEMENTED)
"""No worker can have registered any, so there is nothing to wait for."""


async def register_for_a_worker(client: Client) -> bool:
    """Whether the optional one can be used too."""
    try:
        await register_search_attributes(client, SEARCH_ATTRIBUTES)
    except SojournError as problem:
        await register_search_attributes(client)
        logging.getLogger("sojourn").warning(
            "Without %s, the inbox reads every session that waits. %s", EXPIRES.name, problem
        )
        return False
    return True


async def register_search_attributes(client: Client, keys: Keys = REQUIRED) -> None:
    """Return once they can be used. Where this client may not register them, say how an operator can."""
    types = {key.name: IndexedValueType.ValueType(key.indexed_value_type) for key in keys}
    refusal = None
    try:
        found = await client.operator_service.list_search_attributes(
            ListSearchAttributesRequest(namespace=client.namespace), retry=True
        )
        known = found.custom_attributes
        if clashing := [name for name, kind in types.items() if name in known and known[name] != kind]:
            remedy = _by_hand(client, [key for key in keys if key.name in clashing])
            raise SojournError(f"{', '.join(clashing)} is registered with another type. Remove it. {remedy}")
        if missing := {name: kind for name, kind in types.items() if name not in known}:
            await client.operator_service.add_search_attributes(
                AddSearchAttributesRequest(namespace=client.namespace, search_attributes=missing), retry=True
            )
    except RPCError as error:
        refusal = error  # Temporal Cloud has no operator service, and two workers may race to register.
    # A cluster's other hosts hear of new attributes after a few seconds.
    for _ in range(_ATTEMPTS // 10 if refusal else _ATTEMPTS):
        if await _usable(client, keys):
            return
        if refusal and refusal.status in _NOT_ALLOWED:
            break
        await asyncio.sleep(0.2)
    remedy = _by_hand(client, [key for key in SEARCH_ATTRIBUTES if not await _usable(client, [key])])
    cause = f" and could not be registered ({refusal.message})" if refusal else ""
    raise SojournError(f"Sojourn's search attributes are missing from {client.namespace!r}{cause}. {remedy}")


async def _usable(client: Client, keys: Keys) -> bool:
    try:
        await client.count_workflows(" AND ".join(f"{key.name} IS NOT NULL" for key in keys))
    except RPCError as error:
        if error.status == RPCStatusCode.INVALID_ARGUMENT:
            return False
        if error.status not in (*_NOT_ALLOWED, RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.NOT_FOUND):
            raise Unavailable(f"A request to Temporal failed: {error.message}. Check it, and try again.") from None
        raise SojournError(
            f"Temporal refused namespace {client.namespace!r}: {error.message} Check TEMPORAL_NAMESPACE and the key."
        ) from None
    return True


def _by_hand(client: Client, keys: Keys) -> str:
    kinds = {key.name: key.indexed_value_type.name.title() for key in keys}
    cloud = " ".join(f"--sa {name}={kind}" for name, kind in kinds.items())
    cluster = " ".join(f"--name {name} --type {kind}" for name, kind in kinds.items())
    return (
        f"On Temporal Cloud, run `tcld namespace search-attributes add --namespace {client.namespace} {cloud}`; "
        f"on a cluster, `temporal operator search-attribute create --namespace {client.namespace} {cluster}`."
    )
