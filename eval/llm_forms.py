"""Prints the table of docs/llm.md: what each task and form of the LLM stage does to a seeded sample of labelled calls.

TOOLVEIL_LLM__BASE_URL=http://127.0.0.1:11434/v1 TOOLVEIL_LLM__MODEL=NAME python eval/llm_forms.py DATASET...
"""

import argparse
import hashlib
import json
import logging
import sys
import time
from pathlib import Path
from typing import NamedTuple

import httpx2
from rich.progress import track

from toolveil import Blocked, Policy
from toolveil.categories import PERSON_NAME
from toolveil.cli.common import console
from toolveil.errors import Cause, ConfigError, ToolveilError
from toolveil.evaluation.cases import Case, load_cases, sample
from toolveil.evaluation.score import Outcome, Scorer
from toolveil.policy import load_policy
from toolveil.trial import trial_gateway


class Row(NamedTuple):
    title: str
    llm: dict[str, str] | None
    # From each dataset. A smaller sample is a part of every larger one.
    calls: int


ROWS = {
    "none": Row("No LLM", None, 500),
    "referee": Row("Referee", {"task": "referee"}, 500),
    "values": Row("Finder, `values`", {"task": "find", "reply": "values"}, 100),
    "payload": Row("Finder, `payload`", {"task": "find", "reply": "payload"}, 20),
}


class Saving(httpx2.AsyncHTTPTransport):
    """Appends each reply to a file with the seconds that it took, and answers from there when it can."""

    def __init__(self, file: Path) -> None:
        super().__init__()
        self._file = file
        lines = file.read_text().splitlines() if file.exists() else []
        self._saved = {entry["key"]: entry for entry in map(json.loads, lines)}
        self._is_warm = False
        # One entry for each request.
        self.seconds: list[float] = []

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        key, body = hashlib.sha256(request.content).hexdigest(), json.loads(request.content)
        if not (entry := self._saved.get(key)):
            if not self._is_warm:  # the server loads the model and caches the fixed part of the prompt
                await self._ask(
                    request, body | {"messages": [*body["messages"][:-1], {"role": "user", "content": "{}"}]}
                )
                self._is_warm = True
            entry = self._saved[key] = {"key": key} | await self._ask(request, body)
            if entry["status"] == 200:
                with self._file.open("a") as lines:
                    lines.write(json.dumps(entry) + "\n")
        self.seconds.append(entry["seconds"])
        return httpx2.Response(entry["status"], text=entry["body"])

    async def _ask(self, request: httpx2.Request, body: object) -> dict[str, object]:
        headers = {name: value for name, value in request.headers.items() if name != "content-length"}
        start = time.perf_counter()
        response = await super().handle_async_request(httpx2.Request("POST", request.url, headers=headers, json=body))
        text = (await response.aread()).decode()
        return {"status": response.status_code, "body": text, "seconds": round(time.perf_counter() - start, 2)}


def run(cases: list[Case], policy: Policy, replies: Path, title: str) -> dict[str, tuple[Outcome, list[float]]]:
    """Each case's outcome, and the seconds of its requests. One at a time, so that none waits at the server."""
    transport, scorer, results = Saving(replies), Scorer(), {}
    terminal = console(stderr=True)
    with trial_gateway(policy, llm_transport=transport) as gateway:
        for case in track(cases, title, console=terminal, transient=True, disable=not terminal.is_terminal):
            transport.seconds = []
            try:
                outcome = scorer.sent(case, gateway.redact(case.tool_name, case.arguments).arguments)
            except Blocked as blocked:
                if blocked.cause is Cause.LLM_UNAVAILABLE:
                    raise  # which says nothing about the model; the same command goes on from here
                outcome = scorer.blocked(case, blocked.cause)
            results[case.id] = outcome, transport.seconds
    return results


def counts(outcomes: list[Outcome]) -> tuple[int, int, int]:
    """Leaked values, damaged calls and false names."""
    names = (each for outcome in outcomes for each in outcome.replacements if each.category == PERSON_NAME)
    false_names = sum(name.has_other and not name.has_pii for name in names)
    return sum(len(outcome.leaked) for outcome in outcomes), sum(outcome.damaged for outcome in outcomes), false_names


def cells(samples: list[list[Case]], results: dict, without: dict) -> list[str]:
    cases = [case for cases in samples for case in cases]
    before, after = (counts([each[case.id][0] for case in cases]) for each in (without, results))
    values = sum(len(case.pii) for case in cases)
    formats = (lambda n: f"{n / max(values, 1):.1%} ({n})", lambda n: f"{n / len(cases):.1%} ({n})", str)
    figures = [
        show(new) if results is without else f"{show(old)} to {show(new)}"
        for show, old, new in zip(formats, before, after, strict=True)
    ]
    asked = " / ".join(f"{sum(bool(results[case.id][1]) for case in cases) / len(cases):.0%}" for cases in samples)
    seconds = sum(sum(results[case.id][1]) for case in cases) / len(cases)
    return [str(len(cases)), *figures, asked, f"{seconds:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("datasets", type=Path, nargs="+", help="files or folders of labelled calls")
    parser.add_argument("--rows", choices=ROWS, nargs="+", default=list(ROWS))
    parser.add_argument("--calls", type=int, help="from each dataset; by default, fewer for the slower rows")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--replies", type=Path, default=Path("build/llm-replies.jsonl"), help="holds personal data")
    options = parser.parse_args()

    logging.disable()
    if not (settings := load_policy().llm):
        raise ConfigError("set TOOLVEIL_LLM__BASE_URL and TOOLVEIL_LLM__MODEL")
    options.replies.parent.mkdir(parents=True, exist_ok=True)
    datasets = [load_cases([path]) for path in options.datasets]
    asked = " / ".join(path.stem for path in options.datasets)
    print(f"| Setting | Calls | Leak rate | Damage rate | False names | Made a request: {asked} | Seconds a call |")
    print("|---" * 7 + "|")
    for row in map(ROWS.get, options.rows):
        samples = [sample(cases, options.calls or row.calls, options.seed) for cases in datasets]
        cases = [case for cases in samples for case in cases]
        results = without = run(cases, Policy(llm=None), options.replies, "No LLM")
        if row.llm:
            llm = settings.model_copy(update=row.llm | {"timeout": 900, "concurrency": 1})
            results = run(cases, Policy(llm=llm), options.replies, row.title)
        print(f"| {' | '.join([row.title, *cells(samples, results, without)])} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except ToolveilError as error:
        sys.exit(f"llm_forms: {error}")
