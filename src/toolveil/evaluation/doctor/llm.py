"""Whether the LLM answers validly, finds planted values and fits the timeout."""

import math
from collections.abc import Iterator

from toolveil.detect.llm.stopwatch import Stopwatch
from toolveil.errors import Blocked, Cause
from toolveil.evaluation.doctor.check import Check, strict
from toolveil.policy import LLMSettings, Policy, TaggerSettings
from toolveil.trial import trial_gateway

# Long enough to learn how slow a slow model is, which the real deadline would hide.
_PATIENCE = 30
_CLEAN = "the printer on the second floor is out of toner"
# No rule finds these. The clean text goes first, and takes the server's cold start.
_PLANTED = {
    _CLEAN: (),
    "Please refund Helena Marsh for the broken lamp": ("Helena Marsh",),
    "Yusuf Demir and Carla Pinto are both running late": ("Yusuf Demir", "Carla Pinto"),
    "Owen Price lives at twelve Larch Walk": ("Owen Price", "twelve Larch Walk"),
}


def check_llm(policy: Policy, llm: LLMSettings) -> Iterator[Check]:
    patience = max(llm.timeout, _PATIENCE)
    alone = strict(policy, tagger=TaggerSettings(enabled=False), llm=llm.model_copy(update={"timeout": patience}))
    stopwatch = Stopwatch()
    sent: dict[str, str] = {}
    invalid = ""
    with trial_gateway(alone, llm_transport=stopwatch) as gateway:
        for text in _PLANTED:
            try:
                sent[text] = gateway.redact("add_note", {"text": text}).arguments["text"]
            except Blocked as blocked:
                if blocked.cause is not Cause.LLM_REPLY:
                    yield Check("fail", "LLM replies", blocked.reason)
                    return
                invalid = blocked.reason
    yield _validity(llm, len(sent), len(stopwatch.seconds) - len(_PLANTED), invalid)
    yield _finds(sent)
    yield _speed(llm.timeout, stopwatch.seconds[0], max(stopwatch.seconds[1:]))


def _validity(llm: LLMSettings, valid: int, retries: int, invalid: str) -> Check:
    counts = f"{llm.model} answered {valid} of {len(_PLANTED)} calls validly"
    if invalid:
        advice = '; small models do better with llm.reply = "values"' if llm.reply == "payload" else ""
        return Check("fail", "LLM replies", f"{counts} ({invalid}){advice}")
    if retries:
        return Check("warn", "LLM replies", f"{counts}, {retries} of them only when retried")
    return Check("ok", "LLM replies", counts)


def _finds(sent: dict[str, str]) -> Check:
    """A model that always says "nothing found" is valid every time. Only this shows it."""
    planted = sum(map(len, _PLANTED.values()))
    found = sum(not any(word in sent[text] for word in value.split()) for text in sent for value in _PLANTED[text])
    counts = f"{found} of {planted} planted values"
    if found < planted / 2:
        return Check("fail", "LLM finds", f"only {counts}; use a stronger model")
    if sent.get(_CLEAN, _CLEAN) != _CLEAN:
        return Check("warn", "LLM finds", f"{counts}, and one in a call that held none")
    return Check("ok" if found == planted else "warn", "LLM finds", counts)


def _speed(timeout: float, first: float, slowest: float) -> Check:
    detail = f"short calls took up to {slowest:.2f} s, and llm.timeout is {timeout:g} s"
    if slowest > timeout:
        return Check("fail", "LLM speed", f"{detail}; set it to {math.ceil(2 * slowest)} or more")
    if first > timeout:
        return Check("warn", "LLM speed", f"{detail}; the first took {first:.2f} s, so a cold server blocks calls")
    if slowest > timeout / 2:
        return Check("warn", "LLM speed", f"{detail}; longer calls will be blocked")
    return Check("ok", "LLM speed", detail)
