"""What a turn of a long conversation costs: through `toolveil proxy` until the first token, and through `/v1/guard`."""

import json
import re
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import get_context
from statistics import median
from typing import Any

import sqlalchemy as sa

from bench.inputs import sentence
from bench.measure import BenchmarkError, Workload, medians, milliseconds, time_calls, timed
from bench.plan import Plan
from bench.processes import HttpClient, listening, new_key, service
from bench.report import duration, ratio, table, verdict
from bench.sides import default_gateway
from toolveil.store.tables import audit_originals

_MOST_ADDED_MS = 10
_MOST_GROWTH = 2
_TOKEN = re.compile(rb"\[[A-Z_]+_[0-9A-F]{8}\]")
# About 20 kB each, as a coding agent's are.
_SYSTEM = "Keep to the conventions of the repository, and run its tests before you finish. " * 250
_TOOLS = [{"type": "function", "function": {"name": f"tool_{n}", "description": "Does it. " * 100}} for n in range(20)]


class _Provider(BaseHTTPRequestHandler):
    """Answers at once, with some text and a call that both hold the request's last token."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        token = [b"", *_TOKEN.findall(body[-2000:])][-1].decode()
        call = {"name": "search", "arguments": json.dumps({"query": token})}
        deltas = [{"content": "Looking"}, {"content": f" for {token}."}]
        deltas.append({"tool_calls": [{"index": 0, "id": f"call_{len(body)}", "type": "function", "function": call}]})
        choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": "tool_calls"}]
        data = "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices).encode()
        head = f"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {len(data)}\r\n\r\n"
        self.wfile.write(head.encode() + data)


@contextmanager
def _provider() -> Iterator[int]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Provider) as server:
        process = get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        try:
            yield server.server_port
        finally:
            process.terminate()


def _first_token(client: HTTPConnection, body: bytes) -> tuple[float, dict[str, Any]]:
    """The milliseconds until it came, and the whole message."""

    def ask() -> tuple[Any, bytes]:
        client.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
        return (response := client.getresponse()), response.readline()

    taken, (response, first) = timed(ask)
    if b"Looking" not in first:
        raise BenchmarkError(f"the proxy answered {response.status}: {first!r}")
    events = (first + response.read()).split(b"\n\n")
    deltas = [json.loads(event[6:])["choices"][0]["delta"] for event in events if event]
    calls = [call for delta in deltas for call in delta.get("tool_calls", ())]
    return taken, {"role": "assistant", "content": "".join(d.get("content", "") for d in deltas), "tool_calls": calls}


def _turns(direct: HTTPConnection, proxied: HTTPConnection, first: int, count: int) -> Iterator[list[float]]:
    """For each: the request's size, the time that the proxy adds, and the time to parse the request."""
    messages: list[Any] = [{"role": "system", "content": _SYSTEM}, {"role": "user", "content": sentence(first)}]
    for number in range(first + 1, first + count + 1):
        body = json.dumps({"model": "m", "stream": True, "tools": _TOOLS, "messages": messages}).encode()
        (alone, _), (through, reply) = _first_token(direct, body), _first_token(proxied, body)
        yield [len(body), through - alone, milliseconds(json.loads, body)]
        result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": sentence(number)}
        messages += [reply, result]


def _connected(port: int) -> closing[HTTPConnection]:
    (client := HTTPConnection("127.0.0.1", port)).connect()
    client.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return closing(client)


def proxy(plan: Plan) -> str:
    last, reach = plan.sizes.rounds, 2
    with (
        _provider() as port,
        listening("proxy", f"--upstream=http://127.0.0.1:{port}") as proxy_port,
        _connected(port) as direct,
        _connected(proxy_port) as proxied,
    ):
        runs = [list(_turns(direct, proxied, run * 2 * last, last + reach)) for run in range(plan.sizes.repeats)]
    early, late = (medians(turn for run in runs for turn in run[at - 1 - reach : at + reach]) for at in (5, last))
    growth = (late[1] - late[2]) / (early[1] - early[2])
    rows = [
        [f"Turn {at}", f"{size / 1000:.0f} kB", *map(duration, (added, parsing, added - parsing))]
        for at, (size, added, parsing) in ((5, early), (last, late))
    ]
    note = (
        f"Under {_MOST_ADDED_MS} ms at turn 5: {verdict(early[1] < _MOST_ADDED_MS)}. "
        f"Turn {last} at most {_MOST_GROWTH}x turn 5: {ratio(growth, 1)}, {verdict(growth <= _MOST_GROWTH)}."
    )
    return table(
        ["`toolveil proxy`", "Request", "Added to the first token", "Parsing its JSON", "Beyond that"], rows, note
    )


def guard(plan: Plan) -> str:
    turns, values = plan.sizes.rounds // 2, plan.sizes.rows * 30

    def said(text: str, role: str = "user") -> dict[str, str]:
        return {"role": role, "content": text}

    def ask(session: str, messages: list[dict[str, str]]) -> float:
        return time_calls(client.post, Workload([("guard", {"session": session, "messages": messages})]))[0]

    with default_gateway() as gateway, service() as port, closing(HttpClient(port, new_key())) as client:
        history, times = [], []
        for turn in range(turns):
            history += [said(f"Copy to{turn}@example.com and cc{turn}@example.com"), said("Done.", "assistant")]
            times.append(ask("long", history[:-1]))
        with gateway.store.database.begin() as connection:
            sealed = connection.scalar(sa.select(sa.func.count()).select_from(audit_originals))
        gateway.session("large").redact("list", [f"customer{number}@example.com" for number in range(values)])
        client.close()  # the service has by now closed its idle end
        cold, *warm = (ask("large", [said(sentence(number))]) for number in range(turns))
    rows = [
        [f"Sealed originals after {turns} turns with {2 * turns} values", f"{sealed:,}"],
        [
            f"Turns 3 to 7, and the last five of {turns}",
            f"{duration(median(times[2:7]))}, {duration(median(times[-5:]))}",
        ],
        [f"One line, with {values:,} values in the vault", duration(median(warm))],
        ["The same, when a worker first meets that vault", duration(cold)],
    ]
    return table(["`/v1/guard`", "Cost"], rows)
