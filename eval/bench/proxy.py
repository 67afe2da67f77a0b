"""What the MCP proxy adds to a call, in each era of the protocol."""

import asyncio
from typing import Any

from bench import overhead
from bench.inputs import SCHEMA
from bench.plan import Plan
from bench.processes import MCP_PROXY, MCP_SERVER, McpClient
from bench.report import table
from bench.sides import default_gateway
from toolveil import Session

_ERAS = {
    "Handshake": {"progressToken": 1},
    "Stateless": {
        "progressToken": 1,
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "bench", "version": "1.0"},
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}, "sampling": {}},
    },
}


def _rows(plan: Plan, session: Session, meta: dict[str, Any]) -> list[list[str]]:
    def in_process(body: str) -> Any:
        sent = session.redact("echo", {"body": body}, schema=SCHEMA).arguments
        return session.receive("echo", {"content": [{"text": sent["body"]}]})

    def over_stdio(client: McpClient) -> overhead.RoundTrip:
        return lambda body: client.call("echo", {"body": body})

    with McpClient(MCP_SERVER, meta) as server, McpClient(MCP_PROXY, meta) as proxy:
        return asyncio.run(overhead.rows(plan, over_stdio(server), in_process, over_stdio(proxy)))


def mcp(plan: Plan) -> str:
    with default_gateway() as gateway:
        rows = [[era, *row] for era, meta in _ERAS.items() for row in _rows(plan, gateway.session(), meta)]
    return table(["Era", *overhead.HEADER], rows)
