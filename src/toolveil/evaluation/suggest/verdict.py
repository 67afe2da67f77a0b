"""What enforcing a policy does to a call, from the call's record alone."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from toolveil.detect import Span
from toolveil.errors import Blocked, Cause
from toolveil.oversight.trail import Record
from toolveil.payload import Field, Kind, Payload
from toolveil.pipeline.decide import Judges
from toolveil.pipeline.request import Request
from toolveil.policy.model import MESSAGES, Policy

_INDEX = re.compile(r"\[\d+\]")
# The reasons that can be weighed again without the call.
_ABOUT_A_VALUE = re.compile(r"the policy blocks [A-Z]|\w+ at .* replacing it would change the call's shape")
_ANY_VALUE = "the policy blocks any value at "
# What stands in for a value that the session was told about, and for one that it was not.
_KNOWN, _OTHER = "qk", "qo"


class Value(NamedTuple):
    """The path is a policy's: it covers every item of a list."""

    path: str
    category: str
    passes: bool
    traits: frozenset[str]


class Verdict(NamedTuple):
    values: tuple[Value, ...]
    # Why the call is blocked, if it is.
    reason: str = ""
    is_misshapen: bool = False


def as_recorded(record: Record) -> Verdict:
    return Verdict(
        tuple(dict.fromkeys(_values(record))),
        _INDEX.sub("", str(record.detail.get("reason", ""))),
        record.detail.get("cause") == Cause.SHAPE,
    )


def _values(record: Record) -> Iterator[Value]:
    holders = {trait: set(positions) for trait, positions in record.traits.items()}
    for position, finding in enumerate(record.findings):
        if finding.action not in ("restored", "cleared"):
            traits = [trait for trait, positions in holders.items() if position in positions]
            traits += ["unmeasured"] if finding.score is None else []  # an earlier release recorded no traits
            path = _INDEX.sub("", finding.path).removeprefix(".")
            yield Value(path, finding.category, finding.action == "passed", frozenset(traits))


class Retrial:
    """Has another policy's own judge weigh what was found. What needs the text, such as an exemption, stands."""

    def __init__(self, policy: Policy) -> None:
        self._judges, self._digest = Judges(policy), policy.digest()
        self._cached = lru_cache(maxsize=4096)(self._weigh)

    def applies_to(self, record: Record) -> bool:
        return record.detail.get("policy_hash") != self._digest and record.tool != MESSAGES

    def of(self, record: Record) -> Verdict:
        return self._cached(record.tool, as_recorded(record))

    def _weigh(self, tool: str, recorded: Verdict) -> Verdict:
        judge = self._judges.of(Request(tool, None))
        if judge.tool.bypass:
            return Verdict(())
        values = {_stand_in(value): value for value in recorded.values if value.category in judge.defined}
        scan = judge.scan(Payload(None), [span.field for span in values])
        scan.add(values)
        decisions = judge.decide(scan, {(category, _KNOWN) for category in judge.defined})
        weighed = tuple(values[span]._replace(passes=action == "passed") for span, action, _ in decisions)
        reason = recorded.reason
        if reason.startswith(_ANY_VALUE):
            is_forbidden = judge.blocks(_keys(reason.removeprefix(_ANY_VALUE)), "")
            reason = reason if is_forbidden else ""
        if reason and not _ABOUT_A_VALUE.match(reason):
            return recorded._replace(values=weighed)
        try:
            judge.enforce(scan, decisions)
        except Blocked as blocked:
            return Verdict(weighed, blocked.reason, blocked.cause is Cause.SHAPE)
        return Verdict(weighed)


def _keys(path: str) -> tuple[str, ...]:
    return tuple(path.split(".")) if path else ()


def _stand_in(value: Value) -> Span:
    kind = Kind.STRING
    if "number_or_key" in value.traits:
        kind = Kind.KEY if value.path.endswith(f"<{value.category}>") else Kind.NUMBER
    text = _KNOWN if "known" in value.traits else _OTHER
    return Span(Field(text, kind, _keys(value.path), ""), 0, len(text), value.category, "rules")
