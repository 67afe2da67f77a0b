"""Turns what happened to a call into audit entries and alerts that hold no personal data in clear."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from toolveil import categories
from toolveil.alerts import Alert
from toolveil.call import Finding
from toolveil.detect.rules import Rules
from toolveil.errors import Blocked, Cause, StoreError
from toolveil.payload.layers import fold
from toolveil.pipeline.request import Request
from toolveil.placeholders import token_category
from toolveil.policy import Policy
from toolveil.store import Store
from toolveil.store.chain import Entry, Original
from toolveil.store.keys import Keyring

_LONGEST_NAME = 256


def sealed_values(
    keys: Keyring, call_id: str, findings: Sequence[Finding], originals: Sequence[str], never_store: Collection[str]
) -> list[tuple[Finding, Original | None]]:
    """Each finding with its original, sealed, unless it is of a kind that is never kept. The last may have none."""
    without = [(finding, None) for finding in findings[len(originals) :]]
    if not originals:
        return [*without]
    pairs = list(zip(findings, originals, strict=False))
    unkept = {value for f, value in pairs if f.category == categories.SECRET or f.category in never_store}
    seal = keys.sealer(call_id)
    sealed: dict[str, Original] = {}
    values = []
    for finding, value in pairs:
        if value in unkept:
            if (finding.placeholder or "").startswith("sha256::"):
                finding = replace(finding, placeholder="sha256::")  # with the key, a card code's hash is soon guessed
        elif value not in sealed:
            sealed[value] = Original(keys.audit_key_id, keys.tag(value, finding.category), seal(value))
        values.append((finding, sealed.get(value)))
    return [*values, *without]


class Recorder:
    def __init__(self, store: Store, policy: Policy, account: str, rules: Rules, models: str) -> None:
        self._store = store
        self._account = account
        self._never_store = policy.store.never_store
        self.policy_hash = policy.digest()
        self._detail = {"policy": policy.slug, "policy_hash": self.policy_hash, "models": models}
        self._looks_personal = lru_cache(maxsize=1024)(lambda name: bool(rules.find(fold(name))))

    def shown(self, name: str) -> str:
        """A tool's name as it may be recorded: hashed, if it looks like personal data."""
        is_plain = len(name) <= _LONGEST_NAME and name.isprintable() and not self._looks_personal(name)
        return name if is_plain else self._store.keys.hashed(name)

    def call_entry(
        self,
        request: Request,
        session_id: str,
        outcome: str,
        findings: Sequence[Finding] = (),
        originals: Sequence[str] = (),
        problem: Blocked | None = None,
        facts: Mapping[str, Any] | None = None,
    ) -> Entry:
        """`originals` goes with `findings`, and is left out where nothing left the boundary."""
        reason = {"cause": problem.cause, "reason": problem.reason} if problem else {}
        return Entry(
            kind="result" if request.purpose == "result" else "call",
            outcome=outcome,
            account=self._account,
            tool=self.shown(request.tool_name),
            call_id=request.call_id,
            session_id=self._store.keys.opaque(session_id),
            trace_id=self._store.keys.opaque(request.trace_id),
            detail={**self._detail, **reason, **(facts or {})},
            values=sealed_values(self._store.keys, request.call_id, findings, originals, self._never_store),
        )

    def restore_entry(
        self, tool_name: str, session_id: str, tokens: Collection[str], *, consumed: bool, call_id: str = ""
    ) -> Entry:
        """With a `call_id` the values are for that call's tool, and otherwise for the agent."""
        return Entry(
            kind="restore",
            outcome="restored" if tokens else "unresolved",
            account=self._account,
            tool=self.shown(tool_name),
            call_id=call_id,
            session_id=self._store.keys.opaque(session_id),
            detail=self._detail | {"consumed": consumed},
            values=[(Finding(token_category(token), "", token, "", "restored"), None) for token in sorted(tokens)],
        )

    def blocked(
        self, request: Request, session_id: str, problem: Blocked, facts: Mapping[str, Any] | None = None
    ) -> None:
        problem.tool_name, problem.call_id = self.shown(request.tool_name), request.call_id
        if problem.cause is not Cause.STORE:
            with suppress(StoreError):  # the call is blocked either way, and the alert still goes out
                entry = self.call_entry(request, session_id, "blocked", problem.findings, (), problem, facts)
                self._store.audit.append(entry)
        self.alert("call_blocked", request, problem)

    def alert(self, event: str, request: Request, problem: Blocked) -> None:
        alert = Alert(event, problem.cause, problem.reason, self.shown(request.tool_name), request.call_id)
        self._store.alerts.send(alert, notify=problem.cause.is_fault)
