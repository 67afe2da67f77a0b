"""What a tool's policy makes of each span: redact it, let it pass, or block the call."""

import json
from bisect import bisect_right
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, count

from toolveil import categories
from toolveil.call import Action, Finding
from toolveil.detect import Scan, Span
from toolveil.detect.phrases import Phrases, comparable
from toolveil.errors import Blocked, Cause
from toolveil.payload import Field, Kind, Path
from toolveil.payload.fields import LONGEST_PATH, show_path
from toolveil.placeholders import placeholder_pattern
from toolveil.policy import Policy, compile_pattern

# The (category, comparable value) pairs that a session was told about.
Declared = Container[tuple[str, str]]

_LONGEST_CACHED = 256


@dataclass(slots=True, repr=False)
class Decision:
    span: Span
    action: Action
    placeholder: str | None = None


class Paths:
    """Paths that are safe to report: a key that is itself personal data is left out."""

    def __init__(self, scan: Scan) -> None:
        self._tool_name = scan.tool_name
        self._hidden = {span.field.path: f"<{span.category}>" for span in scan.spans if span.field.kind is Kind.KEY}
        self._shown: dict[Path, str] = {}

    def show(self, path: Path) -> str:
        if path not in self._shown:
            shown = show_path(path, self._hidden)
            # A key is the model's text: it must not break a line of a log, or a database's column.
            self._shown[path] = shown if shown.isprintable() else repr(shown)[1:-1]
        return self._shown[path]

    def place(self, path: Path) -> str:
        return self.show(path) or "the top level"

    def advice(self, path: Path, *settings: str) -> str:
        """The policy lines that would settle a block. `PATH` in them is filled in."""
        keys = ("*" if path[: depth + 1] in self._hidden else step for depth, step in enumerate(path))
        selector = json.dumps(".".join(key for key in keys if isinstance(key, str))[:LONGEST_PATH] or "**")
        lines = " or ".join(setting.replace("PATH", selector) for setting in settings)
        return f"to settle it, add {lines} under [tools.{json.dumps(self._tool_name)}] in the policy"

    def finding(self, decision: Decision, action: Action) -> Finding:
        span = decision.span
        return Finding(span.category, self.show(span.field.path), decision.placeholder, span.detector, action)


def shape_change(scan: Scan, span: Span, problem: str) -> Blocked:
    paths = Paths(scan)
    allow = f'allow = [{{path = PATH, categories = ["{span.category}"]}}]'
    advice = paths.advice(span.field.path, allow, "reshape = [PATH]")
    return Blocked(f"{span.category} at {paths.place(span.field.path)} {problem}; {advice}", Cause.SHAPE)


def cached_by_name(make: "Callable[[str, bool], Judge]") -> "Callable[..., Judge]":
    """`make(tool_name, for_results=False)`, kept for the latest names. A caller can send a name of any length."""
    cached = lru_cache(maxsize=1024)(make)
    return lambda name, for_results=False: (cached if len(name) <= _LONGEST_CACHED else make)(name, for_results)


class Judge:
    """One tool's policy, compiled."""

    def __init__(self, policy: Policy, tool_name: str, for_results: bool = False) -> None:
        tool = policy.for_tool(tool_name)
        self.tool = tool = tool.for_results() if for_results else tool
        self.placeholders = placeholder_pattern(policy.all_categories, tool.style)
        self._defined = frozenset(policy.all_categories)
        self._enabled = frozenset(tool.categories or ())
        self._domains = tuple(domain.lower().lstrip("@*.") for domain in tool.exempt.email_domains)
        self._patterns = [compile_pattern(pattern) for pattern in tool.exempt.patterns]
        self._terms = Phrases()
        for term in tool.exempt.terms:
            self._terms.add(term, "")

    def forbidden_fields(self, scan: Scan) -> Iterator[tuple[Field, str]]:
        """Fields that block the call whatever they say, each with the kind of file that it holds, if any."""
        for field, attachment in scan.payload.attachments:
            if not self.tool.inside and not any(entry.covers_path(field.path) for entry in self.tool.attachments):
                yield field, attachment.kind
        for entry in self.tool.block:
            if not entry.categories:
                present = (field for field in scan.fields if field.kind is not Kind.KEY and field.text)
                yield from ((field, "") for field in present if entry.covers_path(field.path))
                for path in filter(entry.covers_path, scan.payload.booleans):
                    yield Field("", Kind.STRING, path, ""), ""

    def decide(self, scan: Scan, declared: Declared) -> list[Decision]:
        """In the order of the document. Spans that the policy does not count as personal are left out."""
        if not scan.spans:
            return []
        order = dict(zip(scan.fields, count()))
        spans = sorted(scan.spans, key=lambda span: (order[span.field], span.start))
        exempt: dict[Field, tuple[list[int], list[int]]] = {}
        decisions = []
        for span in spans:
            if span.category not in self._defined:
                raise Blocked("a detector returned a category that the policy does not define", Cause.INTERNAL)
            if scan.lies_in_claimed_blob(span.field):
                continue
            if span.category in self._enabled and not self._is_exempt(span, exempt):
                decisions.append(Decision(span, self._action(span, declared)))
        return decisions

    def enforce(self, scan: Scan, decisions: list[Decision]) -> None:
        for decision in decisions:
            span = decision.span
            if decision.action == "blocked":
                raise Blocked(f"the policy blocks {span.category} at {Paths(scan).place(span.field.path)}")
            if decision.action == "redacted" and span.field.kind is not Kind.STRING and not self.may_reshape(span):
                what = "a JSON number" if span.field.kind is Kind.NUMBER else "a key"
                raise shape_change(scan, span, f"is {what}, and replacing it would change the call's shape")

    def may_reshape(self, span: Span) -> bool:
        return span.detector != "llm" and any(
            entry.covers(span.field.path, span.category) for entry in self.tool.reshape
        )

    def _action(self, span: Span, declared: Declared) -> Action:
        path, category = span.field.path, span.category
        if self.tool.block and any(entry.covers(path, category) for entry in self.tool.block):
            return "blocked"
        allowances = [entry for entry in self.tool.allow if entry.covers(path, category)]
        if not allowances:
            return "passed" if self.tool.inside else "redacted"
        if any(not entry.known_only for entry in allowances) or (category, comparable(span.text, category)) in declared:
            return "passed"
        # Where tokens are restored, redacting a stranger's value would hand it over after all.
        return "blocked" if any(entry.covers(path, category) for entry in self.tool.restore) else "redacted"

    def _is_exempt(self, span: Span, cache: dict[Field, tuple[list[int], list[int]]]) -> bool:
        if span.category == categories.EMAIL and self._domains and span.text.count("@") == 1:
            domain = "." + span.text.partition("@")[2].lower()
            if any(domain.endswith("." + exempt) for exempt in self._domains):
                return True
        if not (self._terms or self._patterns):
            return False
        if span.field not in cache:
            text = span.field.text
            ranges = [found[:2] for found in self._terms.find(text)]
            ranges = sorted(ranges + [match.span() for pattern in self._patterns for match in pattern.finditer(text)])
            cache[span.field] = [start for start, _ in ranges], list(accumulate((end for _, end in ranges), max))
        # Only a span that lies wholly inside an exempt stretch: "Claude" does not exempt "Claude Moreau".
        starts, furthest_ends = cache[span.field]
        index = bisect_right(starts, span.start)
        return index > 0 and furthest_ends[index - 1] >= span.end
