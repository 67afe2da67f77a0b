"""A server that runs as a child process and speaks on its standard input and output."""

import asyncio
import os
import re
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from toolveil.errors import ConfigError
from toolveil.mcp.link import Deliver, from_server
from toolveil.mcp.rpc import MAX_MESSAGE, TOO_LARGE, Message, encode
from toolveil.support.offload import offload

_GRACE = 1.0
# A variable that holds a credential, by its name or as an address with a password. Others change with each login.
_CREDENTIAL = re.compile(
    r"(?![^=]*(?:SESSION|PROXY))(?:[^=]*(?:TOKEN|KEY|SECRET|PASSWORD|PASSWD|PASS|_PAT|_AUTH|CREDENTIAL|_DSN)S?="
    r"|[^=]*=[\w+]+://[^/@]*@)",
    re.IGNORECASE,
)


class ProcessUpstream:
    _process: asyncio.subprocess.Process
    _reading: asyncio.Task[str] | None = None
    _is_delivering = False

    def __init__(self, command: Sequence[str]) -> None:
        # Unlike the system's own search, this finds `npx.cmd` for `npx` on Windows.
        program = shutil.which(command[0])
        if not program:
            raise ConfigError(f"cannot find the MCP server's command, {command[0]}; give its full path")
        self._command = [program, *command[1:]]
        # Our settings can hold the database's password and the LLM's key.
        self._environment = {
            name: text for name, text in os.environ.items() if not name.upper().startswith("TOOLVEIL_")
        }
        variables = sorted(f"{name}={text}" for name, text in self._environment.items())
        self.identity = ["command", *command, "\0", *filter(_CREDENTIAL.match, variables)]

    async def open(self) -> None:
        pipe = asyncio.subprocess.PIPE
        # In a session of its own, Ctrl-C does not reach it, and whatever it starts can be stopped with it.
        self._process = await asyncio.create_subprocess_exec(
            *self._command, stdin=pipe, stdout=pipe, env=self._environment, limit=MAX_MESSAGE, start_new_session=True
        )

    async def _read(self, deliver: Deliver) -> str:
        assert self._process.stdout
        try:
            async for line in self._process.stdout:
                self._is_delivering = True
                if not line.isspace() and (message := await offload(from_server, line)):
                    await deliver(message)
                self._is_delivering = False
        except ValueError:
            return f"the MCP server was cut off: {TOO_LARGE}"
        await self._await_exit()
        return "the MCP server closed its output"

    async def send(self, message: Message, schema: Any = None) -> None:
        assert self._process.stdin
        line = await offload(encode, message)
        if not self._process.stdin.is_closing():
            self._process.stdin.write(line)
            with suppress(ConnectionError):  # `listen` reports it
                await self._process.stdin.drain()

    async def listen(self, deliver: Deliver) -> str:
        assert self._process.stdin
        self._reading = asyncio.create_task(self._read(deliver))
        # A process that the server started can keep the pipe open after the server has died.
        while not self._reading.done() and self._process.returncode is None and not self._process.stdin.is_closing():
            await asyncio.wait([self._reading], timeout=_GRACE)
        await asyncio.wait([self._reading], timeout=_GRACE)
        while not self._reading.done() and self._is_delivering:  # its last answers are not lost for being large
            await asyncio.wait([self._reading], timeout=_GRACE)
        if (status := self._process.returncode) is not None:
            return f"the MCP server exited with status {status}"
        return self._reading.result() if self._reading.done() else "the MCP server closed its input"

    async def close(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        await self._await_exit()
        # Also if it has exited: a launcher such as npx can leave the real server behind.
        for by_force in (False, True):
            with suppress(ProcessLookupError, PermissionError):
                self._stop(by_force)
            with suppress(TimeoutError):
                async with asyncio.timeout(_GRACE):
                    await self._process.wait()
                    if self._reading:  # it ends with the last process that holds the pipe
                        await asyncio.wait([self._reading])
        if self._reading:
            self._reading.cancel()

    def _stop(self, by_force: bool) -> None:
        if sys.platform == "win32":
            self._process.kill()
        else:
            os.killpg(self._process.pid, signal.SIGKILL if by_force else signal.SIGTERM)

    async def _await_exit(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), _GRACE)
