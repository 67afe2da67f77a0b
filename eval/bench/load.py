"""Work from several threads at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import NamedTuple

from bench.measure import Workload, p99, time_calls, timed
from bench.processes import HttpClient

CLIENTS = 8


class Load(NamedTuple):
    calls_a_second: float
    p99: float


def in_threads(threads: int, time_share: Callable[[Workload], Sequence[float]], workload: Workload) -> Load:
    shares = [workload._replace(calls=workload.calls[first::threads]) for first in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        taken, times = timed(lambda: [time for share in pool.map(time_share, shares) for time in share])
    return Load(len(times) / taken * 1000, p99(times))


def over_http(port: int, key: str, method: Callable[..., bool], workload: Workload) -> Load:
    """`method` is one of `HttpClient`'s, and gets each call of the workload."""

    def time_share(share: Workload) -> list[float]:
        with closing(HttpClient(port, key)) as client:
            return time_calls(partial(method, client), share)

    return in_threads(CLIENTS, time_share, workload)
