"""What the MCP proxy adds to a call, beyond the gateway's own time and the server's.

    python eval/bench_mcp.py [--calls N] [--profile]

Each round times three things in turn, so that all meet the same load: a call straight to a server, the gateway's work
on that call in this process (redact, audit, restore), and the call through `toolveil mcp`. The client and the server
are bare JSON-RPC, since an SDK's time would only add noise to both sides of the subtraction.
"""

import argparse
import json
import os
import pstats
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from toolveil import Gateway, Session

WARM_UP = 30
SCHEMA = {"type": "object", "properties": {"title": {"type": "string"}, "body": {"type": "string"}}}
SERVER = f"""
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "tools/list":
        result = {{"tools": [{{"name": "create_ticket", "inputSchema": {SCHEMA!r}}}]}}
    else:
        result = {{"content": [{{"type": "text", "text": request["params"]["arguments"]["body"]}}]}}
    print(json.dumps({{"jsonrpc": "2.0", "id": request["id"], "result": result}}), flush=True)
"""
BODIES = {
    "nothing personal": "The export to CSV stops after the first page.",
    "an email and a phone": "Write to mira.holt@mailbox.org or call 415-555-0137.",
}
ERAS = {
    "handshake": {"progressToken": 1},
    "stateless": {
        "progressToken": 1,
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "bench", "version": "1.0"},
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}, "sampling": {}},
    },
}


@contextmanager
def running(*command: str) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([sys.executable, *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield process


def over_stdio(process: subprocess.Popen[bytes], arguments: dict[str, str], meta: dict[str, Any]) -> str:
    assert process.stdin
    assert process.stdout
    params = {"name": "create_ticket", "arguments": arguments, "_meta": meta}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    process.stdin.write(json.dumps(request).encode() + b"\n")
    process.stdin.flush()
    return str(json.loads(process.stdout.readline())["result"]["content"][0]["text"])


def in_process(session: Session, arguments: dict[str, str], _: dict[str, Any]) -> str:
    sent = session.redact("create_ticket", arguments, schema=SCHEMA).arguments
    return str(session.receive("create_ticket", {"content": [{"text": sent["body"]}]})["content"][0]["text"])


def measure(gateway: Gateway, body: str, meta: dict[str, Any], calls: int, profile: Path | None) -> list[float]:
    """Median milliseconds: direct, gateway, proxy, and what the proxy added in a round."""
    profiler = ("-m", "cProfile", "-o", str(profile)) if profile else ()
    arguments, rounds = {"title": "Export fails", "body": body}, []
    with ExitStack() as stack:
        direct = stack.enter_context(running("-c", SERVER))
        proxy = stack.enter_context(running(*profiler, "-m", "toolveil", "mcp", "--", sys.executable, "-c", SERVER))
        ways: list[tuple[Any, Any]] = [(over_stdio, direct), (in_process, gateway.session()), (over_stdio, proxy)]
        for _ in range(WARM_UP + calls):
            times = []
            for call, target in ways:
                start = time.perf_counter()
                answer = call(target, arguments, meta)
                times.append((time.perf_counter() - start) * 1000)
                assert answer == body, answer
            rounds.append([*times, times[2] - times[1] - times[0]])
    return [statistics.median(column) for column in zip(*rounds[WARM_UP:], strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=1000)
    parser.add_argument("--profile", action="store_true", help="show where the proxy's event loop spends its time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["TOOLVEIL_HOME"] = home
        profile = Path(home, "profile") if options.profile else None
        print("| Era | Call | Direct, ms | Gateway, ms | Through the proxy, ms | Added, ms |\n" + "|---" * 6 + "|")
        with Gateway() as gateway:
            for era, meta in ERAS.items():
                for label, body in BODIES.items():
                    medians = measure(gateway, body, meta, options.calls, profile)
                    print(f"| {era} | {label} | " + " | ".join(f"{ms:.2f}" for ms in medians) + " |", flush=True)
        if profile:
            pstats.Stats(str(profile)).sort_stats("cumulative").print_stats("mcp|jsontext|asyncio|select", 40)


if __name__ == "__main__":
    main()
