"""From the start of a process to its first result."""

import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from statistics import median
from unittest.mock import patch

from bench.measure import WARM_UP, BenchmarkError
from bench.plan import Plan
from bench.processes import TOOLVEIL, as_lines, run
from bench.report import duration, table
from bench.sides import BATCHED, RAMPART, RAMPART_PYTHON

_LIBRARY = f"from toolveil import Gateway; print(Gateway().redact(*{WARM_UP!r}).arguments, flush=True)"
_PRESIDIO = f"from bench.presidio import load; print(load('batched')({WARM_UP[1]!r}), flush=True)"
_RAMPART = f"from peers_redactors import Rampart; print(Rampart()({WARM_UP[1]!r}), flush=True)"


def _to_first_result(*command: str) -> float:
    """The clock stops at the result, not at the exit: Presidio takes a while to free its model."""
    started = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdin.write(as_lines([WARM_UP]))
        process.stdin.close()
        line = process.stdout.readline()
        taken = (time.perf_counter() - started) * 1000
    if "<EMAIL_1>" not in line:
        raise BenchmarkError(f"{command[-1]} did not give a redacted call")
    return taken


def _first_and_later(*command: str) -> tuple[float, float]:
    """The first run makes the keys and the database."""
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, TOOLVEIL_HOME=f"{folder}/home"):
        return _to_first_result(*command), _to_first_result(*command)


@cache
def starts(plan: Plan) -> dict[str, float]:
    repeats, times = range(plan.sizes.repeats), {}
    for name, command in (("library", (sys.executable, "-c", _LIBRARY)), ("redact", (*TOOLVEIL, "redact"))):
        first, later = zip(*(_first_and_later(*command) for _ in repeats), strict=True)
        times |= {f"{name} first": median(first), f"{name} later": median(later)}
    times["help"] = median(run("--help")[0] for _ in repeats)
    if plan.with_peers:
        for name, python, program in ((BATCHED, sys.executable, _PRESIDIO), (RAMPART, RAMPART_PYTHON, _RAMPART)):
            times[name] = median(_to_first_result(python, "-c", program) for _ in repeats)
    return times


def start(plan: Plan) -> str:
    labels = {
        "library first": "The library, first run",
        "library later": "The library, later runs",
        "redact first": "`toolveil redact`, first run",
        "redact later": "`toolveil redact`, later runs",
        "help": "`toolveil --help`",
        BATCHED: "Presidio",
        RAMPART: "Rampart",
    }
    return table(["Process", "To the first result"], ([labels[name], duration(t)] for name, t in starts(plan).items()))
