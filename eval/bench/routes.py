"""What the service adds to a library call on each route, and how many requests a second one worker answers."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from bench.inputs import sentence
from bench.load import CLIENTS, over_http
from bench.measure import WARM_UP_ROUNDS, Workload, medians, milliseconds, p99, time_calls
from bench.plan import Plan
from bench.processes import HttpClient, new_key, service
from bench.report import duration, number, table
from bench.sides import default_gateway
from toolveil import Gateway


def _chat(text: str) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": text}]}


def _routes(gateway: Gateway) -> dict[str, tuple[Callable[[int], object], Callable[[int], Any]]]:
    """For each route: the library call that does the same work, and the request's body."""
    redacted = gateway.session("bench").redact("chat", _chat(sentence(0))).arguments
    unredact = redacted | {"policy": "default", "vault_id": "bench", "one_time_restore": False}
    in_new_vault = (
        lambda n: gateway.session(f"vault-{n}").redact("chat", _chat(sentence(n))),
        lambda n: _chat(sentence(n)),
    )
    return {
        "tool-calls": (
            lambda n: gateway.redact("create_ticket", {"body": sentence(n)}),
            lambda n: {"tool_name": "create_ticket", "arguments": {"body": sentence(n)}},
        ),
        "pii/redact": in_new_vault,
        "guard": in_new_vault,
        "pii/unredact": (lambda _: gateway.session("bench").restore(redacted), lambda _: unredact),
    }


def http(plan: Plan) -> str:
    key, rounds, rows = new_key(), WARM_UP_ROUNDS + plan.sizes.rounds, []
    with default_gateway() as gateway, service() as port:
        for index, (route, (library, body)) in enumerate(_routes(gateway).items()):
            numbers, pairs = range(1 + 2 * rounds * index, 1 + 2 * rounds * (index + 1)), []
            with closing(HttpClient(port, key)) as client:
                for n in numbers[:rounds]:  # in turns, so that both meet the same load
                    pairs.append((milliseconds(library, n), *time_calls(client.post, Workload([(route, body(n))]))))
            alone, served = medians(pairs[WARM_UP_ROUNDS:])
            slowest = p99([served for _, served in pairs[WARM_UP_ROUNDS:]])
            load = over_http(port, key, HttpClient.post, Workload([(route, body(n)) for n in numbers[rounds:]]))
            times = map(duration, (alone, served, served - alone, slowest))
            rows.append([f"`{route}`", *times, number(load.calls_a_second), duration(load.p99)])
    header = ["Route", "Library, median", "HTTP, median", "Added", "HTTP, p99"]
    return table([*header, f"Requests a second, {CLIENTS} clients", f"p99, {CLIENTS} clients"], rows)
