"""Calls that wait for a person, encrypted. Every change of state commits together with its record."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa

from toolveil.errors import Blocked, Cause, Conflict, Held, NotFound
from toolveil.pipeline.draft import Draft
from toolveil.pipeline.review_item import ITEMS, ORDER, WAITING, Item, State
from toolveil.store import Store
from toolveil.store.audit import Transaction
from toolveil.store.chain import Entry
from toolveil.store.tables import audit_records, checked_id, now, reviews

ENDINGS = {
    "released": "the call was already released, and is released only once",
    "rejected": "a reviewer rejected the call",
    "expired": "the call expired before it was reviewed and collected",
    "timed_out": "no reviewer approved the call in time",
    "withdrawn": "the caller stopped waiting for the review",
    "erased": "the call was erased with a person's data",
    "dismissed": "the call was blocked, and cannot be released",
}

_row = reviews.c


class Queue:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, item: Item, draft: Draft, *entries: Entry) -> None:
        self.expire()
        row = {name: getattr(item, name) for name in Item.__slots__}
        with self._store.audit.transaction() as transaction:
            transaction.connection.execute(
                reviews.insert(), row | {"encrypted": self._encrypt(item, item.state, draft)}
            )
            transaction.entries.extend(entries)

    def items(self, account: str | None, states: tuple[State, ...] = WAITING, limit: int | None = None) -> list[Item]:
        """`None` is every account."""
        self.expire()
        query = ITEMS.where(_row.state.in_(states)).order_by(*ORDER).limit(limit)
        return self._select(query if account is None else query.where(_row.account == account))

    def find(self, account: str, id: str) -> Item | None:
        found = self._select(ITEMS.where(_row.id == checked_id(id, "held call"), _row.account == account))
        if found and found[0].expires_at <= now():
            self.expire()
            return None
        return found[0] if found else None

    def open(self, item: Item) -> Draft:
        with self._store.database.begin() as connection:
            encrypted = connection.scalar(sa.select(_row.encrypted).where(_is(item)))
        if encrypted is None:
            raise _overtaken()
        return self.decrypt(item, encrypted)

    def decrypt(self, item: Item, encrypted: bytes) -> Draft:
        keys = self._store.keys
        draft = Draft.loads(keys.decrypt(encrypted, "review", item.account, item.id, item.state))
        # An earlier release queued these as they were given.
        draft.session_id, draft.trace_id = keys.opaque(draft.session_id), keys.opaque(draft.trace_id)
        return draft

    def ending(self, account: str, id: str) -> Blocked:
        """Why a call is no longer here."""
        record = audit_records.c
        query = sa.select(record.outcome, record.tool).where(
            record.call_id == id, record.account == account, record.kind == "review", record.outcome.in_(ENDINGS)
        )
        with self._store.database.begin() as connection:
            last = connection.execute(query).first()
        if last is None:
            raise NotFound("no held call has that id")
        return _blocked(last.outcome, id, last.tool)

    def take(self, account: str, id: str, waits_until: int | None = None) -> Draft:
        """An approved call, to exactly one caller. Raises `Held` while it waits, and `Blocked` once it is over."""
        while item := self.find(account, id):
            if item.state == "blocked":
                raise _blocked("dismissed", id, item.tool)
            if item.state == "held":
                if waits_until and waits_until < item.deadline:
                    self._update(_row.id == id, waited_until=waits_until)
                held = Held(id)
                held.tool_name = item.tool
                raise held
            with suppress(Conflict):
                draft = self.open(item)
                entry = review_entry(item, "released", draft, draft.gaps)
                entry.values = [(finding, None) for finding in draft.findings]
                with self.change(item, entry):
                    pass
                return draft
        raise self.ending(account, id)

    def stop_waiting(self, account: str, id: str, waits_until: int) -> None:
        self._update(
            (_row.id == id) & (_row.account == account) & (_row.waited_until == waits_until), waited_until=None
        )

    def annotate(self, item: Item, draft: Draft) -> None:
        """For a change to the draft that leaves the call as it is, and so has no record."""
        if not self._update(_is(item), encrypted=self._encrypt(item, item.state, draft)):
            raise _overtaken()

    def end(self, account: str, id: str, outcome: str) -> None:
        """After this the call can never be released, whatever a reviewer did meanwhile."""
        while item := self.find(account, id):
            with suppress(Conflict), self.change(item, review_entry(item, outcome, self.open(item))):
                return

    @contextmanager
    def change(self, item: Item, entry: Entry, to: tuple[State, Draft] | None = None) -> Iterator[Transaction]:
        """Update the row, or without `to` delete it. Raises `Conflict` unless it still is as `item` saw it."""
        statement: sa.Update | sa.Delete = reviews.delete()
        if to:
            statement = reviews.update().values(
                state=to[0], version=item.version + 1, encrypted=self._encrypt(item, *to)
            )
        with self._store.audit.transaction() as transaction:
            if not transaction.connection.execute(statement.where(_is(item), _row.expires_at > now())).rowcount:
                raise _overtaken()
            yield transaction
            transaction.entries.append(entry)
        if not to:
            self._store.vaults.scrub()

    def expire(self) -> int:
        """Delete every account's calls whose time is up."""
        is_due = _row.expires_at <= now()
        if not self._select(ITEMS.where(is_due).limit(1)):
            return 0
        with self._store.audit.transaction() as transaction:
            rows = transaction.connection.execute(reviews.delete().where(is_due).returning(*ITEMS.selected_columns))
            for item in (Item(*row) for row in rows):
                transaction.entries.append(review_entry(item, "dismissed" if item.state == "blocked" else "expired"))
        self._store.vaults.scrub()
        return len(transaction.entries)

    def _update(self, which: sa.ColumnElement[bool], **values: Any) -> int:
        with self._store.database.begin() as connection:
            return connection.execute(reviews.update().where(which).values(values)).rowcount

    def _select(self, query: sa.Select[*tuple[Any, ...]]) -> list[Item]:
        with self._store.database.begin() as connection:
            return [Item(*row) for row in connection.execute(query)]

    def _encrypt(self, item: Item, state: State, draft: Draft) -> bytes:
        # With the state in the scope, editing the row approves nothing.
        return self._store.keys.encrypt(draft.dumps(), "review", item.account, item.id, state)


def review_entry(
    item: Item, outcome: str, draft: Draft | None = None, detail: Mapping[str, Any] | None = None
) -> Entry:
    session_id, trace_id = (draft.session_id, draft.trace_id) if draft else ("", "")
    return Entry("review", outcome, item.account, item.tool, item.id, session_id, trace_id, detail or {})


def _is(item: Item) -> sa.ColumnElement[bool]:
    return (_row.id == item.id) & (_row.version == item.version)


def _overtaken() -> Conflict:
    return Conflict("someone else has just changed or decided this call, or its time is up")


def _blocked(ending: str, id: str, tool_name: str) -> Blocked:
    problem = Blocked(ENDINGS[ending], Cause.REVIEW)
    problem.call_id, problem.tool_name = id, tool_name
    return problem
