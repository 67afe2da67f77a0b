"""Sends the pieces that are new in a request through the pipeline, and says what to keep of each."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from toolveil.call import Finding, SanitizedCall
from toolveil.detect.known import spreads
from toolveil.errors import Blocked, Cause, Withheld
from toolveil.payload import Path, Payload
from toolveil.payload.fields import show_path
from toolveil.payload.splice import range_as_sent
from toolveil.pipeline.decide import Decision
from toolveil.pipeline.history.batch import assembled, decisions_by_piece, value_in
from toolveil.pipeline.history.records import Find, Form, Record, Value
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.paths import Paths
from toolveil.pipeline.redaction import Redaction
from toolveil.pipeline.request import Request
from toolveil.pipeline.steps import Pipeline
from toolveil.pipeline.wait import Steps, Wait
from toolveil.placeholders import TOKEN, Values, token_category
from toolveil.policy.model import MESSAGES

# Each has an audit record of its own to wait for.
MOST_TOOL_CALLS = 1000
# The text itself is the cause, so sending it again would not help.
LASTING = (Cause.POLICY, Cause.SHAPE, Cause.UNREADABLE, Cause.VERIFY, Cause.DEADLINE)


class Result(NamedTuple):
    value: Any
    record: Record
    # A reviewer's word holds for one request.
    may_keep: bool


class Reader:
    """`template` makes requests with the route's purpose. For a prompt, a call is text like any other."""

    def __init__(self, pipeline: Pipeline, memory: Memory, template: Callable[..., Request], *, is_prompt: bool):
        self._pipeline, self._memory, self._template, self._is_prompt = pipeline, memory, template, is_prompt
        self.results: dict[Form, Result] = {}
        self.findings: list[Finding] = []
        # How many values of each category met each fate, beyond what the results say: a reviewer's corrections.
        self.corrected: Counter[tuple[str, str]] = Counter()

    def read(self, forms: Sequence[Form], echoes: Values, dispensable: Collection[Form]) -> Steps[None]:
        """`echoes` are values that were restored in replies.

        Raises `Blocked` if any piece may not go on, unless it is `dispensable`: then its record has a note.
        """
        try:
            return (yield from self._read(forms, echoes, []))
        except Blocked as blocked:
            left = [form for form in forms if form not in self.results]
            if blocked.cause not in LASTING or not (apart := [form for form in left if form in dispensable]):
                raise
        yield from self._read([form for form in left if form not in dispensable], echoes, apart)

    def _read(self, forms: Sequence[Form], echoes: Values, apart: Sequence[Form]) -> Steps[None]:
        calls = [form for form in forms if self._is_call(form)]
        if len(calls) > MOST_TOOL_CALLS:
            reason = f"a request holds at most {MOST_TOOL_CALLS} new tool calls"
            raise self._pipeline.refuse(reason, MESSAGES, Cause.POLICY)
        texts = [form for form in forms if not self._is_call(form)]
        replies = [form for form in texts if echoes and form.piece.is_reply]
        others = [form for form in texts if not (echoes and form.piece.is_reply)]
        batches = [(batch, self._batch(batch, values)) for batch, values in ((others, {}), (replies, echoes)) if batch]
        batches += [([form], self._template(form.piece.tool, form.piece.value)) for form in calls]
        needed = len(batches)
        batches += [([form], self._batch([form], {})) for form in apart]
        passes = self._pipeline.start_together([request for _, request in batches], self._memory)
        for position, (batch, _) in enumerate(batches):
            try:
                redaction, outcome = next(passes)
            except Blocked as blocked:
                if position < needed or blocked.cause not in LASTING:
                    raise
                record = Record(self._pipeline.recorder.policy_hash, note=Withheld(blocked).for_agent)
                self.results[batch[0]] = Result(None, record, may_keep=True)
                continue
            call = (yield outcome) if isinstance(outcome, Wait) else outcome
            self.findings += call.findings
            for form, value, decisions, base in self._split(batch, redaction, call):
                record = self._record(form, value, decisions, redaction, call, base)
                self.results[form] = Result(value, record, not isinstance(outcome, Wait))
            if isinstance(outcome, Wait):
                self.corrected.update((finding.category, finding.action) for finding in call.findings)
                self.corrected.subtract((span.category, action) for span, action, _ in redaction.decisions)

    def would_find_more(self, form: Form, record: Record) -> bool:
        """Whether a piece, as it was sent, holds a value that is known by now and must not pass."""
        piece = form.piece._replace(value=form.value_after(record.delta)) if record.delta else form.piece
        is_call = self._is_call(form)
        request = self._template(piece.tool, piece.value) if is_call else self._template(MESSAGES, assembled([piece]))
        judge = self._pipeline.judges.of(request)
        if piece.media or judge.tool.bypass:
            return False
        try:
            scan = judge.scan(Payload(request.arguments))
        except Blocked:  # it was only observed
            return False
        scan.add(self._memory.recall().detect(scan))
        return any(decision.action != "passed" for decision in judge.decide(scan, self._memory.declared))

    def _is_call(self, form: Form) -> bool:
        return not self._is_prompt and form.piece.tool not in ("", MESSAGES)

    def _batch(self, forms: Sequence[Form], echoes: Values) -> Request:
        pieces = [form.piece for form in forms]
        media = [(piece.path, piece.media) for piece in pieces if piece.media]
        arguments = assembled([piece for piece in pieces if not piece.media])
        return self._template(MESSAGES, arguments, media=media, echoes=echoes)

    def _split(
        self, forms: Sequence[Form], redaction: Redaction, call: SanitizedCall
    ) -> Iterator[tuple[Form, Any, Sequence[Decision], Path]]:
        """Each piece's new value, its decisions, and the path at which it stood in the call."""
        if self._is_call(forms[0]):
            yield forms[0], call.arguments, redaction.decisions, ()
            return
        yield from ((form, form.piece.value, (), ()) for form in forms if form.piece.media)
        texts = [form for form in forms if not form.piece.media]
        decisions = decisions_by_piece([form.piece for form in texts], redaction.decisions)
        for position, form in enumerate(texts):
            value = value_in(redaction.request.arguments, call.arguments, form.piece)
            yield form, value, decisions[position], form.piece.place

    def _record(
        self,
        form: Form,
        value: Any,
        decisions: Sequence[Decision],
        redaction: Redaction,
        call: SanitizedCall,
        base: Path,
    ) -> Record:
        is_enforced = call.status == "allowed"
        tokens: dict[str, None] = {}
        outside_vault = []
        for span, _, placeholder in decisions:
            token = placeholder if is_enforced and placeholder and TOKEN.fullmatch(placeholder) else ""
            if token:
                tokens[token] = None
            if token_category(token) in self._memory.unstored if token else spreads(span):
                outside_vault.append(Value(span.category, token, span.original))
        finds = [] if self._is_prompt else list(_finds(decisions, redaction, base, is_enforced))
        is_encoded = any(span.field.layer for span, _, _ in decisions)
        policy, places = self._pipeline.recorder.policy_hash, form.places_of(outside_vault)
        return Record(policy, form.delta_to(value), list(tokens), places, finds, is_encoded)


def _finds(decisions: Sequence[Decision], redaction: Redaction, base: Path, is_enforced: bool) -> Iterator[Find]:
    if not (decisions and redaction.reading):
        return
    paths, skipped = Paths(redaction.reading.scan), len(show_path(base, {}))
    for span, action, placeholder in decisions:
        shown = paths.show(span.field.path)[skipped:]
        path = shown if base or shown.startswith("[") or not shown else f".{shown}"
        if is_enforced and placeholder:
            yield Find(span.category, action, placeholder, *range_as_sent(span.field, span.start, span.end), path)
        else:
            yield Find(span.category, action if action == "passed" else "observed", None, 0, 0, path)
