"""One call on its way through the steps that `Gateway._sanitize` lists."""

import re
from contextlib import suppress
from copy import copy
from dataclasses import replace as with_changes
from typing import Any

from toolveil.call import Action, Finding, Request, SanitizedCall
from toolveil.detect import Scan
from toolveil.detect.known import spreads
from toolveil.detect.phrases import comparable
from toolveil.errors import Blocked
from toolveil.payload import Field, Kind, Payload, jsontext
from toolveil.payload.objects import from_plain, sharing_parts, to_plain
from toolveil.pipeline.decide import Decision, Judge, Paths
from toolveil.pipeline.draft import Draft, lone_placeholders
from toolveil.pipeline.replace import replace
from toolveil.pipeline.tool_schema import ToolSchema, compile_schema
from toolveil.pipeline.verify import verify
from toolveil.placeholders import token_category
from toolveil.policy import Style
from toolveil.session import Session
from toolveil.support import forks

_GLUED_BEFORE = re.compile(r"[\w@.+\]-]")
_GLUED_AFTER = re.compile(r"[.+-]?[\w@\[]")


class Inspection:
    scan: Scan
    _schema: ToolSchema | None
    # The redacted arguments as JSON values, whatever they were given as.
    _redacted: Any

    def __init__(self, request: Request, session: Session, judge: Judge) -> None:
        self.request = request
        self.session = session
        self._stages = session.gateway.stages
        self._judge = judge
        self.decisions: list[Decision] = []
        self._redactions: list[Decision] = []
        self._arguments: Any = request.arguments
        self.tool = judge.tool
        self._has_read_ahead = False
        self.problem: Blocked | None = None

    def read_ahead(self) -> None:
        """Teach the session this call's values now, for the sake of the calls that go through before it."""
        if not self.tool.bypass:
            with forks.postponed(), suppress(Exception):  # the steps then start afresh, and record the problem
                self.parse()
                self.find_locally()
                self._has_read_ahead = True

    def parse(self) -> None:
        if self._has_read_ahead:
            return
        name = self.request.tool_name
        if self.session.gateway.recorder.shown(name) != name:
            raise Blocked("the tool's name holds personal data, or is not a name")
        plain = to_plain(self._arguments) if self.request.has_objects else self._arguments
        payload = Payload(plain)
        self._schema = compile_schema(self.request.schema)
        self.scan = self._new_scan(payload)
        for field, file_kind in self._judge.forbidden_fields(self.scan):
            raise self._refusal(field, file_kind)

    def find_locally(self) -> None:
        self.session.recall()
        if self._has_read_ahead and self._misses_known_values():
            self.scan, self._has_read_ahead = self._new_scan(self.scan.payload), False
        if not self._has_read_ahead:
            self._stages.find_locally(self.scan, self.session.seen)
        self._decide()

    def find_with_llm(self) -> None:
        if self._stages.find_with_llm(self.scan):
            self._decide()

    def replace(self) -> None:
        session = self.session
        if self._redactions:
            self._redacted = replace(
                self.scan, self._redactions, self._judge, session.placeholders, session.spellings, self._schema
            )

    def verify(self) -> None:
        if self._redactions:
            rules, declared = self._stages.rules, self.session.declared
            verify(self.scan, self._redacted, self._redactions, self._judge, rules, declared, self._schema)
            self._arguments = self._as_given(self.request.arguments, self.scan.payload.arguments, self._redacted)

    def conclude(self) -> tuple[SanitizedCall, list[str]]:
        """The call to release and the originals of its findings. Raises the problem, unless the tool is observed."""
        request, tool = self.request, self.tool
        originals = [decision.span.original for decision in self.decisions]
        if tool.bypass:
            return SanitizedCall(request.tool_name, request.arguments, (), "bypassed", request.call_id), []
        if tool.observe:
            if self.problem:
                self.session.gateway.recorder.alert("call_would_be_blocked", request, self.problem)
            findings = self._findings("observed")
            return SanitizedCall(request.tool_name, request.arguments, findings, "observed", request.call_id), originals
        if self.problem:
            self.problem.findings = self._findings("blocked")
            raise self.problem
        findings = self._findings("redacted")
        return SanitizedCall(request.tool_name, self._arguments, findings, "allowed", request.call_id), originals

    def needs_review(self) -> bool:
        return bool(self._redactions) and not self.tool.observe

    def draft(self, findings: tuple[Finding, ...]) -> Draft:
        """The call as the review queue keeps it: none of the values that were replaced."""
        request, session, gateway = self.request, self.session, self.session.gateway
        passed = {d.span.text: d.span.category for d in self.decisions if d.action == "passed"}
        comparables = {(category, comparable(value, category)) for value, category in passed.items()}
        return Draft(
            request.tool_name,
            self._redacted,
            findings,
            dict(request.schema) if request.schema else None,
            tool=self.tool.model_dump(mode="json"),
            custom={name: entry.model_dump(mode="json") for name, entry in gateway.policy.custom.items()},
            never_store=list(gateway.policy.store.never_store),
            style=Style.TOKEN if session.remembers else Style.TYPED,
            passed=passed,
            declared=[pair for pair in comparables if pair in session.declared],
            session_id=session.id and gateway.recorder.shown(session.id),
            trace_id=request.trace_id and gateway.recorder.shown(request.trace_id),
        )

    def draft_of_blocked(self) -> Draft:
        """With what the stages found before the block replaced, and no token issued for it."""
        decisions = [Decision(decision.span, decision.action) for decision in self.decisions]
        redactions = [decision for decision in decisions if decision.action != "passed"]
        placeholders = lone_placeholders(Style.TYPED, self.session.gateway.store.keys.hashed)
        judge = copy(self._judge)
        judge.tool = self.tool.model_copy(update={"style": Style.TYPED})  # the tool's style may be what broke it
        arguments = replace(self.scan, redactions, judge, placeholders, {}, None)
        try:
            Payload(arguments)
        except Blocked:  # which may be just what the reviewer has to see
            arguments = f"as text: {jsontext.dumps(arguments)}"
        paths = Paths(self.scan)
        self._redacted = arguments
        return self.draft(tuple(paths.finding(decision, decision.action) for decision in decisions))

    def release_approved(self, draft: Draft) -> SanitizedCall:
        """Step 9 for the caller that waited, in the types that it gave."""
        plain = self.scan.payload.arguments
        arguments = self._as_given(self.request.arguments, plain, sharing_parts(plain, draft.arguments))
        return self.release_collected(draft, arguments)

    def release_collected(self, draft: Draft, arguments: Any) -> SanitizedCall:
        if self.session.remembers:
            self.session.seen.learn((category, value) for value, category in draft.corrected.items())
        return self.release(SanitizedCall(draft.tool_name, arguments, draft.findings, "allowed", self.request.call_id))

    def release(self, call: SanitizedCall) -> SanitizedCall:
        if call.findings and not self.request.is_result:
            self.session.note_sent(call.tool_name, call.findings)
        if not self.tool.restore:
            return call

        plain = to_plain(call.arguments) if self.request.has_objects else call.arguments
        restored = self.session.fill(plain, self._may_restore, call.tool_name).value
        return with_changes(call, arguments=self._as_given(call.arguments, plain, restored))

    def _may_restore(self, field: Field, token: re.Match[str]) -> bool:
        # Not in a key or in base64, where it would slip past whoever reads the call, and not glued to other text:
        # "[EMAIL_...].other.example" would hand the value to another domain.
        is_glued = _GLUED_AFTER.match(field.text, token.end()) or _GLUED_BEFORE.match(
            field.text[token.start() - 1 : token.start()]
        )
        if field.kind is not Kind.STRING or field.inside or is_glued:
            return False
        place = field.path, token_category(token[0])
        allowances = [entry for entry in self.tool.allow if entry.covers(*place)]
        if allowances and all(entry.known_only for entry in allowances) and not self.session.is_declared(token[0]):
            return False
        return any(entry.covers(*place) for entry in self.tool.restore)

    def _as_given(self, original: Any, before: Any, after: Any) -> Any:
        if not self.request.has_objects:
            return after
        return from_plain(original, before, after, may_become_text=self.request.is_result)

    def _new_scan(self, payload: Payload) -> Scan:
        scan = Scan(self.request.tool_name, self.tool, payload, self._judge.placeholders)
        if self._schema:
            scan.constants = self._schema.constants
        return scan

    def _misses_known_values(self) -> bool:
        """Whether the session has learned something since `read_ahead` that changes what is found."""
        fresh = self._new_scan(self.scan.payload)
        fresh.add(span for span in self.scan.spans if span.detector == "rules")
        found = {span[:4] for span in self.scan.spans}
        return any(span[:4] not in found for span in fresh.add(self.session.seen.detect(fresh)))

    def _decide(self) -> None:
        self.decisions = self._judge.decide(self.scan, self.session.declared)
        if self.session.remembers:
            self.session.seen.learn((d.span.category, d.span.text) for d in self.decisions if spreads(d.span))
        self._redactions = [decision for decision in self.decisions if decision.action == "redacted"]
        self._judge.enforce(self.scan, self.decisions)

    def _findings(self, action: Action) -> tuple[Finding, ...]:
        if not self.decisions:
            return ()
        paths = Paths(self.scan)
        return tuple(paths.finding(d, "passed" if d.action == "passed" else action) for d in self.decisions)

    def _refusal(self, field: Field, file_kind: str) -> Blocked:
        # The path is reported, so its keys are checked first.
        scan = self.scan
        scan.fields = [key for key in scan.fields if key.kind is Kind.KEY and key.path == field.path[: len(key.path)]]
        self._stages.find_locally(scan, self.session.seen)
        paths = Paths(scan)
        if not file_kind:
            return Blocked(f"the policy blocks any value at {paths.place(field.path)}")
        advice = paths.advice(field.path, "attachments = [PATH]")
        return Blocked(f"the attachment at {paths.place(field.path)} is {file_kind}, which cannot be read; {advice}")
