"""Times `Gateway.redact`, audit on, beside Presidio in the same run. Use the peers' Python: see README.md."""

import argparse
import logging
import os
import random
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
if hasattr(os, "sched_setaffinity"):  # one core for everyone: the tagger would spread a large call over several
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

from peers_redactors import Presidio

from toolveil import Blocked
from toolveil.evaluation.cases import leaves, load_cases
from toolveil.evaluation.formats import markdown_table
from toolveil.evaluation.trial import trial_gateway

Call = tuple[str, Any]


def large_calls() -> dict[str, list[Call]]:
    """Made of the bundled sets' texts, each used once, so that no window repeats."""
    texts = {"prose": [], "clean": []}
    for case in load_cases():
        if case.slice in texts:
            texts[case.slice] += (text for _, text in leaves(case.arguments) if text.count(" ") > 5 and "{" not in text)
    rng = random.Random(0)
    rows = [{"id": n, "sku": f"A-{rng.randrange(10**5)}", "price": rng.randrange(10**4) / 100} for n in range(2000)]
    documents = {f"{name} text": "\n".join(parts) for name, parts in texts.items()}
    calls = {f"{name}, {len(text) // 1000} kB": [("save", {"text": text})] for name, text in documents.items()}
    return calls | {"2,000 rows of 3 fields": [("insert", {"rows": rows})]}


def milliseconds(redact: Callable[[str, Any], object], calls: list[Call]) -> list[float]:
    redact("warm_up", {"text": "Call Mira Holt on 415-555-0137"})
    times = []
    for call in calls:
        started = time.perf_counter()
        with suppress(Blocked):
            redact(*call)
        times.append((time.perf_counter() - started) * 1000)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", type=Path)
    options = parser.parse_args()
    logging.disable()
    inputs = {path.name: [(case.tool_name, case.arguments) for case in load_cases([path])] for path in options.datasets}
    presidio, rows = Presidio(), []
    for name, calls in (inputs | large_calls()).items():
        with trial_gateway() as gateway:  # a new one each time, so that nothing is cached
            ours = milliseconds(gateway.redact, calls)
        theirs = milliseconds(lambda _, arguments: presidio(arguments), calls)
        row = [name]
        for average in (statistics.median, statistics.mean):
            row += (f"{average(ours):.2f}", f"{average(theirs):.2f}", f"{average(theirs) / average(ours):.1f}x")
        rows.append(row)
    header = ("Input", "Median ms", "Presidio", "Faster", "Mean ms", "Presidio", "Faster")
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
