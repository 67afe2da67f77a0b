"""What runs in each side's own process. Imports are late, so that neither pays for the other's."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from bench.measure import Send, Workload, megabytes, time_workloads

if TYPE_CHECKING:
    from toolveil import Gateway


class Side(NamedTuple):
    times: dict[str, list[float]]
    peak_megabytes: float


@contextmanager
def default_gateway() -> Iterator["Gateway"]:
    from toolveil import Gateway

    logging.getLogger("toolveil").addHandler(logging.NullHandler())  # a block is still logged, but not shown
    with Gateway() as gateway:
        yield gateway


def sender(redact: Callable[[str, Any], object]) -> Send:
    from toolveil import Blocked

    def send(tool_name: str, arguments: Any) -> bool:
        try:
            redact(tool_name, arguments)
        except Blocked:
            return False
        return True

    return send


def toolveil_side(workloads: dict[str, Workload]) -> Side:
    with default_gateway() as gateway:
        return Side(time_workloads(sender(gateway.redact), workloads), megabytes("VmHWM"))


def presidio_side(way: str, workloads: dict[str, Workload]) -> tuple[Side, list[Any]]:
    """Also what it made of each call, after the warm-up."""
    from bench.presidio import load

    redact, outputs = load(way), []

    def send(_: str, arguments: Any) -> bool:
        outputs.append(redact(arguments))
        return True

    return Side(time_workloads(send, workloads), megabytes("VmHWM")), outputs[1:]
