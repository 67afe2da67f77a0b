"""The redactors that are timed. Each has a process of its own: python -m bench.sides NAME

Imports are late, so that none pays for another's.
"""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bench.measure import WARM_UP, BenchmarkError, Call, Send, Workload, checked_times, megabytes, timed

if TYPE_CHECKING:
    from toolveil import Gateway

OURS, ONE_CORE, BATCHED, TUNED, RAMPART = "toolveil", "toolveil, 1 core", "batched", "tuned", "Rampart"
# bench.sh builds it beside this environment, since it needs older libraries.
RAMPART_PYTHON = str(Path(sys.prefix).with_name("rampart") / "bin" / "python")


class Side(NamedTuple):
    times: dict[str, list[float]]
    peak_megabytes: float
    # What it made of each call.
    outputs: list[Any]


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


def take_turns(names: Sequence[str], workloads: dict[str, Workload]) -> dict[str, Side]:
    """Each call goes to one side after the other, so the processor's caches are as cold as in an agent."""
    with ExitStack() as stack:
        processes = [stack.enter_context(_started(name)) for name in names]
        for process in processes:
            _ask(process, WARM_UP)
        answers = {
            work: [[_ask(process, call) for process in processes] for call in workload.calls]
            for work, workload in workloads.items()
        }
        sides = {}
        for number, (name, process) in enumerate(zip(names, processes, strict=True)):
            own = {work: [turn[number] for turn in turns] for work, turns in answers.items()}
            times = {
                work: checked_times([(taken, output is not None) for taken, output in own[work]], workload)
                for work, workload in workloads.items()
            }
            outputs = [output for each in own.values() for _, output in each]
            sides[name] = Side(times, megabytes("VmHWM", process.pid), outputs)
    return sides


def _started(name: str) -> subprocess.Popen[str]:
    command = [RAMPART_PYTHON if name == RAMPART else sys.executable, "-m", __name__, name]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _ask(process: subprocess.Popen[str], call: Call) -> tuple[float, Any]:
    print(json.dumps(call), file=process.stdin, flush=True)
    if not (line := process.stdout.readline()):
        raise BenchmarkError(f"{process.args[-1]} ended with {process.wait()}")
    return json.loads(line)


@contextmanager
def _redactor(name: str) -> Iterator[Callable[[str, Any], Any]]:
    """It gives `None` for a call that is blocked."""
    if name not in (OURS, ONE_CORE):
        from peers_redactors import Rampart

        from bench.presidio import load

        peer = Rampart() if name == RAMPART else load(name)
        yield lambda _, arguments: peer(arguments)
        return
    from toolveil import Blocked

    def redact(tool_name: str, arguments: Any) -> Any:
        try:
            return gateway.redact(tool_name, arguments).arguments
        except Blocked:
            return None

    if name == ONE_CORE:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with default_gateway() as gateway:
        yield redact


if __name__ == "__main__":
    with _redactor(sys.argv[1]) as redactor:
        for request in sys.stdin:
            print(json.dumps(timed(redactor, *json.loads(request))), flush=True)
