"""A call in the queue: as sanitized so far, with all that steps 6 and 7 need to run on it again in any process."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any, Self

from toolveil.call import Finding, SanitizedCall
from toolveil.detect import Scan, Span
from toolveil.detect.rules import Rules
from toolveil.errors import Refused
from toolveil.payload import Field, Kind, Payload, jsontext
from toolveil.pipeline.decide import Decision, Judge
from toolveil.pipeline.grants import due
from toolveil.pipeline.losses import note_on
from toolveil.pipeline.mentions import spelled
from toolveil.pipeline.parse import Reading
from toolveil.pipeline.paths import Paths
from toolveil.pipeline.replace import assign, replace
from toolveil.pipeline.selection import Selection
from toolveil.pipeline.tokens import MemoryTokens
from toolveil.pipeline.tool_schema import compile_schema
from toolveil.pipeline.verify import verify
from toolveil.placeholders import Issuer
from toolveil.policy import CustomCategory, Policy, Style, ToolPolicy

_MOST_UNDONE = 10


@dataclass(repr=False)
class Draft:
    tool_name: str
    arguments: Any
    findings: tuple[Finding, ...]
    schema: Mapping[str, Any] | None
    # The policy as it was when the call came in: the reviewer's process may have another.
    tool: Mapping[str, Any]
    custom: Mapping[str, Any]
    never_store: list[str]
    style: Style
    # Real values, each with its category: those that the policy let through, and those that a reviewer took out.
    passed: dict[str, str]
    declared: list[tuple[str, str]]
    session_id: str
    trace_id: str
    corrected: dict[str, str] = field(default_factory=dict)
    # The paths of the agent's own placeholders that are not restored.
    kept: list[str] = field(default_factory=list)
    # What was not looked at, for the record of its release.
    gaps: dict[str, Any] = field(default_factory=dict)
    # The call as it was before each of the last corrections, and the ids of the keys that took one back.
    earlier: list[dict[str, Any]] = field(default_factory=list)
    undone_by: list[str] = field(default_factory=list)
    # What each reviewer's key has typed and not yet sent.
    typed: dict[str, dict[str, str]] = field(default_factory=dict)

    def dumps(self) -> str:
        members = {member.name: getattr(self, member.name) for member in fields(self)}
        return json.dumps(members | {"arguments": jsontext.dumps(self.arguments)}, default=asdict)

    @classmethod
    def loads(cls, text: str) -> Self:
        draft = cls(**(members := json.loads(text)))
        draft.arguments, draft.style = jsontext.loads(members["arguments"]), Style(members["style"])
        draft.findings = tuple(Finding(**finding) for finding in members["findings"])
        return draft

    def as_call(self, id: str, arguments: Any) -> SanitizedCall:
        note = note_on(self._judge.tool, self.findings, self.kept)
        return SanitizedCall(self.tool_name, arguments, self.findings, "allowed", id, note)

    @cached_property
    def policy(self) -> Policy:
        custom = {name: CustomCategory(**entry) for name, entry in self.custom.items()}
        # Not validated as a whole, since no model runs here.
        return Policy.model_construct(custom=custom, tools={"*": ToolPolicy(**self.tool)})

    @cached_property
    def _judge(self) -> Judge:
        # A handle passed on the word of a connection that this process does not have.
        return Judge(self.policy, self.tool_name, self.policy.for_tool(self.tool_name)).with_handles(self.passed)

    def scan(self) -> Scan:
        return self._judge.scan(Payload(self.arguments))

    def restored_spans(self, scan: Scan) -> list[Span]:
        """Where the tool will get the value behind a token."""
        tokens = {finding.placeholder for finding in self.findings if finding.action == "restored"}
        return [found.span for found in due(spelled(scan, self._judge), self._judge) if found.token in tokens]

    def placeholder_spans(self, scan: Scan) -> Iterator[Span]:
        """Where the placeholders of this call's findings stand."""
        replaced = [finding for finding in self.findings if finding.action != "restored"]
        written = {f.placeholder: f.category for f in replaced if f.placeholder and f.placeholder != "0"}
        stand_ins = {
            text: name for text, name in written.items() if not self._judge.placeholder_pattern.fullmatch(text)
        }
        yield from exact_spans(scan.fields, stand_ins)
        # One mask can stand for values of several categories, which are then told apart by path and order.
        upcoming: defaultdict[tuple[str, str | None], list[str]] = defaultdict(list)
        for finding in reversed(replaced):
            upcoming[finding.path, finding.placeholder].append(finding.category)
        paths = Paths(scan)
        for place in scan.fields:
            for match in self._judge.placeholder_pattern.finditer(place.text):
                if match[0] in written:
                    names = upcoming[paths.show(place.path), match[0]]
                    yield Span(place, *match.span(), names.pop() if names else written[match[0]], "")

    def redact(
        self, selection: Selection, issuer: Issuer, by: str, *, is_checked: bool
    ) -> tuple[list[Finding], list[str]]:
        """Steps 6 and 7 for a reviewer's selection. Returns the new findings and their originals."""
        if selection.category not in self.policy.all_categories:
            raise Refused(f"unknown category; the categories are {', '.join(self.policy.all_categories)}")
        scan = self.scan()
        spans = _unclaimed(scan, selection.meant(scan.fields))
        if not spans:
            raise Refused("the call does not hold that text outside a placeholder")
        # Paths are recorded in clear, and leave out the keys that have a span.
        personal = (*selection.everywhere(scan.fields), *exact_spans(scan.fields, self.passed | self.corrected))
        scan.spans += [span for span in personal if span.field.kind is Kind.KEY]
        decisions, paths = [Decision(span, "redacted") for span in spans], Paths(scan)
        self._judge.enforce(scan, decisions)
        reading = self._reading(scan)
        arguments, decisions = replace(reading, assign(scan, decisions, issuer, scan.tool.style), issuer, {})
        if is_checked:
            self._verify(reading, arguments, decisions)
        findings = [decision.finding(paths, "redacted") for decision in decisions]
        before = {"arguments": jsontext.dumps(self.arguments), "findings": list(map(asdict, self.findings))}
        self.earlier = [*self.earlier, before | {"corrected": dict(self.corrected), "by": by}][-_MOST_UNDONE:]
        self.arguments = arguments
        self.corrected |= {span.text: span.category for span in spans}
        self.findings = (*self._still_true(paths), *findings)
        return findings, [span.original for span in spans]

    def places_left(self, selection: Selection) -> int:
        scan = self.scan()
        return len(_unclaimed(scan, selection.everywhere(scan.fields)))

    def can_undo(self, by: str) -> bool:
        """Only one's own correction, so that nobody is shown a value that was replaced before they came."""
        return bool(self.earlier) and self.earlier[-1]["by"] == by

    def undo(self, by: str) -> None:
        if not self.can_undo(by):
            raise Refused("only the call's last redaction can be undone, and only by the reviewer who made it")
        before = self.earlier.pop()
        self.arguments, self.corrected = jsontext.loads(before["arguments"]), before["corrected"]
        self.findings = tuple(Finding(**finding) for finding in before["findings"])
        self.undone_by.append(by)

    def clear_text(self) -> Iterator[Any]:
        """All that may still name a person."""
        yield from (self.arguments, *self.corrected, *self.passed)
        yield from (before["arguments"] for before in self.earlier)
        yield from (text for typed in self.typed.values() for text in typed.values())

    def verify(self) -> None:
        """Step 7, on the whole call."""
        self._verify(self._reading(self.scan()), self.arguments, [])

    def _reading(self, scan: Scan) -> Reading:
        return Reading(scan, self._judge, compile_schema(self.schema))

    def _verify(self, reading: Reading, arguments: Any, decisions: list[Decision]) -> None:
        earlier = [Decision(span, "redacted", span.text) for span in self.placeholder_spans(reading.scan)]
        declared = {(category, value) for category, value in self.declared}
        verify(reading, arguments, earlier + decisions, Rules(self.policy.custom), declared, read=[])

    def _still_true(self, paths: Paths) -> Iterator[Finding]:
        """The findings, less those that call a value passed which a reviewer has since taken out."""
        left = {(span.category, paths.show(span.field.path)) for span in exact_spans(self.scan().fields, self.passed)}
        return (f for f in self.findings if f.action != "passed" or (f.category, f.path) in left)


def exact_spans(places: Iterable[Field], values: Mapping[str, str]) -> Iterator[Span]:
    """Every place of the values, which come with their categories."""
    if values:
        pattern = re.compile("|".join(map(re.escape, sorted(values, key=len, reverse=True))))
        for place in places:
            yield from (Span(place, *match.span(), values[match[0]], "") for match in pattern.finditer(place.text))


def _unclaimed(scan: Scan, spans: list[Span]) -> list[Span]:
    return [span for span in scan.add(spans) if not scan.lies_in_claimed_blob(span.field)]


def throwaway_issuer(style: Style, keyed_hash: Callable[[str], str]) -> Issuer:
    """Its placeholders belong to no conversation, and so are never restored."""
    return Issuer(style, MemoryTokens(lambda entry: None).issue, keyed_hash)
