"""toolveil and its peers on the same calls, with the same scorer. Run it through peers.sh."""

import argparse
import hashlib
import inspect
import json
import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

if __name__ == "__main__":  # one thread for everyone; the libraries read these as they load
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", RAYON_NUM_THREADS="1")

from peers_redactors import Presidio, PrivacyFilter, Rampart, redact_with
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import track

from toolveil.errors import ToolveilError
from toolveil.evaluation.cases import Case, load_cases, sample
from toolveil.evaluation.figures import figures
from toolveil.evaluation.formats import markdown_table
from toolveil.evaluation.runner import run_cases
from toolveil.evaluation.score import Outcome, Scorer
from toolveil.payload import jsontext
from toolveil.policy import load_policy

PEERS = {"presidio": Presidio, "rampart": Rampart, "privacy-filter": PrivacyFilter}
HOME = Path(os.environ.get("PEERS_HOME") or user_cache_path("toolveil-peers"))
HEADER = ("Dataset", "Redactor", "Calls", "Values", "Leak rate", "Damage rate", "Median ms", "Mean ms")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class Cached:
    """A peer whose output and time are kept call by call, so that a run can be stopped and taken up again."""

    def __init__(self, name: str, *, fresh: bool) -> None:
        self._name, self._make, self._redact = name, PEERS[name], None
        versions = Path(__file__).with_name(self._make.REQUIREMENTS).read_text()
        identity = [versions, *map(inspect.getsource, (self._make, redact_with))]
        self._file = HOME / "results" / f"{name}-{digest(repr(identity))}.jsonl"
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # the outputs hold whatever leaked
        lines = self._file.read_text(encoding="utf-8").split("\n")[:-1] if self._file.exists() and not fresh else []
        self._results = {result["key"]: result for result in map(json.loads, lines)}

    def outcomes(self, cases: list[Case]) -> Iterator[Outcome]:
        scorer = Scorer()
        for case in track(cases, self._name, console=Console(stderr=True), transient=True):
            key = digest(jsontext.dumps(case.arguments))
            result = self._results.get(key) or self._run(key, case)
            outcome = scorer.sent(case, jsontext.loads(result["sent"]))
            outcome.milliseconds = result["ms"]
            yield outcome

    def _run(self, key: str, case: Case) -> dict[str, Any]:
        if not self._redact:
            self._redact = self._make()
            self._redact({"warm_up": "Call Mira Holt on 415-555-0137 or at mira@example.com"})
        started = time.perf_counter()
        sent = self._redact(case.arguments)
        result = {"key": key, "ms": (time.perf_counter() - started) * 1000, "sent": jsontext.dumps(sent)}
        with self._file.open("a", encoding="utf-8") as file:
            file.write(json.dumps(result) + "\n")
        return result


def row(dataset: str, name: str, outcomes: list[Outcome]) -> list[str]:
    if unexplained := sum(outcome.unexplained for outcome in outcomes):
        print(f"{name}: {unexplained} outputs could not be aligned, and count as leaked and damaged", file=sys.stderr)
    found = figures(outcomes)
    rates = (f"{rate} ({rate.interval})" for rate in (found.leak_rate, found.damage_rate))
    times = (f"{found.latency_ms[kind]:.1f}" for kind in ("p50", "mean"))
    return [dataset, name, str(found.calls), str(found.leak_rate.total), *rates, *times]


def main() -> None:
    parser = argparse.ArgumentParser(prog="eval/peers.sh", description=__doc__)
    parser.add_argument("datasets", nargs="*", type=Path, help="files or folders, each with rows of its own")
    parser.add_argument("--only", action="append", choices=["toolveil", *PEERS], help="may be repeated")
    parser.add_argument("--sample", type=int, metavar="N", help="only N calls of each dataset")
    parser.add_argument("--policy", type=Path, help="toolveil's policy")
    parser.add_argument("--fresh", action="store_true", help="run and time the peers again, ignoring kept results")
    options = parser.parse_args()
    logging.getLogger("toolveil").setLevel(logging.CRITICAL)

    names = options.only or ["toolveil", *PEERS]
    datasets = {str(path): load_cases([path]) for path in options.datasets} or {"golden_datasets": load_cases()}
    if not all(datasets.values()):
        parser.error("a dataset has no cases")
    is_in_rampart = bool(find_spec("arcjet"))
    if is_in_rampart:
        names = ["rampart"]
    elif "rampart" in names:  # it needs an older onnxruntime, so it runs first in its own environment, and is then kept
        subprocess.run([HOME / "rampart/bin/python", *sys.argv], check=True, stdout=subprocess.DEVNULL)
    stale = {name for name in names if options.fresh and (name == "rampart") == is_in_rampart}
    peers = {name: Cached(name, fresh=name in stale) for name in names if name in PEERS}
    rows = []
    for path, cases in datasets.items():
        cases = sample(cases, options.sample) if options.sample else cases
        for name in names:
            outcomes = peers[name].outcomes(cases) if name in peers else run_cases(cases, load_policy(options.policy))
            rows.append(row(Path(path).name, name, list(outcomes)))
    print(markdown_table(HEADER, rows))


if __name__ == "__main__":
    try:
        main()
    except ToolveilError as error:
        sys.exit(str(error))
