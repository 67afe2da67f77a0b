"""What a second thread or server worker adds, and how long the async interface holds up the event loop."""

import asyncio
import time
from functools import partial
from itertools import islice

from bench import inputs
from bench.load import CLIENTS, in_threads, over_http
from bench.measure import WARM_UP, Call, Workload, isolated, time_calls
from bench.plan import Plan
from bench.processes import HttpClient, new_key, service
from bench.report import duration, number, ratio, table
from bench.sides import default_gateway, sender

_MESSAGE_BYTES = 500
_TICK_SECONDS = 0.001
# A worker can still be starting when another already answers.
_WARM_UP_SECONDS = 3


def _with_threads(threads: int, workloads: list[Workload]) -> list[float]:
    with default_gateway() as gateway:
        send = sender(gateway.redact)
        send(*WARM_UP)
        return [in_threads(threads, partial(time_calls, send), workload).calls_a_second for workload in workloads]


def _with_workers(workers: int, key: str, workloads: list[Workload]) -> list[float]:
    with service(f"--workers={workers}") as port:
        send = partial(over_http, port, key, HttpClient.tool_call)
        warm_up = Workload([WARM_UP] * CLIENTS)
        send(warm_up)
        until = time.monotonic() + _WARM_UP_SECONDS
        while time.monotonic() < until:
            send(warm_up)
        return [send(workload).calls_a_second for workload in workloads]


def cores(plan: Plan) -> str:
    tickets = Workload(list(islice(inputs.tickets(), plan.sizes.rounds * 3)))
    messages = Workload([part.call for part in plan.inputs.prose.cut(_MESSAGE_BYTES, plan.sizes.rounds)])
    workloads, key = [plan.workloads()["api"], tickets, messages], new_key()
    labels = plan.labels["api"], "A ticket with 3 values", f"{_MESSAGE_BYTES} bytes of prose"
    interfaces = {
        "Library threads": [isolated(_with_threads, threads, workloads) for threads in (1, 2)],
        f"Server workers, {CLIENTS} clients": [_with_workers(workers, key, workloads) for workers in (1, 2)],
    }
    rows = (
        [interface, label, number(one), number(two), ratio(two, one)]
        for interface, rates in interfaces.items()
        for label, one, two in zip(labels, *rates, strict=True)
    )
    return table(["Door", "Call", "Calls a second, with 1", "With 2", "Gain"], rows)


async def _longest_stall(work: asyncio.Future) -> tuple[float, float]:
    """How long the work took, and the most that a timer was late meanwhile."""
    started, longest = time.perf_counter(), 0.0
    while not work.done():
        due = time.perf_counter() + _TICK_SECONDS
        await asyncio.sleep(_TICK_SECONDS)
        longest = max(longest, time.perf_counter() - due)
    work.result()
    return (time.perf_counter() - started) * 1000, longest * 1000


def _stalls(calls: list[Call]) -> list[tuple[float, float]]:
    with default_gateway() as gateway, asyncio.Runner() as runner:
        runner.run(gateway.aredact(*WARM_UP))
        waits = [asyncio.sleep(0.5), *(gateway.aredact(*call) for call in calls)]
        return [runner.run(_longest_stall(runner.get_loop().create_task(wait))) for wait in waits]


def event_loop(plan: Plan) -> str:
    workloads, large = plan.workloads(), ("prose", "rows")
    measured = isolated(_stalls, [workloads[name].calls[0] for name in large])
    labels = ["Nothing, for comparison", *(plan.labels[name] for name in large)]
    rows = ([label, *map(duration, times)] for label, times in zip(labels, measured, strict=True))
    return table(["`aredact` of", "Takes", "The loop's longest stall"], rows)
