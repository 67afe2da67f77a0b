"""The caller's side of review: putting a call into the queue."""

from collections.abc import Callable
from typing import Any

from toolveil.alerts import Alert
from toolveil.call import Finding, SanitizedCall
from toolveil.detect.phrases import comparable
from toolveil.errors import Blocked, Cause, as_blocked
from toolveil.payload import Payload, jsontext
from toolveil.payload.objects import sharing_parts
from toolveil.pipeline.draft import Draft, throwaway_issuer
from toolveil.pipeline.facts import gaps_of
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.parse import Reading
from toolveil.pipeline.paths import Paths
from toolveil.pipeline.redaction import Redaction
from toolveil.pipeline.replace import assign, replace
from toolveil.pipeline.request import Request
from toolveil.pipeline.review_item import Item, State, time_in
from toolveil.pipeline.review_queue import Queue
from toolveil.pipeline.wait import Wait
from toolveil.policy import Policy, Style
from toolveil.store import Store
from toolveil.store.chain import Entry
from toolveil.store.tables import now
from toolveil.support.logs import log

# Step 9 for a call that a reviewer has approved.
Release = Callable[[Request, SanitizedCall, Draft], SanitizedCall]


class Holding:
    def __init__(self, store: Store, policy: Policy, account: str) -> None:
        self._store, self._policy, self._account = store, policy, account
        self._queue = Queue(store)

    def hold(self, redaction: Redaction, call: SanitizedCall, entry: Entry, memory: Memory, release: Release) -> Wait:
        request, reading = redaction.request, redaction.reading
        wait, ttl = self._policy.review_wait, self._policy.review_ttl
        assert reading
        entry.outcome = "held"
        facts = (
            f"{verb} {', '.join(categories)}"
            for action, verb in (("redacted", "held"), ("restored", "would restore"))
            if (categories := sorted({finding.category for finding in call.findings if finding.action == action}))
        )
        reason = f"the policy asks for a review, and the call {' and '.join(facts)}"
        # A call that is waited for expires with the wait, so that it cannot outlive a caller that crashed.
        item = self._item(request, "held", reason, min(wait or ttl, ttl))
        self._queue.add(item, self._draft(redaction, redaction.as_json, call.findings, memory), entry)
        alert = Alert("review_needed", Cause.REVIEW, reason, item.tool, item.id)
        self._store.alerts.send(alert, notify=self._policy.alerts.on_review)

        def release_as_given(draft: Draft) -> SanitizedCall:
            original = reading.scan.payload.arguments
            arguments = request.as_given(request.arguments, original, sharing_parts(original, draft.arguments))
            return release(request, draft.as_call(item.id, arguments), draft)

        return Wait(self._queue, self._account, item.id, wait, release_as_given, call)

    def wait_for(self, id: str, seconds: float, release: Release) -> Wait:
        """For a call that was held earlier, perhaps by another process."""
        if not seconds >= 0:
            raise ValueError("wait is a number of seconds, 0 or more")

        def release_as_queued(draft: Draft) -> SanitizedCall:
            return release(Request(draft.tool_name, draft.arguments), draft.as_call(id, draft.arguments), draft)

        return Wait(self._queue, self._account, id, seconds, release_as_queued)

    def keep_for_inspection(self, redaction: Redaction, problem: Blocked, memory: Memory) -> None:
        """Queue a call that a bad reply or step 7 blocked. It stays blocked whether or not this works."""
        if not redaction.reading or problem.cause not in (Cause.LLM_REPLY, Cause.VERIFY):
            return
        try:
            item = self._item(redaction.request, "blocked", problem.reason, self._policy.review_ttl)
            self._queue.add(item, self._draft_of_blocked(redaction, redaction.reading, memory))
        except Exception as error:
            log.error("blocked_call_not_queued", reason=as_blocked(error).reason)

    def _draft_of_blocked(self, redaction: Redaction, reading: Reading, memory: Memory) -> Draft:
        """With what was found before the block replaced, and no token issued for it."""
        issuer = throwaway_issuer(Style.TYPED, self._store.keys.hashed)
        decisions = assign(reading.scan, redaction.decisions, issuer, Style.TYPED)  # the tool's may have broken it
        arguments, _ = replace(reading._replace(schema=None), decisions, issuer, {})
        try:
            Payload(arguments)
        except Blocked:  # which may be just what the reviewer has to see
            arguments = f"as text: {jsontext.dumps(arguments)}"
        paths = Paths(reading.scan)
        return self._draft(redaction, arguments, tuple(d.finding(paths, d.action) for d in decisions), memory)

    def _draft(self, redaction: Redaction, arguments: Any, findings: tuple[Finding, ...], memory: Memory) -> Draft:
        """The call as the queue keeps it: with none of the values that were replaced."""
        request, policy = redaction.request, self._policy
        passed = {d.span.text: d.span.category for d in redaction.decisions if d.action == "passed"}
        comparables = {(category, comparable(value, category)) for value, category in passed.items()}
        return Draft(
            request.tool_name,
            arguments,
            findings,
            dict(request.schema) if request.schema else None,
            tool=redaction.judge.tool.model_dump(mode="json"),
            custom={name: entry.model_dump(mode="json") for name, entry in policy.custom.items()},
            never_store=list(policy.store.never_store),
            style=memory.issuer.default_style,
            passed=passed,
            declared=[pair for pair in comparables if pair in memory.declared],
            session_id=self._store.keys.opaque(memory.id),
            trace_id=self._store.keys.opaque(request.trace_id),
            kept=redaction.kept_paths,
            gaps=gaps_of(redaction),
        )

    def _item(self, request: Request, state: State, reason: str, seconds: float) -> Item:
        return Item(request.call_id, self._account, request.tool_name, state, reason, 0, now(), time_in(seconds))
