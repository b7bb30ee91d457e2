"""The app's tools again, behind MCP: `mcp_server.py PORT`, in the run's folder."""

import asyncio
import sys
from pathlib import Path

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp_types import ToolAnnotations

from tests.chaos.ledger import Ledger

shop, runs = MCPServer("shop", log_level="ERROR"), Ledger(Path("runs.jsonl"))


def offer(name, **hints):
    @shop.tool(name=name, annotations=ToolAnnotations(**hints))
    async def act(context: Context, ref: str, amount: int) -> str:
        key = context.request_context.meta["sojourn/idempotency-key"]
        return await asyncio.to_thread(runs.act, name, ref, amount, key)


offer("look", read_only_hint=True)
offer("upsert", idempotent_hint=True)
offer("charge")
uvicorn.run(shop.streamable_http_app(), host="127.0.0.1", port=int(sys.argv[1]), access_log=False)
