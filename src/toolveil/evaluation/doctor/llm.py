"""Whether the LLM answers validly, gets planted values right and fits the timeout, and which use of it suits it."""

import math
from collections.abc import Iterator

from toolveil.evaluation.doctor.check import Check
from toolveil.evaluation.doctor.probes import Trial, try_finder, try_referee
from toolveil.policy import LLMSettings, Policy

_SETTINGS = {
    "referee": 'llm.task = "referee"',
    "values": 'llm.task = "find" with llm.reply = "values"',
    "payload": 'llm.task = "find" with llm.reply = "payload"',
}


def check_llm(policy: Policy, llm: LLMSettings) -> Iterator[Check]:
    def trial_of(use: str) -> Trial:
        return try_referee(policy, llm) if use == "referee" else try_finder(policy, llm, use)

    chosen = "referee" if llm.task == "referee" else llm.reply
    trial = trial_of(chosen)
    if trial.outage:
        yield Check("fail", "LLM replies", trial.outage)
        return
    yield _validity(llm.model, trial)
    yield _accuracy(trial, "LLM verdict" if chosen == "referee" else "LLM finds")
    yield _speed(llm.timeout, trial.seconds[0], max(trial.seconds[1:]))
    uses = [use for use in _SETTINGS if use != "referee" or (policy.tagger.enabled and not policy.only_described)]
    yield _advice(chosen, {use: trial if use == chosen else trial_of(use) for use in uses})


def _validity(model: str, trial: Trial) -> Check:
    counts = f"{model} answered {trial.valid} of {trial.calls} calls validly"
    if trial.invalid:
        return Check("fail", "LLM replies", f"{counts} ({trial.invalid})")
    if retries := len(trial.seconds) - trial.calls:
        return Check("warn", "LLM replies", f"{counts}, {retries} of them only when retried")
    return Check("ok", "LLM replies", counts)


def _accuracy(trial: Trial, subject: str) -> Check:
    """A model that always gives the same answer is valid every time. Only this shows it."""
    if not trial.is_accurate:
        return Check("fail", subject, f"{trial.counts}; use a stronger model")
    return Check("warn" if trial.mistakes else "ok", subject, trial.counts)


def _speed(timeout: float, first: float, slowest: float) -> Check:
    detail = f"short calls took up to {slowest:.2f} s, and llm.timeout is {timeout:g} s"
    if slowest > timeout:
        return Check("fail", "LLM speed", f"{detail}; set it to {math.ceil(2 * slowest)} or more")
    if first > timeout:
        return Check("warn", "LLM speed", f"{detail}; the first took {first:.2f} s, so a cold server blocks calls")
    if slowest > timeout / 2:
        return Check("warn", "LLM speed", f"{detail}; longer calls will be blocked")
    return Check("ok", "LLM speed", detail)


def _advice(chosen: str, trials: dict[str, Trial]) -> Check:
    """A referee comes first, since it is asked least and breaks least. Of two equal forms, `values` is the faster."""
    scores = ", ".join(f"{use} {trial.summary}" for use, trial in trials.items())
    suited = [use for use, trial in trials.items() if trial.is_accurate and trial.valid == trial.calls]
    if not suited:
        return Check("warn", "LLM task", f"no task suits this model ({scores})")
    suited.sort(key=lambda use: (use != "referee", trials[use].mistakes))
    also = f", or to find more, {_SETTINGS[suited[1]]}" if suited[0] == "referee" and suited[1:] else ""
    return Check("ok" if chosen in suited else "warn", "LLM task", f"use {_SETTINGS[suited[0]]}{also} ({scores})")
