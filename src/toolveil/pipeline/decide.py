"""What a tool's policy makes of each span: redact it, let it pass, or block the call."""

from bisect import bisect_right
from collections.abc import Container, Iterable
from copy import copy
from functools import lru_cache
from itertools import accumulate, count
from typing import Literal, NamedTuple

from toolveil import categories
from toolveil.call import Action, Finding
from toolveil.detect import Scan, Span
from toolveil.detect.phrases import Phrases, comparable
from toolveil.errors import Blocked, Cause
from toolveil.payload import Field, Kind, Path, Payload
from toolveil.payload.splice import as_written
from toolveil.pipeline.paths import Paths, shape_change
from toolveil.pipeline.request import Purpose, Request
from toolveil.placeholders import placeholder_pattern, token_shape
from toolveil.policy import Allowance, Policy, Selector, ToolPolicy, compile_pattern
from toolveil.policy.model import MESSAGES

# The (category, comparable value) pairs that a conversation was told about.
Declared = Container[tuple[str, str]]

# The values that a tool may have in some place: any, or only those that the conversation was told about.
Grant = Literal["any", "known"]

_LONGEST_CACHED = 256


class Decision(NamedTuple):
    span: Span
    action: Action
    placeholder: str | None = None

    def finding(self, paths: Paths, action: Action) -> Finding:
        span, path = self.span, paths.show(self.span.field.path)
        score = round(min(1.0, max(0.0, float(span.score))), 3)  # a user's detector may give any number
        return Finding(span.category, path, self.placeholder, span.detector, action, span.rule, score)


class Judge:
    """One tool's policy, compiled."""

    def __init__(self, policy: Policy, tool_name: str, tool: ToolPolicy) -> None:
        self.tool_name, self.tool = tool_name, tool
        self.placeholder_pattern = placeholder_pattern(policy.all_categories, tool.style)
        self.token_shape = token_shape(policy.all_categories)
        self.defined = frozenset(policy.all_categories)
        self._enabled = frozenset(tool.categories or ())
        # What is not looked for in any of this tool's calls.
        gaps = {
            "categories_off": ", ".join(name for name in policy.all_categories if name not in self._enabled),
            "rules_only": policy.rules_only or (tool.skip_llm and not policy.tagger.enabled),
        }
        self.gaps: dict[str, object] = {name: gap for name, gap in gaps.items() if gap}
        self._domains = tuple(domain.lower().lstrip("@*.") for domain in tool.exempt.email_domains)
        self._patterns = [compile_pattern(pattern) for pattern in tool.exempt.patterns]
        self._terms = Phrases()
        for term in tool.exempt.terms:
            self._terms.add(term, "")
        self._handles: Container[str] = ()

    def named(self, tool_name: str) -> "Judge":
        judge = copy(self)
        judge.tool_name = tool_name
        return judge

    def with_handles(self, handles: Container[str]) -> "Judge":
        judge = copy(self)
        judge._handles = handles
        return judge

    def scan(self, payload: Payload, fields: list[Field] | None = None) -> Scan:
        """With nothing found yet."""
        return Scan(self.tool_name, self.tool, payload, self.placeholder_pattern, fields)

    def decide(self, scan: Scan, declared: Declared, spans: list[Span] | None = None) -> list[Decision]:
        """In the order of the document. Of `spans`, or else of all, only those that the policy counts as personal."""
        if not (spans := scan.spans if spans is None else spans):
            return []
        order = dict(zip(scan.fields, count()))
        spans = sorted(spans, key=lambda span: (order[span.field], span.start))
        exempt: dict[Field, tuple[list[int], list[int]]] = {}
        decisions = []
        for span in spans:
            if span.category not in self.defined:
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
            if self.is_misshapen(decision):
                what = "a JSON number" if span.field.kind is Kind.NUMBER else "a key"
                raise shape_change(scan, span, f"is {what}, and replacing it would change the call's shape")

    def is_misshapen(self, decision: Decision) -> bool:
        span = decision.span
        return span.field.kind is not Kind.STRING and decision.action == "redacted" and not self.may_reshape(span)

    def may_reshape(self, span: Span) -> bool:
        return span.detector != "llm" and _covers(self.tool.reshape, span.field.path, span.category)

    def blocks(self, path: Path, category: str) -> bool:
        return _covers(self.tool.block, path, category)

    def grant(self, path: Path, category: str) -> Grant | None:
        """Whose tokens are restored here. For an outside tool, that takes an `allow` which names the category."""
        if not self.tool.inside:
            return _granted([entry for entry in self.tool.allow if category in entry.categories], path, category)
        if self.tool.restore is None or _covers(self.tool.restore, path, category):
            return _granted(self.tool.allow, path, category) or "any"
        return None

    def may_restore(self, path: Path, category: str, value: str, declared: Declared) -> bool:
        return _includes(self.grant(path, category), category, value, declared)

    def _action(self, span: Span, declared: Declared) -> Action:
        path, category = span.field.path, span.category
        if self.tool.block and self.blocks(path, category):
            return "blocked"
        if category == categories.SECRET and self._is_handle(span.field):
            return "passed"
        if not (self.tool.allow and (grant := _granted(self.tool.allow, path, category))):
            return "passed" if self.tool.inside else "redacted"
        if _includes(grant, category, span.text, declared):
            return "passed"
        # A path in `restore` needs a real value, and this one is a stranger's.
        return "blocked" if _covers(self.tool.restore or (), path, category) else "redacted"

    def _is_handle(self, field: Field) -> bool:
        while field.inside:
            field = field.inside[0]
        return field.kind is Kind.STRING and as_written(field, 0, len(field.text))[0] in self._handles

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


