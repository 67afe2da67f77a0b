"""toolveil's commands as a user starts them, and bare clients: an SDK's time would only add noise."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from http.client import HTTPConnection
from typing import Any

from bench.inputs import SCHEMA
from bench.measure import BenchmarkError, Call, timed

TOOLVEIL = (sys.executable, "-m", "toolveil")
# Answers a call with its `body`.
_ECHO = f"""
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "tools/list":
        result = {{"tools": [{{"name": "echo", "inputSchema": {SCHEMA!r}}}]}}
    else:
        result = {{"content": [{{"type": "text", "text": str(request["params"]["arguments"].get("body"))}}]}}
    print(json.dumps({{"jsonrpc": "2.0", "id": request["id"], "result": result}}), flush=True)
"""
MCP_SERVER = (sys.executable, "-c", _ECHO)
MCP_PROXY = (*TOOLVEIL, "mcp", "--", *MCP_SERVER)


def as_lines(calls: list[Call]) -> str:
    return "".join(json.dumps({"tool_name": name, "arguments": arguments}) + "\n" for name, arguments in calls)


def run(*arguments: str, stdin: str = "", may_block: bool = False) -> tuple[float, str]:
    """A toolveil command's milliseconds from start to exit, and its output."""
    command = [*TOOLVEIL, *arguments]
    taken, done = timed(lambda: subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8"))
    is_only_blocks = may_block and done.returncode == 1 and done.stdout.count("\n") == stdin.count("\n")
    if done.returncode and not is_only_blocks:
        raise BenchmarkError(f"toolveil {' '.join(arguments)} exited with {done.returncode}: {done.stderr[-500:]}")
    return taken, done.stdout


def new_key(account: str = "default", *roles: str) -> str:
    options = [f"--role={role}" for role in roles]
    return run("keys", "create", f"--account={account}", "--holder=bench", *options)[1].strip()


def service(*options: str) -> AbstractContextManager[int]:
    # The default limit would end the run; this one costs the same to check.
    return listening("serve", "--rate-limit=100000000", *options)


@contextmanager
def listening(*arguments: str) -> Iterator[int]:
    """The port of a running `toolveil serve` or `toolveil proxy`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*TOOLVEIL, *arguments, f"--port={port}"]
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            else:
                log.seek(0)
                raise BenchmarkError(f"the service did not start: {log.read()}")
            yield port
        finally:
            process.terminate()


class HttpClient(HTTPConnection):
    def __init__(self, port: int, key: str) -> None:
        super().__init__("127.0.0.1", port)
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    def post(self, route: str, body: Any) -> bool:
        """Whether it was allowed."""
        self.request("POST", f"/v1/{route}", json.dumps(body).encode(), self._headers)
        response = self.getresponse()
        reply = json.load(response)
        if reply.get("deny") or reply.get("status") == "blocked":
            return False
        if response.status != 200:
            raise BenchmarkError(f"{route} answered {response.status}: {reply}")
        return True

    def tool_call(self, tool_name: str, arguments: Any) -> bool:
        return self.post("tool-calls", {"tool_name": tool_name, "arguments": arguments})


class McpClient(subprocess.Popen):
    """JSON-RPC over a process's standard streams."""

    def __init__(self, command: tuple[str, ...], meta: dict[str, Any] | None = None) -> None:
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self._meta = {"_meta": meta} if meta else {}

    def call(self, tool_name: str, arguments: Any) -> str | None:
        """The result's text, unless the call was refused."""
        params = {"name": tool_name, "arguments": arguments} | self._meta
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        self.stdin.write(json.dumps(request).encode() + b"\n")
        self.stdin.flush()
        if not (line := self.stdout.readline()):
            raise BenchmarkError(f"the MCP process ended with {self.wait()}")
        result = json.loads(line).get("result")
        return result["content"][0]["text"] if result and not result.get("isError") else None
