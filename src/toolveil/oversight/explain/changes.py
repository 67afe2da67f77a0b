"""Lines of a policy that would change what happens. Each is read back and tried on the value before it is offered."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from toolveil import categories
from toolveil.detect import Span
from toolveil.detect.phrases import words_of
from toolveil.detect.rules import Rules
from toolveil.errors import Blocked
from toolveil.oversight.explain.lines import Line, as_toml, with_lines
from toolveil.payload import Kind, Payload
from toolveil.pipeline.decide import Judge
from toolveil.pipeline.parse import forbidden_paths
from toolveil.pipeline.paths import Paths
from toolveil.pipeline.redaction import Redaction
from toolveil.policy import Policy, Selector

# How much of its text a value is tried with, on each side.
_AROUND = 200
_PASSES, _REDACTED, _BLOCKS = "let it through", "redact it", "block the call"
_EXEMPTS = "let just this text through, for every tool"


class Change(NamedTuple):
    # It reads after "To".
    purpose: str
    lines: list[Line]

    @property
    def toml(self) -> str:
        return as_toml(self.lines)

    @property
    def quotes_values(self) -> bool:
        return any(line.setting in ("terms", "words", "pattern", "patterns") for line in self.lines)

    def as_json(self) -> dict[str, Any]:
        return {"to": self.purpose, "toml": self.toml}


class Adviser:
    def __init__(self, policy: Policy, redaction: Redaction) -> None:
        self._policy, self._redaction, self._tool = policy, redaction, redaction.judge.tool
        self._name = redaction.request.tool_name
        self._table = ("tools", self._name)
        self._spans = set(redaction.reading.scan.spans if redaction.reading else ())

    def for_call(self) -> list[Change]:
        if self._tool.bypass:
            return [Change("have the call read", [Line(self._table, "bypass", False)])]
        changes = [Change("enforce the policy", [Line(self._table, "observe", False)])] if self._tool.observe else []
        if self._policy.rules_only and self._policy.tagger.enabled:
            changes.append(Change("have the tagger look for names and addresses", [Line((), "rules_only", False)]))
        with suppress(Blocked):  # it cannot be read, whatever the policy says
            scan = self._redaction.judge.scan(Payload(self._redaction.request.arguments))
            if entries := [entry for entry, _ in forbidden_paths(scan)]:
                changes.append(Change("stop blocking that argument", self._without("block", entries)))
        return changes

    def for_value(self, span: Span, paths: Paths) -> list[Change]:
        """The first that leads to each other fate."""
        now = self._fate(self._policy, span)
        changes: dict[str, Change] = {}
        for lines in filter(None, self._candidates(span, paths, now)):
            with suppress(ValueError):  # such as a key that a policy's path cannot spell
                if (fate := self._fate(with_lines(self._policy, lines), span)) != now:
                    purpose = _EXEMPTS if fate == _PASSES and lines[0].setting == "terms" else fate
                    changes.setdefault(purpose, Change(purpose, lines))
        return list(changes.values())

    def _fate(self, policy: Policy, span: Span) -> str:
        """Under that policy's own rules and judge."""
        first = max(span.start - _AROUND, 0)
        field = replace(span.field, text=span.field.text[first : span.end + _AROUND], layer=None, inside=None, blobs=())
        near = span._replace(field=field, start=span.start - first, end=span.end - first)
        judge = Judge(policy, self._name, policy.for_tool(self._name))
        scan = judge.scan(Payload(None), [field])
        found = [near] if span in self._spans else Rules(policy.custom).detect(scan)
        scan.add(each for each in found if each.start <= near.start and near.end <= each.end)
        try:
            judge.enforce(scan, decisions := judge.decide(scan, ()))
        except Blocked:
            return _BLOCKS
        if any(forbidden_paths(scan)):
            return _BLOCKS
        return _REDACTED if any(decision.action == "redacted" for decision in decisions) else _PASSES

    def _candidates(self, span: Span, paths: Paths, now: str) -> Iterator[list[Line]]:
        tool, path, category = self._tool, span.field.path, span.category
        here = {"path": paths.pattern(path), "categories": [category]}
        if span not in self._spans:
            yield [self._finding(span)]
        elif category not in (tool.categories or ()):
            yield [Line(self._table, "categories", [*(tool.categories or ()), category])]
        elif now == _PASSES:
            yield from self._less_exempt(span)
            yield self._without("allow", [entry for entry in tool.allow if entry.covers(path, category)])
            if tool.inside:
                yield [self._with(self._table, "block", here)]
        else:
            unblocked = self._without("block", [entry for entry in tool.block if entry.covers(path, category)])
            yield unblocked
            yield [*unblocked, self._with(self._table, "allow", here)]
            if span.field.kind is not Kind.STRING:
                yield [*unblocked, self._with(self._table, "reshape", here["path"])]
            if category != categories.SECRET:
                yield [self._with(("exempt",), "terms", span.text)]

    def _finding(self, span: Span) -> Line:
        """A word is listed. Anything with digits becomes a pattern, which finds others of its form too."""
        table = ("custom", span.category)
        if not re.search(r"[\d_]|[^\w\s'’-]", span.text):
            return self._with(table, "words", span.text)
        form = re.sub(r"[0-9]+|[.^$*+?()[\]{}|\\]", _as_pattern, span.text)
        first, last = (r"\b" if edge.isascii() and edge.isalnum() else "" for edge in (span.text[0], span.text[-1]))
        earlier = Line.read(self._policy, table, "pattern")
        return Line(table, "pattern", f"{first}{form}{last}" + (f"|{earlier}" if earlier else ""))

    def _less_exempt(self, span: Span) -> Iterator[list[Line]]:
        """Without one exemption at a time."""
        words = set(words_of(span.text))
        for table in [("exempt",), *(("tools", glob, "exempt") for glob in self._policy.globs_for(self._name))]:
            for setting in ("email_domains", "terms", "patterns"):
                listed = Line.read(self._policy, table, setting) or ()
                for entry in listed:
                    if setting == "patterns" or words.intersection(words_of(entry)):
                        yield [Line(table, setting, [other for other in listed if other != entry])]

    def _with(self, table: tuple[str, ...], setting: str, item: Any) -> Line:
        return Line(table, setting, [*(Line.read(self._policy, table, setting) or ()), item])

    def _without(self, setting: str, entries: list[Any]) -> list[Line]:
        lines = []
        for glob in self._policy.globs_for(self._name):
            listed: tuple[Selector, ...] = getattr(self._policy.tools[glob], setting)
            if len(kept := [entry for entry in listed if entry not in entries]) < len(listed):
                lines.append(Line(("tools", glob), setting, kept))
        return lines


def _as_pattern(piece: re.Match[str]) -> str:
    return rf"\d{{{len(piece[0])}}}" if piece[0].isdigit() else f"\\{piece[0]}"
