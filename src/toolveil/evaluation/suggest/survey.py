"""Counts what the gateway does to calls, by tool and path. It keeps no value."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from toolveil.call import Finding
from toolveil.errors import Blocked, Cause
from toolveil.formats.calls import ToolCall
from toolveil.gateway import Gateway, pipeline_of
from toolveil.payload import Field, Kind, Payload
from toolveil.payload.fields import show_path
from toolveil.policy import Policy
from toolveil.trial import trial_gateway

# How a finding's path shows a key that is personal data.
HIDDEN_KEY = re.compile(r"(?<![^.])<[A-Z][A-Z0-9_]*>(?![^.])")
_INDEX = re.compile(r"\[\d+\]")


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
    # Of those redacted: the field held nothing but the value.
    alone: int = 0
    # Of those blocked: the value was a number or a key.
    misshapen: int = 0
    # A key of the call reads like part of this path's notation, so the path may be misread.
    ambiguous: int = 0

    @property
    def is_probably_needed(self) -> bool:
        """A tool with a field for just this value means to use it. One that is mentioned in prose rarely matters."""
        return self.misshapen > 0 or self.alone > self.redacted / 2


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


class Survey:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.tools: defaultdict[str, ToolTraffic] = defaultdict(ToolTraffic)

    def add(self, call: ToolCall) -> None:
        traffic = self.tools[pipeline_of(self._gateway).recorder.shown(call.name)]
        traffic.calls += 1
        try:
            sent = self._gateway.redact(*call)
        except Blocked as blocked:
            traffic.blocks[_INDEX.sub("", blocked.reason)] += 1
            findings = blocked.findings
            notes = _misshapen(call.arguments, findings) if blocked.cause is Cause.SHAPE else set()
        else:
            traffic.bypassed += sent.status == "bypassed"
            findings = sent.findings
            notes = _alone(sent.arguments, findings) if findings else set()
        notes |= _ambiguous(call.arguments, findings) if findings else set()
        for spot, name in {(_spot(finding), finding.action) for finding in findings} | notes:
            tally = traffic.spots[spot]
            setattr(tally, name, getattr(tally, name) + 1)


@contextmanager
def survey_of(policy: Policy) -> Iterator[Survey]:
    """Observed tools are enforced here, since what that would do is the question."""
    tools = {glob: tool.model_copy(update={"observe": False}) for glob, tool in policy.tools.items()}
    with trial_gateway(policy.model_copy(update={"observe": False, "tools": tools})) as gateway:
        yield Survey(gateway)


def _spot(finding: Finding) -> Spot:
    return Spot(_INDEX.sub("", finding.path).removeprefix("."), finding.category)


def _values(arguments: Any) -> dict[str, Field]:
    fields = Payload(arguments).fields
    return {show_path(each.path, {}): each for each in fields if each.kind is not Kind.KEY and not each.inside}


def _alone(sent: Any, findings: tuple[Finding, ...]) -> set[tuple[Spot, str]]:
    placeholders: defaultdict[str, list[str]] = defaultdict(list)
    redacted = [finding for finding in findings if finding.action == "redacted"]
    for finding in redacted:
        placeholders[finding.path].append(finding.placeholder or "")
    bare = {
        path
        for path, value in _values(sent).items()
        if _letters(value.text) == sum(map(_letters, placeholders.get(path, ())))
    }
    return {(_spot(finding), "alone") for finding in redacted if finding.path in bare}


def _letters(text: str) -> int:
    return sum(map(str.isalnum, text))


def _misshapen(arguments: Any, findings: tuple[Finding, ...]) -> set[tuple[Spot, str]]:
    numbers = {path for path, value in _values(arguments).items() if value.kind is Kind.NUMBER}
    return {
        (_spot(finding), "misshapen")
        for finding in findings
        if finding.action == "blocked" and (finding.path in numbers or finding.path.endswith(f"<{finding.category}>"))
    }


def _ambiguous(arguments: Any, findings: tuple[Finding, ...]) -> set[tuple[Spot, str]]:
    keys = {str(each.path[-1]) for each in Payload(arguments).fields if each.kind is Kind.KEY}
    odd = {key for key in keys if not key or "." in key or _INDEX.search(key) or HIDDEN_KEY.search(key)}
    return {(_spot(finding), "ambiguous") for finding in findings if any(key in finding.path for key in odd)}
