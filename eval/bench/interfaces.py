"""The same small and large calls through each interface, and the commands on whole files."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cache
from statistics import median

from bench.measure import BenchmarkError, Send, Workload, isolated, time_workloads, timed
from bench.plan import SMALL, Plan
from bench.processes import MCP_PROXY, HttpClient, McpClient, as_lines, new_key, run, service
from bench.report import duration, table
from bench.sides import default_gateway, sender
from toolveil import Blocked

Interface = Callable[[], AbstractContextManager[Send]]


@contextmanager
def _sync() -> Iterator[Send]:
    with default_gateway() as gateway:
        yield sender(gateway.redact)


@contextmanager
def _async() -> Iterator[Send]:
    with default_gateway() as gateway, closing(asyncio.new_event_loop()) as loop:
        yield sender(lambda *call: loop.run_until_complete(gateway.aredact(*call)))


@contextmanager
def _guard() -> Iterator[Send]:
    with default_gateway() as gateway:
        tool = cache(lambda name: gateway.guard(name=name)(lambda **arguments: None))
        yield sender(lambda name, arguments: tool(name)(**arguments))


@contextmanager
def _http() -> Iterator[Send]:
    key = new_key()
    with service() as port, closing(HttpClient(port, key)) as client:
        yield client.tool_call


@contextmanager
def _mcp() -> Iterator[Send]:
    with McpClient(MCP_PROXY) as client:
        yield lambda *call: client.call(*call) is not None


_INTERFACES: dict[str, Interface] = {
    "`redact`": _sync,
    "`aredact`": _async,
    "`guard`": _guard,
    "HTTP, `tool-calls`": _http,
    "MCP proxy, all in one session": _mcp,
}


def _through(interface: Interface, workloads: dict[str, Workload]) -> dict[str, list[float]]:
    with interface() as send:
        return time_workloads(send, workloads)


def _restoring(workloads: dict[str, Workload]) -> dict[str, list[float]]:
    """Only of calls that were given a token."""
    times: dict[str, list[float]] = {name: [] for name in workloads}
    with default_gateway() as gateway:
        for name, workload in workloads.items():
            for call in workload.calls:
                session = gateway.session()
                try:
                    redacted = session.redact(*call).arguments
                except Blocked:
                    continue
                if redacted != call[1]:
                    taken, restored = timed(session.restore, redacted)
                    if restored == redacted:
                        raise BenchmarkError("nothing was restored")
                    times[name].append(taken)
    return times


def interfaces(plan: Plan) -> str:
    workloads, labels = plan.workloads(), plan.labels
    measured = {name: isolated(_through, interface, workloads) for name, interface in _INTERFACES.items()}
    restoring = isolated(_restoring, {work: workloads[work] for work in ("api", "prose", "rows")})
    rows = ([name, *(duration(median(times[work])) for work in labels)] for name, times in measured.items())
    restores = "; ".join(f"{labels[work]}, {duration(median(times))}" for work, times in restoring.items())
    return table(["Interface", *labels.values()], rows, f"Medians. `restore` of a call with tokens: {restores}.")


def commands(plan: Plan) -> str:
    workloads, rows = plan.workloads(), []
    one_call = Workload(workloads["api"].calls[:1], may_block=True)
    labels = plan.labels | {work: f"{plan.labels[work]}, {len(workloads[work].calls):,} of them" for work in SMALL}
    run("redact", stdin=as_lines(one_call.calls), may_block=True)  # makes the store
    for name, (calls, may_block) in ({"one": one_call} | workloads).items():
        taken, _ = run("redact", stdin=as_lines(calls), may_block=may_block)
        rows.append(["`toolveil redact`", labels.get(name, "One call"), taken])
    rows.append(["`toolveil eval`", "10 golden calls", run("eval", "--sample=10")[0]])
    if not plan.is_quick:
        rows.append(["`toolveil eval`", "The golden sets", run("eval")[0]])
    return table(["Command", "Input", "Start to exit"], ([*cells, duration(taken)] for *cells, taken in rows))
