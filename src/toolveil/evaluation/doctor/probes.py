"""Invented calls that show how a model does as a finder and as a referee."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from toolveil.categories import PERSON_NAME
from toolveil.detect import Span
from toolveil.detect.llm.stopwatch import Stopwatch
from toolveil.errors import Blocked, Cause
from toolveil.evaluation.doctor.check import strict
from toolveil.gateway import Gateway, pipeline_of
from toolveil.payload import Payload
from toolveil.pipeline.request import Request
from toolveil.policy import LLMSettings, Policy, TaggerSettings
from toolveil.trial import trial_gateway

# Long enough to learn how slow a slow model is, which the real deadline would hide.
_PATIENCE = 60
_TOOL = "add_note"
# No rule finds these. The clean text goes first, and takes the server's cold start.
_PLANTED = {
    "the printer on the second floor is out of toner": (),
    "Please refund Helena Marsh for the broken lamp": ("Helena Marsh",),
    "Yusuf Demir and Carla Pinto are both running late": ("Yusuf Demir", "Carla Pinto"),
    "Owen Price lives at twelve Larch Walk": ("Owen Price", "twelve Larch Walk"),
}
# Each word once as a person, and once not.
_DOUBTS = {
    "Our train arrives in Florence at noon": ("Florence", False),
    "Ask Florence whether she can cover my shift": ("Florence", True),
    "The service is written in Ruby and runs on Linux": ("Ruby", False),
    "Ruby has called in sick today": ("Ruby", True),
    "Hunter green is the colour of the new chairs": ("Hunter", False),
    "Hunter forgot his badge again": ("Hunter", True),
}


@dataclass
class Trial:
    calls: int
    planted: int
    # Calls with no personal data in them.
    clean: int
    valid: int = 0
    found: int = 0
    false: int = 0
    # The reason for a block: by an invalid reply, or by there being none.
    invalid: str = ""
    outage: str = ""
    seconds: list[float] = field(default_factory=list)

    @property
    def mistakes(self) -> int:
        return self.planted - self.found + self.false

    @property
    def is_accurate(self) -> bool:
        return self.found >= self.planted / 2 and self.false <= max(self.clean // 2, 1)

    @property
    def counts(self) -> str:
        false = f", and {self.false} in {self.clean} without any" if self.false else ""
        return f"{self.found} of {self.planted} planted values{false}"

    @property
    def summary(self) -> str:
        checks = self.planted + self.clean
        return f"{checks - self.mistakes} of {checks} right" if self.valid == self.calls else "was blocked"


def try_finder(policy: Policy, llm: LLMSettings, form: str) -> Trial:
    trial = Trial(len(_PLANTED), sum(map(len, _PLANTED.values())), clean=1)

    def probe(gateway: Gateway, text: str) -> None:
        sent = gateway.redact(_TOOL, {"text": text}).arguments["text"]
        trial.found += sum(not any(word in sent for word in value.split()) for value in _PLANTED[text])
        trial.false += not _PLANTED[text] and sent != text

    return _run(trial, policy, llm.model_copy(update={"task": "find", "reply": form}), _PLANTED, probe)


def try_referee(policy: Policy, llm: LLMSettings) -> Trial:
    """The doubts are given, since another tagger would have other ones."""
    people = sum(is_person for _, is_person in _DOUBTS.values())
    trial = Trial(len(_DOUBTS), people, len(_DOUBTS) - people)

    def probe(gateway: Gateway, text: str) -> None:
        pipeline, (word, is_person) = pipeline_of(gateway), _DOUBTS[text]
        scan = pipeline.judges.of(Request(_TOOL, text)).scan(Payload({"text": text}))
        doubt = Span(scan.fields[-1], text.index(word), text.index(word) + len(word), PERSON_NAME, "tagger")
        referee = pipeline.stages.referee_of(scan)
        assert referee
        if referee.judge(scan, [doubt])[doubt[:3]] > 0:
            trial.found += is_person
            trial.false += not is_person

    return _run(trial, policy, llm.model_copy(update={"task": "referee"}), _DOUBTS, probe)


def _run(
    trial: Trial, policy: Policy, llm: LLMSettings, texts: Iterable[str], probe: Callable[[Gateway, str], None]
) -> Trial:
    patient = llm.model_copy(update={"timeout": max(llm.timeout, _PATIENCE)})
    tagger = policy.tagger if llm.task == "referee" else TaggerSettings(enabled=False)
    stopwatch = Stopwatch()
    with trial_gateway(strict(policy, tagger=tagger, llm=patient), llm_transport=stopwatch) as gateway:
        for text in texts:
            try:
                probe(gateway, text)
                trial.valid += 1
            except Blocked as blocked:
                if blocked.cause is not Cause.LLM_REPLY:
                    trial.outage = blocked.reason
                    break
                trial.invalid = blocked.reason
    trial.seconds = stopwatch.seconds
    return trial
