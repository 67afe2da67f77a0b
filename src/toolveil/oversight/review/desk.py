"""The reviewer's side of the queue. Nothing here can reach a call's originals."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from toolveil import categories
from toolveil.call import Finding
from toolveil.errors import Blocked, Conflict, Refused
from toolveil.oversight.access import require, signed
from toolveil.oversight.review.golden import golden_case
from toolveil.oversight.review.rows import Row, rows_of
from toolveil.payload import jsontext
from toolveil.pipeline.draft import Draft, exact_spans, throwaway_issuer
from toolveil.pipeline.record import sealed_values
from toolveil.pipeline.review_queue import Item, Queue, review_entry
from toolveil.roles import Role
from toolveil.store import Store
from toolveil.store.api_keys import ApiKey
from toolveil.store.chain import Entry
from toolveil.store.notes import Notes
from toolveil.store.tables import notes


@dataclass(frozen=True, slots=True)
class Shown:
    item: Item
    # As JSON text, as it would be released but for the tokens that are then restored.
    arguments: str = field(repr=False)
    fields: list[Row] = field(repr=False)
    findings: tuple[Finding, ...]
    # What `Desk.redact` accepts for this call.
    categories: tuple[str, ...]


class Desk:
    """One reviewer, and their account's calls. Every refusal is a `Refused`, whose text is safe to show."""

    def __init__(self, store: Store, key: ApiKey) -> None:
        require(key, Role.REVIEWER)
        self._store, self._key, self._queue = store, key, Queue(store)

    def items(self, limit: int | None = None) -> list[Item]:
        return self._queue.items(self._key.account, limit=limit)

    def show(self, id: str) -> Shown:
        item, draft = self._open(id)
        scan = draft.scan()
        passed, restored = exact_spans(scan.fields, draft.passed), draft.restored_spans(scan)
        fields = rows_of(scan.payload, draft.placeholder_spans(scan), passed, restored)
        return Shown(item, jsontext.dumps(draft.arguments), fields, draft.findings, tuple(draft.policy.all_categories))

    def redact(
        self, id: str, text: str, category: str = categories.PERSON_NAME, field: int | None = None
    ) -> list[Finding]:
        """Replace `text` wherever it stands, or only in the field of that number."""
        item, draft = self._open(id)
        keys = self._store.keys
        with _as_refusal():
            issuer = throwaway_issuer(draft.style, keys.hashed)
            findings, originals = draft.redact(text, category, field, issuer, is_checked=item.state == "held")
        entry = review_entry(item, "redacted", draft, signed(self._key))
        entry.values = sealed_values(keys, id, findings, originals, draft.never_store)
        with self._queue.change(item, entry, (item.state, draft)):
            return findings

    def approve(self, id: str, note: str = "") -> None:
        """Run step 7 again, and let the caller collect the call."""
        item, draft = self._open(id)
        if item.state == "blocked":
            raise Refused("this call was blocked and stays blocked; it can only be dismissed")
        with _as_refusal():
            draft.verify()
        self._decide(item, draft, review_entry(item, "approved", draft), note)

    def reject(self, id: str, note: str = "") -> None:
        """Block a held call, or dismiss one that was there for inspection."""
        item, draft = self._open(id)
        self._decide(item, draft, review_entry(item, "rejected" if item.state == "held" else "dismissed", draft), note)

    def corrections(self) -> Iterator[dict[str, Any]]:
        """A golden case for each decided call in which a reviewer redacted more."""
        with self._store.database.begin() as connection:
            for _, _, case in Notes(connection, self._store.keys, self._key.account).all(notes.c.kind == "correction"):
                yield jsontext.loads(case)

    def _open(self, id: str) -> tuple[Item, Draft]:
        item = self._queue.find(self._key.account, id)
        if item is None:
            raise Conflict(self._queue.ending(self._key.account, id).reason)
        if item.state == "approved":
            raise Conflict("the call is already approved")
        return item, self._queue.open(item)

    def _decide(self, item: Item, draft: Draft, entry: Entry, note: str) -> None:
        case = None
        with suppress(Blocked):  # a call that makes no readable case must still be decided
            case = golden_case(f"review-{item.id}", draft) if draft.corrected else None
        with self._queue.change(item, entry, ("approved", draft) if entry.outcome == "approved" else None) as change:
            kept = Notes(change.connection, self._store.keys, item.account)
            entry.detail = signed(self._key) | ({"note": kept.add(note)} if note.strip() else {})
            if case:
                kept.add(jsontext.dumps(case), "correction")


@contextmanager
def _as_refusal() -> Iterator[None]:
    """What would block a new call leaves a queued one as it was, for the reviewer to try something else."""
    try:
        yield
    except Blocked as problem:
        raise Refused(problem.reason) from None
