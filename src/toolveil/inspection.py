"""One call on its way through the steps that `Gateway._sanitize` lists."""

from dataclasses import replace as with_changes
from typing import Any

from toolveil.call import Action, Finding, Request, SanitizedCall
from toolveil.decide import Decision, Judge, Paths
from toolveil.detect import Scan
from toolveil.errors import Blocked
from toolveil.payload import Field, Kind, Payload
from toolveil.payload.objects import from_plain, to_plain
from toolveil.placeholders import token_category
from toolveil.replace import replace
from toolveil.session import Session
from toolveil.tool_schema import ToolSchema, compile_schema
from toolveil.verify import verify


class Inspection:
    _scan: Scan
    _schema: ToolSchema | None

    def __init__(self, request: Request, session: Session, judge: Judge) -> None:
        self._request = request
        self._session = session
        self._stages = session.gateway.stages
        self._judge = judge
        self._decisions: list[Decision] = []
        self._redactions: list[Decision] = []
        self._arguments: Any = request.arguments
        self.tool = judge.tool
        self.problem: Blocked | None = None

    def parse(self) -> None:
        name = self._request.tool_name
        if self._session.gateway.recorder.shown(name) != name:
            raise Blocked("the tool's name holds personal data, or is not a name")
        plain = to_plain(self._arguments) if self._request.has_objects else self._arguments
        self._scan = Scan(name, self.tool, Payload(plain), self._judge.placeholders)
        self._schema = compile_schema(self._request.schema)
        if self._schema:
            self._scan.constants = self._schema.constants
        for field, file_kind in self._judge.forbidden_fields(self._scan):
            raise self._refusal(field, file_kind)

    def find_locally(self) -> None:
        self._session.recall()
        self._stages.find_locally(self._scan, self._session.seen)
        self._decide()

    def find_with_llm(self) -> None:
        if self._stages.find_with_llm(self._scan):
            self._decide()

    def replace(self) -> None:
        session = self._session
        if self._redactions:
            self._arguments = replace(
                self._scan, self._redactions, self._judge, session.placeholders, session.spellings, self._schema
            )

    def verify(self) -> None:
        if self._redactions:
            rules, declared = self._stages.rules, self._session.declared
            verify(self._scan, self._arguments, self._redactions, self._judge, rules, declared, self._schema)
            self._arguments = self._as_given(self._request.arguments, self._scan.payload.arguments, self._arguments)

    def conclude(self) -> tuple[SanitizedCall, list[str]]:
        """The call to release and the originals of its findings. Raises the problem, unless the tool is observed."""
        request, tool = self._request, self.tool
        originals = [decision.span.original for decision in self._decisions]
        if tool.bypass:
            return SanitizedCall(request.tool_name, request.arguments, (), "bypassed", request.call_id), []
        if tool.observe:
            if self.problem:
                self._session.gateway.recorder.alert("call_would_be_blocked", request, self.problem)
            findings = self._findings("observed")
            return SanitizedCall(request.tool_name, request.arguments, findings, "observed", request.call_id), originals
        if self.problem:
            self.problem.findings = self._findings("blocked")
            raise self.problem
        findings = self._findings("redacted")
        return SanitizedCall(request.tool_name, self._arguments, findings, "allowed", request.call_id), originals

    def release(self, call: SanitizedCall) -> SanitizedCall:
        if self._redactions and not self._request.is_result:
            self._session.note_sent(call.tool_name, call.findings)
        if not self.tool.restore:
            return call

        def is_granted(field: Field, token: str) -> bool:
            # Not in a key, and not inside base64, where it would slip past whoever reads the call.
            is_plain = field.kind is Kind.STRING and not field.inside
            return is_plain and any(entry.covers(field.path, token_category(token)) for entry in self.tool.restore)

        plain = to_plain(call.arguments) if self._request.has_objects else call.arguments
        restored = self._session.fill(plain, is_granted, call.tool_name).value
        return with_changes(call, arguments=self._as_given(call.arguments, plain, restored))

    def _as_given(self, original: Any, before: Any, after: Any) -> Any:
        return from_plain(original, before, after) if self._request.has_objects else after

    def _decide(self) -> None:
        self._decisions = self._judge.decide(self._scan, self._session.declared)
        if self._session.remembers:
            self._session.seen.learn((decision.span.category, decision.span.text) for decision in self._decisions)
        self._redactions = [decision for decision in self._decisions if decision.action == "redacted"]
        self._judge.enforce(self._scan, self._decisions)

    def _findings(self, action: Action) -> tuple[Finding, ...]:
        if not self._decisions:
            return ()
        paths = Paths(self._scan)
        return tuple(paths.finding(d, "passed" if d.action == "passed" else action) for d in self._decisions)

    def _refusal(self, field: Field, file_kind: str) -> Blocked:
        # The path is reported, so its keys are checked first.
        scan = self._scan
        scan.fields = [key for key in scan.fields if key.kind is Kind.KEY and key.path == field.path[: len(key.path)]]
        self._stages.find_locally(scan, self._session.seen)
        paths = Paths(scan)
        if not file_kind:
            return Blocked(f"the policy blocks any value at {paths.place(field.path)}")
        advice = paths.advice(field.path, "attachments = [PATH]")
        return Blocked(f"the attachment at {paths.place(field.path)} is {file_kind}, which cannot be read; {advice}")
