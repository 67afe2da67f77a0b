"""A real relay between a client and a server whose every message the test writes."""

import asyncio
import json

from toolveil.mcp.link import from_server
from toolveil.mcp.relay import Relay
from toolveil.mcp.rpc import encode
from toolveil.support.offload import offload

CANARY = "mira.holt@mailbox.org"
ENVELOPE = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


def line(message):
    return message if isinstance(message, bytes) else json.dumps({"jsonrpc": "2.0"} | message).encode()


def parsed(data):
    return json.loads(data, parse_int=lambda digits: int(digits) if len(digits) <= 600 else float(digits))


def text_of(reply):
    return reply["result"]["content"][0]["text"]


async def _feed(lines, take):
    while True:
        await take(await lines.get())
        lines.task_done()


class Wire:
    """It is its own `upstream` unless given one. With `tools` it answers tools/list by itself."""

    def __init__(self, gateway, tools=("note",), upstream=None, identity=("wire",)):
        self.tools, self.upstream, self.identity = tools, upstream or self, identity
        self.upstream_bytes = self.client_bytes = b""
        self._to_server, self._to_client = asyncio.Queue(), asyncio.Queue()
        self._from_server, self._from_client = asyncio.Queue(), asyncio.Queue()
        self.client_reads = asyncio.Event()
        self.client_reads.set()
        self.gone = asyncio.get_running_loop().create_future()
        self.relay = Relay(gateway, self.upstream, self._write)

    async def __aenter__(self):
        await self.upstream.open()
        self.running = asyncio.create_task(self.relay.run(lambda: _feed(self._from_client, self.relay.from_client)))
        await asyncio.sleep(0.001)
        return self

    async def __aexit__(self, *_):
        self.running.cancel()
        await asyncio.wait([self.running])
        await self.upstream.close()

    async def open(self):
        pass

    async def listen(self, deliver):
        async def take(text):
            if message := await offload(from_server, text):
                await deliver(message)

        self._reading = asyncio.create_task(_feed(self._from_server, take))
        return await self.gone

    async def send(self, message, schema=None):
        self.upstream_bytes += encode(message)
        if message.get("method") == "tools/list" and self.tools is not None:
            tools = [
                {"inputSchema": {"type": "object"}} | ({"name": t} if isinstance(t, str) else t) for t in self.tools
            ]
            self.server_says(id=message["id"], result={"tools": tools})
        else:
            self._to_server.put_nowait(parsed(encode(message)))

    async def close(self):
        self._reading.cancel()

    async def _write(self, data):
        self.client_bytes += data
        self._to_client.put_nowait(parsed(data))
        await self.client_reads.wait()

    def client_says(self, raw=None, **message):
        self._from_client.put_nowait(line(raw or message))

    def server_says(self, raw=None, **message):
        self._from_server.put_nowait(line(raw or message))

    @property
    def unread(self):
        return self._from_client.qsize() + self._from_server.qsize()

    async def taken_in(self):
        await self._from_client.join()
        await self._from_server.join()

    async def settle(self):
        """Until the relay has nothing left to do, answering whatever has reached the server."""
        async with asyncio.timeout(60):
            await self.taken_in()
            while self.relay._link.tasks.running:
                for id in list(self.relay._link._exchanges):
                    self.server_says(id=id, result={})
                await asyncio.sleep(0.002)
                await self.taken_in()

    def call(self, id, name, arguments=None, **params):
        self.client_says(id=id, method="tools/call", params={"name": name, "arguments": arguments or {}} | params)

    async def server_hears(self):
        return await asyncio.wait_for(self._to_server.get(), 30)

    async def client_hears(self):
        return await asyncio.wait_for(self._to_client.get(), 30)

    async def next_message(self):
        """Whichever side hears something first."""
        async with asyncio.timeout(30):
            while self._to_server.empty() and self._to_client.empty():
                await asyncio.sleep(0.002)
        return await (self.client_hears() if self._to_server.empty() else self.server_hears())

    async def answer(self, **response):
        """The next request that the server hears, and the answer to it as the client hears it."""
        heard = await self.server_hears()
        self.server_says(id=heard["id"], **response)
        return heard, await self.client_hears()
