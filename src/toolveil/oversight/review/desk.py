"""The reviewer's side of the queue. Nothing here can reach a call's originals."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from toolveil import categories
from toolveil.call import Finding
from toolveil.errors import Blocked, Conflict, Refused
from toolveil.oversight.access import require, signed
from toolveil.oversight.review.closed import Closed, closed_call
from toolveil.oversight.review.golden import golden_case
from toolveil.oversight.review.listing import Listing, listing, next_after
from toolveil.oversight.review.rows import Row, rows_of
from toolveil.payload import jsontext
from toolveil.pipeline.draft import Draft, exact_spans, throwaway_issuer
from toolveil.pipeline.record import sealed_values
from toolveil.pipeline.review_item import Item, Place
from toolveil.pipeline.review_queue import Queue, review_entry
from toolveil.pipeline.selection import Selection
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
    can_undo: bool
    # What this reviewer left with `Desk.keep`.
    typed: Mapping[str, str] = field(repr=False)


class Correction(NamedTuple):
    findings: list[Finding]
    # Where the text can still be read.
    left: int

    def __str__(self) -> str:
        done = f"Redacted in {len(self.findings)} {'place' if len(self.findings) == 1 else 'places'}."
        where = "inside a longer word, in a key or number, or in another field"
        return f"{done} It still stands in {self.left} more: {where}." if self.left else done


class Desk:
    """One reviewer, and their account's calls. Every refusal is a `Refused`, whose text is safe to show.

    A `revision` is the version of the call that she was shown. If it has changed since, nothing is done.
    """

    def __init__(self, store: Store, key: ApiKey) -> None:
        require(key, Role.REVIEWER)
        self._store, self._key, self._queue = store, key, Queue(store)

    def items(self, limit: int | None = None) -> list[Item]:
        return self._queue.items(self._key.account, limit=limit)

    def around(self, place: Place) -> Listing:
        return listing(self._store, self._key.account, place)

    def next_after(self, place: Place) -> str | None:
        return next_after(self._store, self._key.account, place)

    def closed(self, id: str) -> Closed:
        return closed_call(self._store, self._key.account, id)

    def show(self, id: str) -> Shown:
        item, draft = self._open(id)
        scan = draft.scan()
        passed, restored = exact_spans(scan.fields, draft.passed), draft.restored_spans(scan)
        fields = rows_of(scan.payload, draft.placeholder_spans(scan), passed, restored)
        own = draft.can_undo(self._key.id), draft.typed.get(self._key.id, {})
        return Shown(
            item, jsontext.dumps(draft.arguments), fields, draft.findings, tuple(draft.policy.all_categories), *own
        )

    def keep(self, id: str, typed: Mapping[str, str]) -> None:
        """Put a note or marked text aside with its call, for her alone, until the call is decided."""
        item, draft = self._open(id)
        kept = dict(typed) if typed.get("note") or typed.get("text") else {}
        if kept != draft.typed.get(self._key.id, {}):
            draft.typed[self._key.id] = kept
            self._queue.annotate(item, draft)

    def redact(
        self,
        id: str,
        text: str,
        category: str = categories.PERSON_NAME,
        field: int | None = None,
        within: str = "",
        revision: int | None = None,
    ) -> Correction:
        """Replace what the `Selection` of these arguments means."""
        item, draft = self._open(id, revision)
        keys, selection = self._store.keys, Selection(text, category, field, within)
        with _as_refusal():
            issuer = throwaway_issuer(draft.style, keys.hashed)
            findings, originals = draft.redact(selection, issuer, self._key.id, is_checked=item.state == "held")
            correction = Correction(findings, draft.places_left(selection))
        entry = review_entry(item, "redacted", draft, signed(self._key))
        entry.values = sealed_values(keys, id, findings, originals, draft.never_store)
        with self._queue.change(item, entry, (item.state, draft)):
            return correction

    def undo(self, id: str, revision: int | None = None) -> None:
        """Take back the last redaction, if it is hers."""
        item, draft = self._open(id, revision)
        draft.undo(self._key.id)
        with self._queue.change(item, review_entry(item, "undone", draft, signed(self._key)), (item.state, draft)):
            pass

    def approve(self, id: str, note: str = "", revision: int | None = None) -> Item:
        """Run step 7 again, and let the caller collect the call."""
        item, draft = self._open(id, revision)
        if item.state == "blocked":
            raise Refused("this call was blocked and stays blocked; it can only be dismissed")
        if revision is None and set(draft.undone_by) - {self._key.id}:
            raise Conflict("another reviewer has undone a redaction; read the call again, and give its revision")
        with _as_refusal():
            draft.verify()
        draft.earlier, draft.typed = [], {}
        self._decide(item, draft, review_entry(item, "approved", draft), note)
        return item

    def reject(self, id: str, note: str = "", revision: int | None = None) -> Item:
        """Block a held call, or dismiss one that was there for inspection."""
        item, draft = self._open(id, revision)
        self._decide(item, draft, review_entry(item, "rejected" if item.state == "held" else "dismissed", draft), note)
        return item

    def corrections(self) -> Iterator[dict[str, Any]]:
        """A golden case for each decided call in which a reviewer redacted more."""
        with self._store.database.begin() as connection:
            for _, _, case in Notes(connection, self._store.keys, self._key.account).all(notes.c.kind == "correction"):
                yield jsontext.loads(case)

    def _open(self, id: str, revision: int | None = None) -> tuple[Item, Draft]:
        while (item := self._queue.find(self._key.account, id)) and item.state != "approved":
            if revision not in (None, item.version):
                raise Conflict("the call was changed after you opened it, so nothing was done; read it again")
            with suppress(Conflict):
                return item, self._queue.open(item)
        raise Conflict(self.closed(id).reason)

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