def _covers(selectors: Iterable[Selector], path: Path, category: str) -> bool:
    return any(selector.covers(path, category) for selector in selectors)


def _granted(allow: Iterable[Allowance], path: Path, category: str) -> Grant | None:
    known_only = [entry.known_only for entry in allow if entry.covers(path, category)]
    return None if not known_only else "known" if all(known_only) else "any"


def _includes(grant: Grant | None, category: str, value: str, declared: Declared) -> bool:
    return grant == "any" or (grant == "known" and (category, comparable(value, category)) in declared)


class Judges:
    """A policy's judges, kept for the latest names."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._cached = lru_cache(maxsize=1024)(self._named)
        # Most names match the same entries as some other, and combining those is the dear part.
        self._alike: dict[tuple[object, ...], Judge] = {}

    def of(self, request: Request) -> Judge:
        judge = self._get(request.tool_name, request.purpose, request.may_observe, request.loose_path)
        return judge.with_handles(request.handles) if request.handles else judge

    def tool(self, tool_name: str) -> ToolPolicy:
        """What the policy says of calls to this tool."""
        return self._get(tool_name, "call", True, "").tool

    def _get(self, tool_name: str, purpose: Purpose, may_observe: bool, loose_path: str) -> Judge:
        # A caller can send a name of any length.
        make = self._cached if len(tool_name) <= _LONGEST_CACHED else self._cached.__wrapped__
        return make(tool_name, purpose, may_observe, loose_path)

    def _named(self, tool_name: str, purpose: Purpose, may_observe: bool, loose_path: str) -> Judge:
        key = tool_name == MESSAGES, purpose, may_observe, loose_path, *self._policy.globs_for(tool_name)
        if not (judge := self._alike.get(key)):
            judge = self._alike[key] = _new_judge(self._policy, tool_name, purpose, may_observe, loose_path)
        return judge.named(tool_name)


def _new_judge(policy: Policy, tool_name: str, purpose: Purpose, may_observe: bool, loose_path: str) -> Judge:
    tool = policy.for_messages(tool_name) if purpose in ("message", "prompt") else policy.for_tool(tool_name)
    if purpose == "result":
        tool = tool.for_results()
    if purpose == "prompt":  # an agent cannot come back for its request, so only its calls are held
        tool = tool.model_copy(update={"review": False})
    if loose_path:
        tool = tool.model_copy(update={"reshape": (*tool.reshape, Selector(path=loose_path))})
    return Judge(policy, tool_name, tool if may_observe else tool.model_copy(update={"observe": False}))
