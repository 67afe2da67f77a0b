"""What the proxy has learnt from the server: its tools, and the values that it issued."""

import asyncio
from typing import Any

from toolveil.mcp import rpc
from toolveil.mcp.handles import Handles
from toolveil.mcp.link import Link
from toolveil.mcp.rpc import CAPABILITIES, CLIENT_INFO, VERSION, Message, dig, objects_at
from toolveil.support.offload import offload
from toolveil.support.recent import Issued, Recent

LISTING_TIMEOUT = 30


class ListingFailed(Exception):
    """The server would not list its tools. `error` is what it said, as a JSON-RPC error."""

    def __init__(self, error: Message) -> None:
        super().__init__()
        self.error = error


class Catalog:
    def __init__(self, link: Link, handles: Handles) -> None:
        self._link = link
        self._listing: asyncio.Task[dict[str, Any] | ListingFailed] | None = None
        self.schemas: dict[str, Any] = {}
        # Every tool that was ever listed, with its latest schema; and whether the server may have others.
        self.tools: dict[str, Any] = {}
        self.is_partial = True
        # The tools that have ever said that they may overwrite or delete data.
        self.destructive: set[str] = set()
        self.handles = handles
        # Cursors and request states; the URIs and prompt names on offer; input requests, by call name and key.
        self.cursors = Issued()
        self.names = Issued()
        self.questions: Recent[tuple[str, str], Message] = Recent()

    async def learn(self, page: Message, schemas: dict[str, Any]) -> None:
        """`schemas` is `self.schemas` as it was when the page was asked for, so that a stale page changes nothing."""
        listed = await offload(_schemas_on, page)
        self.destructive.update(await offload(_destructive_on, page))
        schemas.update(listed)
        self.tools = self.tools | listed  # a new one, since a thread may be reading the old
        if schemas is self.schemas and not page.get("nextCursor"):
            self.is_partial = False

    def forget(self) -> None:
        self.schemas, self._listing, self.is_partial = {}, None, True

    async def schema(self, name: str, params: Message) -> Any:
        """None for a tool that the server does not list. `params` are those of the call, with a checked envelope."""
        schemas = self.schemas
        if name not in schemas:
            schemas = await self.list_all(params, again=True)
        return schemas.get(name)

    async def list_all(self, params: Message, *, again: bool = False) -> dict[str, Any]:
        """Requests that arrive together share one listing. Raises `ListingFailed`."""
        if not self._listing or (again and self._listing.done()):
            meta = params.get("_meta") or {}
            envelope = {key: meta[key] for key in (VERSION, CLIENT_INFO, CAPABILITIES) if key in meta}
            self._listing = self._link.tasks.spawn(self._list({"_meta": envelope} if envelope else {}))
        outcome = await asyncio.shield(self._listing)
        if isinstance(outcome, ListingFailed):
            self._listing = None
            raise outcome
        return outcome

    async def _list(self, params: Message) -> dict[str, Any] | ListingFailed:
        schemas = self.schemas
        try:
            async with asyncio.timeout(LISTING_TIMEOUT):
                while "result" in (reply := await self._link.ask("tools/list", params)):
                    await self.learn(reply["result"], schemas)
                    if (cursor := reply["result"].get("nextCursor")) in (None, "", params.get("cursor")):
                        return schemas
                    params = params | {"cursor": cursor}
        except TimeoutError:
            text = f"toolveil: the MCP server did not list its tools within {LISTING_TIMEOUT} seconds"
            return ListingFailed({"code": rpc.INTERNAL_ERROR, "message": text})
        if dig(reply, "error", "code") != rpc.METHOD_NOT_FOUND:
            return ListingFailed(reply["error"])
        await self.learn({}, schemas)  # a server without tools
        return schemas


def _schemas_on(page: Message) -> dict[str, Any]:
    return {
        tool["name"]: schema if isinstance(schema := tool.get("inputSchema"), dict) else None
        for tool in objects_at(page, "tools")
        if isinstance(tool.get("name"), str)
    }


def _destructive_on(page: Message) -> set[str]:
    """The protocol takes a missing hint for true, which would make most tools destructive."""
    return {
        tool["name"]
        for tool in objects_at(page, "tools")
        if isinstance(tool.get("name"), str)
        and dig(tool, "annotations", "destructiveHint") is True
        and dig(tool, "annotations", "readOnlyHint") is not True
    }
