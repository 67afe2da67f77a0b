"""A server that runs as a child process and speaks on its standard input and output."""

import asyncio
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from toolveil.errors import ConfigError
from toolveil.integrations.mcp.link import from_server
from toolveil.integrations.mcp.messages import MAX_MESSAGE, TOO_LARGE, Message, encode

_GRACE = 1.0


class ProcessUpstream:
    _process: asyncio.subprocess.Process
    _reading: asyncio.Task[str]

    def __init__(self, command: Sequence[str]) -> None:
        # Unlike the system's own search, this finds `npx.cmd` for `npx` on Windows.
        program = shutil.which(command[0])
        if not program:
            raise ConfigError(f"cannot find the MCP server's command, {command[0]}; give its full path")
        self._command = [program, *command[1:]]

    async def open(self, deliver: Callable[[Message], None]) -> None:
        # Our settings can hold the database's password and the LLM's key.
        environment = {name: text for name, text in os.environ.items() if not name.upper().startswith("TOOLVEIL_")}
        pipe = asyncio.subprocess.PIPE
        self._process = await asyncio.create_subprocess_exec(
            *self._command, stdin=pipe, stdout=pipe, env=environment, limit=MAX_MESSAGE
        )
        self._reading = asyncio.create_task(self._read(deliver))

    async def _read(self, deliver: Callable[[Message], None]) -> str:
        assert self._process.stdout
        try:
            async for line in self._process.stdout:
                if not line.isspace() and (message := from_server(line)):
                    deliver(message)
        except ValueError:
            return f"the MCP server was cut off: {TOO_LARGE}"
        await self._has_exited()
        return "the MCP server closed its output"

    async def send(self, message: Message, schema: Any = None) -> None:
        assert self._process.stdin
        if not self._process.stdin.is_closing():
            self._process.stdin.write(encode(message))
            with suppress(ConnectionError):  # `wait` reports it
                await self._process.stdin.drain()

    async def wait(self) -> str:
        assert self._process.stdin
        # A process that the server started can keep the pipe open after the server has died.
        while not self._reading.done() and self._process.returncode is None and not self._process.stdin.is_closing():
            await asyncio.wait([self._reading], timeout=_GRACE)
        await asyncio.wait([self._reading], timeout=_GRACE)
        if (status := self._process.returncode) is not None:
            return f"the MCP server exited with status {status}"
        return self._reading.result() if self._reading.done() else "the MCP server closed its input"

    async def close(self) -> None:
        assert self._process.stdin
        for stop in (self._process.stdin.close, self._process.terminate, self._process.kill):
            with suppress(ProcessLookupError):
                stop()
            if await self._has_exited():
                break
        self._reading.cancel()

    async def _has_exited(self) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), _GRACE)
        return self._process.returncode is not None
