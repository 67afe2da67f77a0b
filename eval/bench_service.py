"""What the service adds to a library call, and how many requests a second one replica answers.

    python eval/bench_service.py [--requests N] [--clients N]

It works in a scratch folder. Set TOOLVEIL_DATABASE_URL to an empty database to measure PostgreSQL.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from typing import Any

from toolveil import Gateway
from toolveil.store.api_keys import ApiKeys

WARM_UP = 20


def text(side: str, number: int) -> str:
    """Never the same twice, so that no cache answers for the detectors."""
    return f"Ticket {side}{number}: Mira Holt wants a refund. Reach her at mira.{number}@example.com or 415-555-0137."


def messages(content: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": content}]


class Client:
    def __init__(self, port: int, key: str) -> None:
        self._connection = HTTPConnection("127.0.0.1", port)
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    def post(self, route: str, body: Any) -> None:
        self._connection.request("POST", f"/v1/{route}", json.dumps(body).encode(), self._headers)
        response = self._connection.getresponse()
        reply = json.load(response)
        if response.status != 200 or reply.get("deny") or reply.get("status") == "blocked":
            raise SystemExit(f"{route} answered {response.status}: {reply}")

    def close(self) -> None:
        self._connection.close()


@contextmanager
def service() -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # The default limit would end the run; this one costs the same to check.
    command = [sys.executable, "-m", "toolveil", "serve", "--port", str(port), "--rate-limit", "100000000"]
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            else:
                log.seek(0)
                raise SystemExit(log.read())
            yield port
        finally:
            process.terminate()


def milliseconds(action: Callable[..., object], *arguments: Any) -> float:
    started = time.perf_counter()
    action(*arguments)
    return (time.perf_counter() - started) * 1000


def routes(gateway: Gateway) -> dict[str, tuple[Callable[[int], object], Callable[[int], Any]]]:
    """For each route: the library call that does the same work, and the request's body."""
    vault = gateway.session("bench")
    redacted = messages(vault.redact("chat", text("V", 0)).arguments)
    unredact = {"policy": "default", "vault_id": "bench", "messages": redacted, "one_time_restore": False}

    def in_new_vault(side: str) -> Callable[[int], object]:
        return lambda n: gateway.session(f"{side}-{n}").redact("chat", {"messages": messages(text(side, n))})

    return {
        "tool-calls": (
            lambda n: gateway.redact("create_ticket", {"body": text("A", n)}),
            lambda n: {"tool_name": "create_ticket", "arguments": {"body": text("B", n)}},
        ),
        "pii/redact": (in_new_vault("C"), lambda n: {"messages": messages(text("D", n))}),
        "guard": (in_new_vault("E"), lambda n: {"messages": messages(text("F", n))}),
        "pii/unredact": (lambda n: gateway.session("bench").restore(redacted), lambda n: unredact),
    }


def under_load(connect: Callable[[], Client], route: str, bodies: list[Any], clients: int) -> tuple[float, float]:
    """Requests a second, and the 99th percentile."""

    def send_all(share: list[Any]) -> list[float]:
        with closing(connect()) as client:
            return [milliseconds(client.post, route, body) for body in share]

    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as threads:
        shares = list(threads.map(send_all, (bodies[first::clients] for first in range(clients))))
    return len(bodies) / (time.perf_counter() - started), p99([taken for share in shares for taken in share])


def p99(times: list[float]) -> float:
    return statistics.quantiles(times, n=100, method="inclusive")[98]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--requests", type=int, default=1000, help="for each route and each measurement")
    parser.add_argument("--clients", type=int, default=8)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["TOOLVEIL_HOME"] = home
        with Gateway() as gateway, service() as port:
            key, _ = ApiKeys(gateway.store).create(gateway.account)
            database = "SQLite" if gateway.store.database.is_sqlite else "PostgreSQL"
            print(f"{database}, {gateway.stages.versions}, {os.cpu_count()} cores; times in ms\n")
            load = f"{options.clients} clients"
            print(f"| Route | Library p50 | HTTP p50 | Added | HTTP p99 | Requests/s, {load} | p99, {load} |")
            print("|---" * 7 + "|")
            for route, (library, body) in routes(gateway).items():
                last = WARM_UP + options.requests
                with closing(Client(port, key)) as client:  # in turns, so that both meet the same machine
                    pairs = [(milliseconds(library, n), milliseconds(client.post, route, body(n))) for n in range(last)]
                direct, served = map(list, zip(*pairs[WARM_UP:], strict=True))
                bodies = [body(last + n) for n in range(options.requests)]
                rate, loaded = under_load(lambda: Client(port, key), route, bodies, options.clients)
                alone, over_http = statistics.median(direct), statistics.median(served)
                cells = (f"{value:.2f}" for value in (alone, over_http, over_http - alone, p99(served)))
                print(f"| `{route}` | {' | '.join(cells)} | {rate:.0f} | {loaded:.1f} |")


if __name__ == "__main__":
    main()
