"""The path of a call. Whatever toolveil lets out has come through `Pipeline._pass`.

Steps 1 to 7 either give verified arguments or a problem. A problem blocks the call, unless the policy only observes.
Step 8 records the call, and only then does step 9 release it. A failure anywhere is a block, never the original.
"""

import dataclasses
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat
from typing import Any

from toolveil.call import SanitizedCall
from toolveil.detect.stages import Stages
from toolveil.errors import Blocked, Cause, Withheld, as_blocked
from toolveil.pipeline import spans
from toolveil.pipeline.decide import Decision, Judge, Judges
from toolveil.pipeline.draft import Draft
from toolveil.pipeline.echoes import echoes_in, without_echoes
from toolveil.pipeline.facts import gaps_of, traits_of
from toolveil.pipeline.grants import grant
from toolveil.pipeline.hold import Holding
from toolveil.pipeline.losses import refuse_saving
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.mentions import learn_literals
from toolveil.pipeline.parse import Reading, parse, refuse_forbidden
from toolveil.pipeline.recollections import Recollections
from toolveil.pipeline.record import Recorder
from toolveil.pipeline.redaction import Redaction
from toolveil.pipeline.referee import with_verdicts
from toolveil.pipeline.replace import assign, replace
from toolveil.pipeline.request import Request
from toolveil.pipeline.restore import Restorer
from toolveil.pipeline.verify import verify
from toolveil.pipeline.wait import Wait
from toolveil.policy import Policy
from toolveil.store import Store
from toolveil.support import deadline, forks

# A call that may be dispatched, or the wait for its reviewer.
Outcome = SanitizedCall | Wait


