"""The ways in to Sojourn from outside. Each tries again through an outage, as the manual says to."""

import asyncio
import json
import random
from contextlib import suppress

import httpx2

from sojourn import Refused, Unavailable
from tests.triggers.support import signed

RETRY_SECONDS = 1


class Caller:
    def __init__(self, cluster, http):
        self._cluster, self._http = cluster, http
        self.surprises = []
        """Errors and answers that are none of those that the manual gives."""

    async def insist(self, action, *arguments, **options):
        """Call a method of `Sessions`."""
        while True:
            try:
                return await action(*arguments, **options)
            except Unavailable:
                pass
            except Refused:
                raise
            except Exception as error:
                self.surprises.append(f"{action!r:.100} with {arguments!r:.200} raised {error!r}")
            await asyncio.sleep(RETRY_SECONDS)

    async def until(self, look):
        """What `look` gives, once that is anything."""
        while not (found := await self.insist(look)):  # noqa: ASYNC110
            await asyncio.sleep(RETRY_SECONDS)
        return found

    async def post(self, path, body, id):
        """To any copy of `serve`. Returns the outcome, or `late`."""
        while True:
            url, content = random.choice(self._cluster.serve_urls) + path, body.encode()
            with suppress(httpx2.TransportError):
                response = await self._http.post(url, content=content, headers=signed(content, id))
                if response.status_code in (200, 202, 410):
                    return response.json()["outcome"] if response.status_code == 202 else "late"
                if response.status_code != 503:
                    self.surprises.append(f"{id} was answered with {response.status_code}: {response.text:.200}")
            await asyncio.sleep(RETRY_SECONDS)

    async def webhook(self, id, event):
        return await self.post("/hooks/events", json.dumps(event), id)

    async def enqueue(self, id, event):
        """In EventBridge's envelope, whose id is the same each time that it is sent."""
        await self._cluster.queue.send(
            json.dumps({"id": id, "source": "chaos", "detail-type": "note", "detail": event})
        )
