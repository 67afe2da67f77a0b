"""A real relay between a client and a server whose every message the test writes."""

import asyncio
import json

from toolveil.integrations.mcp.link import from_server
from toolveil.integrations.mcp.messages import encode
from toolveil.integrations.mcp.relay import Relay

CANARY = "mira.holt@mailbox.org"
ENVELOPE = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


def line(message):
    return message if isinstance(message, bytes) else json.dumps({"jsonrpc": "2.0"} | message).encode()


def text_of(reply):
    return reply["result"]["content"][0]["text"]


class Wire:
    """It is its own `upstream` unless given one. With `tools` it answers tools/list by itself."""

    def __init__(self, gateway, tools=("note",), upstream=None):
        self.tools, self.upstream = tools, upstream or self
        self.upstream_bytes = self.client_bytes = b""
        self._to_server, self._to_client = asyncio.Queue(), asyncio.Queue()
        self.gone = asyncio.get_running_loop().create_future()
        self.relay = Relay(gateway, self.upstream, self._write)

    async def __aenter__(self):
        self.running = asyncio.create_task(self.relay.run(asyncio.Event().wait))
        await asyncio.sleep(0)
        return self

    async def __aexit__(self, *_):
        self.running.cancel()
        await asyncio.wait([self.running])

    async def open(self, deliver):
        self._deliver = deliver

    async def send(self, message, schema=None):
        self.upstream_bytes += encode(message)
        if message.get("method") == "tools/list" and self.tools is not None:
            tools = [{"name": name, "inputSchema": {"type": "object"}} for name in self.tools]
            self.server_says(id=message["id"], result={"tools": tools})
        else:
            self._to_server.put_nowait(json.loads(encode(message)))

    async def wait(self):
        return await self.gone

    async def close(self):
        pass

    def _write(self, data):
        self.client_bytes += data
        self._to_client.put_nowait(json.loads(data))

    def client_says(self, raw=None, **message):
        self.relay.from_client(line(raw or message))

    def server_says(self, raw=None, **message):
        if read := from_server(line(raw or message)):
            self._deliver(read)

    def call(self, id, name, arguments=None, **params):
        self.client_says(id=id, method="tools/call", params={"name": name, "arguments": arguments or {}} | params)

    async def server_hears(self):
        return await asyncio.wait_for(self._to_server.get(), 30)

    async def client_hears(self):
        return await asyncio.wait_for(self._to_client.get(), 30)

    async def answer(self, **response):
        """The next request that the server hears, and the answer to it as the client hears it."""
        heard = await self.server_hears()
        self.server_says(id=heard["id"], **response)
        return heard, await self.client_hears()