class Pipeline:
    """One account's policy at work. It keeps nothing of a call: what is to last goes into a `Memory`."""

    def __init__(self, policy: Policy, stages: Stages, store: Store, account: str) -> None:
        self.policy, self.stages, self.store, self.account = policy, stages, store, account
        self.judges = Judges(policy)
        self.recollections = Recollections()
        self.recorder = Recorder(store, policy, account, stages.rules, stages.versions)
        self.restore = Restorer(self.recorder, stages.rules)
        self._holding = Holding(store, policy, account)

    def _pass(self, request: Request, memory: Memory, earlier: Reading | None = None) -> tuple[Redaction, Outcome]:
        if not isinstance(request.tool_name, str) or not isinstance(request.trace_id, str):
            raise TypeError("tool_name and trace_id are strings")
        facts: dict[str, Any] = {}
        with forks.postponed():
            span = spans.begin(request, self.recorder.shown)
            try:
                with deadline.Deadline(self.policy.deadline):
                    redaction = self._redact(request, memory, earlier)
                deadline.refuse_if_abandoned()
                if request.onlooker:
                    request.onlooker(redaction)
                facts = gaps_of(redaction) | traits_of(redaction, memory.declared)
                outcome = self._record_and_release(redaction, memory, facts)
                spans.end(span, outcome, redaction)
                return redaction, outcome
            except Exception as error:
                problem = as_blocked(error)
            self.recorder.blocked(request, memory.id, problem, facts)
            spans.end(span, problem)
        # Raised out here, so that it has no `__context__`: the first exception may hold the payload.
        raise problem

    def _read(self, request: Request, judge: Judge, memory: Memory) -> Reading:
        reading = parse(request, judge, memory)  # 1 parse
        if not judge.tool.observe:
            self._refuse(request, reading, memory)  # 2 policy
        self.stages.find_locally(reading.scan, memory.recall(), for_referee=True)  # 3 rules, 4 tagger
        if request.echoes:
            reading.scan.add(echoes_in(reading.scan.fields, request.echoes))
        return with_verdicts(reading, self.stages, memory.declared)  # 5 LLM, as referee

    def _refuse(self, request: Request, reading: Reading, memory: Memory) -> None:
        if self.recorder.shown(request.tool_name) != request.tool_name:
            raise Blocked("the tool's name holds personal data, or is not a name")
        refuse_forbidden(request, reading, self.stages, memory)

    def _ask_llm(self, reading: Reading, decisions: list[Decision], memory: Memory) -> list[Decision]:
        with deadline.paused():
            has_more = self.stages.find_with_llm(reading.scan)
        return _decide(reading, memory) if has_more else decisions

    def _redact(self, request: Request, memory: Memory, reading: Reading | None) -> Redaction:
        judge = self.judges.of(request)
        if judge.tool.bypass:
            return self._bypass(request, judge, memory)
        decisions: list[Decision] = []
        try:
            if not reading or reading.misses_any(memory.recall()):
                reading = self._read(request, judge, memory)  # 1 to 4
            scan, decisions = reading.scan, _decide(reading, memory)
            if judge.tool.observe:  # it goes out whatever is wrong with it, so it is read to the end first
                decisions = self._ask_llm(reading, decisions, memory)
                self._refuse(request, reading, memory)
            judge.enforce(scan, decisions)  # a call that is blocked already is shown to no LLM
            if reading.problem:
                raise reading.problem
            granted = grant(scan, reading.mentions, judge, memory.declared, self.stages.rules)
            if not judge.tool.observe:
                decisions = self._ask_llm(reading, decisions, memory)  # 5 LLM, as finder
                judge.enforce(scan, decisions)
            restored = {decision.span for decision in granted}
            kept = [mention.span for mention in reading.mentions if mention.span not in restored]
            replaced = [decision.span for decision in decisions if decision.action == "redacted"]
            refuse_saving(request, scan, replaced + kept)
            if request.purpose == "result":
                learn_literals(scan, judge, memory)
            redacted = original = scan.payload.arguments
            if replaced:
                is_result = request.purpose in ("result", "prompt")
                decisions = assign(scan, decisions, memory.issuer, judge.tool.style, is_result=is_result)
                memory.learn_numbers(decisions)
                redacted, decisions = replace(reading, decisions, memory.issuer, memory.spellings)  # 6 replace
                verify(reading, redacted, decisions, self.stages.rules, memory.declared, scan.fields)  # 7 verify
            arguments = request.as_given(request.arguments, original, redacted)
            return Redaction(request, judge, reading, decisions, redacted, arguments, granted, kept)
        except Exception as error:
            return Redaction(request, judge, reading, decisions, problem=as_blocked(error))

    def _bypass(self, request: Request, judge: Judge, memory: Memory) -> Redaction:
        """Nothing is redacted, but an inside tool's results were, so it still needs its tokens back."""
        reading = None
        with suppress(Blocked):  # what cannot be read goes as it is
            reading = parse(request, judge, memory) if judge.tool.inside else None
        if not (reading and reading.mentions):
            return Redaction(request, judge)
        self.stages.find_locally(reading.scan, memory.recall())  # so that no personal key is named in a path
        granted = grant(reading.scan, reading.mentions, judge, memory.declared, self.stages.rules)
        return Redaction(request, judge, reading, granted=granted)

    def _record_and_release(self, redaction: Redaction, memory: Memory, facts: dict[str, Any]) -> Outcome:
        request, problem = redaction.request, redaction.problem
        if redaction.granted and not request.may_restore:
            raise Blocked("the policy restores a token in this call, which takes a key with the restore role")
        if problem and redaction.judge.tool.observe:
            self.recorder.alert("call_would_be_blocked", request, problem)
        elif problem:
            self._holding.keep_for_inspection(redaction, problem, memory)
        call = redaction.call()  # raises, if the call is blocked
        findings, originals = redaction.for_trail(call)
        entry = self.recorder.call_entry(request, memory.id, call.status, findings, originals, problem, facts)
        if redaction.needs_review:
            return self._holding.hold(redaction, call, entry, memory, partial(self._approved, memory))  # 8, 9 hold
        self.store.audit.append(entry)  # 8 audit
        return self._release(request, call, redaction.judge, memory)  # 9 release

    def _approved(self, memory: Memory, request: Request, call: SanitizedCall, draft: Draft) -> SanitizedCall:
        memory.learn_corrections(draft.corrected)
        try:
            with forks.postponed():
                return self._release(request, call, self.judges.of(request), memory)
        except Blocked as problem:  # the trail says by now that it was released
            self.recorder.blocked(dataclasses.replace(request, call_id=call.call_id), memory.id, problem)
            raise

    def _release(self, request: Request, call: SanitizedCall, judge: Judge, memory: Memory) -> SanitizedCall:
        written = {f.placeholder for f in call.findings if f.placeholder and f.action != "restored"}
        if written and request.purpose != "result":
            memory.note_sent(call.tool_name, written)
        return self.restore.in_arguments(request, call, judge, memory)

    # The ways in.

    def start(self, request: Request, memory: Memory) -> Outcome:
        """Raises `Blocked`, which is in the trail by then, for any call that must not go on."""
        return self._pass(request, memory)[1]

    def start_together(self, requests: Sequence[Request], memory: Memory) -> Iterator[tuple[Redaction, Outcome]]:
        """`start` for each in turn, so that a value which only a later one gives away stays in none before it.

        After one has raised `Blocked`, the others can still be taken.
        """
        readings = [None, *(self._read_ahead(request, memory) for request in requests[1:])]
        return map(self._pass, requests, repeat(memory), readings)

    def _read_ahead(self, request: Request, memory: Memory) -> Reading | None:
        # After a failure `_pass` starts afresh, and records the problem.
        with forks.postponed(), suppress(Exception), deadline.Deadline(self.policy.deadline):
            if not (judge := self.judges.of(request)).tool.bypass:
                _decide(reading := self._read(request, judge, memory), memory)
                return reading
        return None

    def run(self, request: Request, memory: Memory) -> SanitizedCall:
        """`start`, and then wait for the reviewer if there is one."""
        outcome = self.start(request, memory)
        return outcome.result() if isinstance(outcome, Wait) else outcome

    async def arun(self, request: Request, memory: Memory) -> SanitizedCall:
        """As `run`, in a thread that is free again while the call waits."""
        outcome = await deadline.in_thread(self.start, request, memory)
        return await outcome.aresult() if isinstance(outcome, Wait) else outcome

    def receive(self, result: Request, memory: Memory, *, is_inside: bool) -> Any:
        """A result as the agent may see it: redacted if it comes from inside the boundary, and else restored."""
        if not is_inside:
            hidden = dataclasses.replace(result, arguments=without_echoes(result, memory))
            return self.restore.in_result(hidden, memory)
        try:
            return self.run(result, memory).arguments
        except Blocked as problem:
            raise Withheld(problem) from None

    async def areceive(self, result: Request, memory: Memory, *, is_inside: bool) -> Any:
        if is_inside or result.tool_name in memory.restored_for or memory.may_get_back(result.tool_name):
            return await deadline.in_thread(self.receive, result, memory, is_inside=is_inside)
        return result.arguments

    def collect(self, id: str, seconds: float, memory: Memory) -> Wait:
        return self._holding.wait_for(id, seconds, partial(self._approved, memory))

    def refuse(self, reason: str, tool_name: str = "", cause: Cause = Cause.UNREADABLE) -> Blocked:
        """Record and alert on a call that could not even be handed over. `reason` must quote nothing of it."""
        problem = Blocked(reason, cause)
        with forks.postponed():
            self.recorder.blocked(request := Request(tool_name, None), "", problem)
            spans.end(spans.begin(request, self.recorder.shown), problem)
        return problem

    def new_memory(self, vault_id: str | None = None, ttl: float | None = None) -> Memory:
        """For one conversation. With a `vault_id`, its tokens are kept in that vault."""
        if vault_id is not None and not vault_id.strip():
            raise ValueError("a session's id must not be empty: every conversation without one would share its vault")
        if vault_id is None:
            return Memory(self.store, secrets.token_hex(16))
        return Memory(self.store, vault_id, self.store.vaults.open(self.account, self.policy.slug, vault_id, ttl))


def _decide(reading: Reading, memory: Memory) -> list[Decision]:
    decisions = reading.judge.decide(reading.scan, memory.declared)
    memory.learn_finds(decisions, reading.judge.tool.style)
    return decisions
