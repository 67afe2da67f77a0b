"""Clocks, memory gauges and processes. The peers' processes import this too, so it leaves toolveil out."""

import multiprocessing
import os
import re
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")
Call = tuple[str, Any]
# Takes a call through an interface, and says whether it was allowed.
Send = Callable[[str, Any], bool]
WARM_UP: Call = ("warm_up", {"text": "Call Mira Holt on 415-555-0137 or at mira@example.com"})
WARM_UP_ROUNDS = 10


class BenchmarkError(Exception):
    """A figure would be wrong, such as the time of a call that was refused."""


class Workload(NamedTuple):
    calls: list[Call]
    # A few real calls are blocked by design. A large call that is blocked would be timed as a fast one.
    may_block: bool = False


def timed(action: Callable[..., Result], *arguments: Any) -> tuple[float, Result]:
    """Milliseconds of wall clock, and the result."""
    started = time.perf_counter()
    result = action(*arguments)
    return (time.perf_counter() - started) * 1000, result


def milliseconds(action: Callable[..., object], *arguments: Any) -> float:
    return timed(action, *arguments)[0]


def time_calls(send: Send, workload: Workload) -> list[float]:
    return checked_times([timed(send, *call) for call in workload.calls], workload)


def checked_times(results: list[tuple[float, bool]], workload: Workload) -> list[float]:
    """From each call's time, and whether it was allowed."""
    times, allowed = zip(*results, strict=True)
    if allowed.count(False) > (len(allowed) // 10 if workload.may_block else 0):
        raise BenchmarkError(f"{allowed.count(False)} of {len(allowed)} calls were blocked")
    return list(times)


def time_workloads(send: Send, workloads: dict[str, Workload]) -> dict[str, list[float]]:
    send(*WARM_UP)
    return {name: time_calls(send, workload) for name, workload in workloads.items()}


def medians(rounds: Iterable[Sequence[float]]) -> list[float]:
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def p99(times: Sequence[float]) -> float:
    return statistics.quantiles(times, n=100, method="inclusive")[98]


def megabytes(gauge: str, process: int | str = "self") -> float:
    """VmRSS is resident now, and VmHWM its peak. `getrusage` would give a child its parent's peak."""
    return int(re.findall(rf"{gauge}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) * 1024 / 1e6


def reset_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def isolated(function: Callable[..., Result], *arguments: Any, one_core: bool = False) -> Result:
    """Runs it in a new interpreter: nothing is cached there, and the memory is its own."""
    cores = os.sched_getaffinity(0)
    pinning = (0, {min(cores)} if one_core else cores)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.sched_setaffinity, pinning) as process:
        return process.submit(function, *arguments).result()
