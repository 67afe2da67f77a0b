"""Compares the LLM stage's two reply forms on a seeded sample of labelled calls, with the tagger off.

TOOLVEIL_LLM__BASE_URL=http://127.0.0.1:11434/v1 TOOLVEIL_LLM__MODEL=NAME python eval/llm_forms.py CALLS.jsonl
"""

import argparse
import logging
import statistics
import sys
import time
from contextlib import suppress
from pathlib import Path

from rich.progress import track

from toolveil import Blocked, Gateway, Policy
from toolveil.cli.common import console
from toolveil.detect.llm.stopwatch import Stopwatch
from toolveil.errors import Cause, ConfigError, ToolveilError
from toolveil.evaluation.cases import Case, load_cases, sample
from toolveil.evaluation.score import Outcome, Scorer
from toolveil.policy import load_policy
from toolveil.trial import trial_gateway

COLUMNS = (
    "Reply form",
    "Calls that asked",
    "Valid at once",
    "Valid in the end",
    "Values found, of those that rules left",
    "Values left in blocked calls",
    "False finds",
    "Seconds a call: median, slowest",
)


class Retries(logging.Handler):
    """Counts the stage's retries, from its log events."""

    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += '"llm_retry"' in record.getMessage()


def outcome_of(gateway: Gateway, case: Case) -> Outcome:
    try:
        return Scorer().sent(case, gateway.redact(case.tool_name, case.arguments).arguments)
    except Blocked as blocked:
        if blocked.cause is Cause.LLM_UNAVAILABLE and "llm.timeout" not in blocked.reason:
            raise  # a server that is down says nothing about a reply form
        return Scorer().blocked(case, blocked.cause)


def false_finds(outcome: Outcome) -> int:
    return sum(replacement.has_other and not replacement.has_pii for replacement in outcome.replacements)


def measure(policy: Policy, by_rules: list[Outcome], retries: Retries) -> tuple[object, ...]:
    """One call at a time, so that none waits for another at the server."""
    stopwatch = Stopwatch()
    seconds, at_once, valid, left, found, in_blocked, false = [], 0, 0, 0, 0, 0, 0
    with trial_gateway(policy, llm_transport=stopwatch) as gateway:
        with suppress(Blocked):  # the server caches the fixed part of the prompt
            gateway.redact("warm_up", {"text": "good morning"})
        for before in track(by_rules, policy.llm.reply, console=console(stderr=True), transient=True):
            stopwatch.seconds.clear()
            start = time.perf_counter()
            retries.count = 0
            after = outcome_of(gateway, before.case)
            if not stopwatch.seconds:
                continue
            seconds.append(time.perf_counter() - start)
            is_valid = after.blocked not in (Cause.LLM_REPLY, Cause.LLM_UNAVAILABLE)
            valid += is_valid
            at_once += is_valid and not retries.count
            left += len(before.leaked)
            if after.blocked:
                in_blocked += len(before.leaked)
            else:
                found += len(set(before.leaked) - set(after.leaked))
                false += max(false_finds(after) - false_finds(before), 0)
    if not seconds:
        raise ConfigError("no call of the sample had text left for the LLM")
    shares = (f"{count} ({count / len(seconds):.0%})" for count in (at_once, valid))
    timing = f"{statistics.median(seconds):.1f}, {max(seconds):.1f}"
    return policy.llm.reply, len(seconds), *shares, f"{found} of {left}", in_blocked, false, timing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path, help="labelled calls")
    parser.add_argument("--calls", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timeout", type=float, default=120, help="seconds an attempt")
    parser.add_argument("--form", choices=("payload", "values"), help="only this one")
    options = parser.parse_args()

    retries = Retries()
    logging.getLogger("toolveil").addHandler(retries)
    logging.getLogger("toolveil").setLevel(logging.INFO)
    settings = load_policy().llm
    if not settings:
        raise ConfigError("set TOOLVEIL_LLM__BASE_URL and TOOLVEIL_LLM__MODEL")
    cases = load_cases([options.file])
    personal = sample([case for case in cases if case.pii], (options.calls + 1) // 2, options.seed)
    clean = sample([case for case in cases if not case.pii], options.calls - len(personal), options.seed)

    def policy(form: str, **more: object) -> Policy:
        llm = settings.model_copy(update={"reply": form, "timeout": options.timeout})
        return Policy(llm=llm, tagger={"enabled": False}, rules_only=False, **more)

    with trial_gateway(policy("values", tools={"*": {"skip_llm": True}})) as gateway:
        by_rules = [outcome_of(gateway, case) for case in personal + clean]
    print(f"{settings.model}: {len(personal)} calls with personal data and {len(clean)} without\n")
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for form in [options.form] if options.form else ["payload", "values"]:
        print(f"| {' | '.join(map(str, measure(policy(form), by_rules, retries)))} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except ToolveilError as error:
        sys.exit(f"llm_forms: {error}")
