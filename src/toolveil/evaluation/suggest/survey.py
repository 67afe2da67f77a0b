"""Counts what a policy does to calls, by tool and path. It reads only their records, which hold no value."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from toolveil.errors import Blocked
from toolveil.evaluation.suggest.verdict import Retrial, Verdict, as_recorded
from toolveil.formats.calls import ToolCall
from toolveil.oversight.trail import Record, Trail
from toolveil.pipeline.paths import some_of
from toolveil.policy import Policy
from toolveil.trial import trial_gateway


class Spot(NamedTuple):
    """The path is a policy's: it covers every item of a list."""

    path: str
    category: str


@dataclass
class Tally:
    """Each count is of calls."""

    redacted: int = 0
    passed: int = 0
    blocked: int = 0
    # Of those redacted: the record tells what else the field held, and it held nothing but the value.
    measured: int = 0
    alone: int = 0
    # Of those blocked: the value was a number or a key.
    misshapen: int = 0
    # A key of the call reads like part of this path's notation, so the path may be misread.
    ambiguous: int = 0

    @property
    def is_probably_needed(self) -> bool:
        """A tool with a field for just this value means to use it. One that is mentioned in prose rarely matters."""
        return self.misshapen > 0 or self.alone > self.measured / 2


@dataclass
class ToolTraffic:
    calls: int = 0
    bypassed: int = 0
    blocks: Counter[str] = field(default_factory=Counter)
    spots: defaultdict[Spot, Tally] = field(default_factory=lambda: defaultdict(Tally))

    @property
    def summary(self) -> str:
        counts = {"calls": self.calls, "blocked": self.blocks.total(), "bypassed": self.bypassed}
        return ", ".join(f"{name}: {count}" for name, count in counts.items() if count)


class Affected(NamedTuple):
    """An observed call that would not go on as it is."""

    at: int
    call_id: str
    tool: str
    what: str


class Survey:
    """Observed calls count as if they were enforced: under `policy`, or without one under their own."""

    def __init__(self, policy: Policy | None = None, most_listed: int = 0) -> None:
        self._retrial = Retrial(policy) if policy else None
        self.tools: defaultdict[str, ToolTraffic] = defaultdict(ToolTraffic)
        # The observed calls by what enforcing would do, and the newest of those that it would block and change.
        self.observed: Counter[str] = Counter()
        self.affected: dict[str, deque[Affected]] = {fate: deque(maxlen=most_listed) for fate in ("block", "change")}
        # Calls that were recorded under another policy.
        self.retried = 0

    def add(self, record: Record) -> None:
        if record.kind != "call" or not record.tool:
            return
        if self._retrial and self._retrial.applies_to(record):
            verdict = self._retrial.of(record)
            self.retried += 1
        else:
            verdict = as_recorded(record)
        traffic = self.tools[record.tool]
        traffic.calls += 1
        traffic.bypassed += record.outcome == "bypassed"
        if verdict.reason:
            traffic.blocks[verdict.reason] += 1
        for spot, name in _counts(verdict):
            tally = traffic.spots[spot]
            setattr(tally, name, getattr(tally, name) + 1)
        if record.outcome == "observed":
            self._note_effect(record, verdict)

    def _note_effect(self, record: Record, verdict: Verdict) -> None:
        replaced = [
            f"{value.category} at {value.path or 'the top level'}" for value in verdict.values if not value.passes
        ]
        fate = "block" if verdict.reason else "change" if replaced else "leave"
        self.observed[fate] += 1
        if fate in self.affected:
            what = verdict.reason or some_of(replaced)
            self.affected[fate].append(Affected(record.at, record.call_id, record.tool, what))


def _counts(verdict: Verdict) -> set[tuple[Spot, str]]:
    """The tallies that a call adds to, each once."""
    counts = set()
    for path, category, passes, traits in verdict.values:
        fate = "passed" if passes else "blocked" if verdict.reason else "redacted"
        names = {
            fate: True,
            "alone": fate == "redacted" and "alone" in traits,
            "measured": fate == "redacted" and "unmeasured" not in traits,
            "misshapen": fate == "blocked" and verdict.is_misshapen and "number_or_key" in traits,
            "ambiguous": "odd_key" in traits,
        }
        counts |= {(Spot(path, category), name) for name, applies in names.items() if applies}
    return counts


def survey_of(policy: Policy, calls: Iterable[ToolCall]) -> Survey:
    """The calls go through a gateway that leaves no trace."""
    survey = Survey()
    with trial_gateway(policy) as gateway:
        for call in calls:
            with suppress(Blocked):  # which its record says
                gateway.redact(*call)
        for record in Trail(gateway.store, None).all():
            survey.add(record)
    return survey
