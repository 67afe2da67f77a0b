"""Deleting originals. The chain covers each one's hash, not the original, and a new record says which are gone."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from toolveil import categories
from toolveil.detect.phrases import Phrases, comparable
from toolveil.errors import Blocked, Conflict
from toolveil.oversight.breakglass.originals import JOINED, Scope
from toolveil.payload import Payload, jsontext
from toolveil.pipeline.history.records import Record
from toolveil.pipeline.review_queue import Queue
from toolveil.placeholders import token_category
from toolveil.store import Store
from toolveil.store.chain import Entry
from toolveil.store.history import rewrite_history
from toolveil.store.notes import Notes
from toolveil.store.tables import audit_originals, audit_records, audit_values, notes, same_place, vault_entries
from toolveil.store.vault import start_epoch

_PLACES_PER_RECORD = 1000
_PLACE = (audit_originals.c.chain, audit_originals.c.seq, audit_originals.c.position)
_DELETE = audit_originals.delete().where(*(column == sa.bindparam(f"at_{column.name}") for column in _PLACE))


@dataclass(frozen=True, slots=True)
class Erased:
    originals: int = 0
    vault_entries: int = 0
    held_calls: int = 0
    notes: int = 0


def erase(store: Store, account: str, scope: Scope, detail: Mapping[str, Any]) -> Erased:
    """A scope that is just a person also reaches the other places where the account keeps their values."""
    store.audit.deliver_buffered()
    originals = erase_originals(store, scope.conditions(store.keys, account), detail)
    if not scope.person or scope.call_id or scope.since is not None or scope.until is not None:
        return Erased(originals)
    mentions = _finder(scope.person)
    tokens = _erase_vault_entries(store, account, set(scope.tags(store.keys)))
    erased = set(tokens)
    rewrite_history(store.database, store.keys, lambda text: Record.read(text).without(erased, mentions).written())
    return Erased(
        originals,
        len(tokens),
        _erase_held_calls(store, account, mentions),
        _erase_notes(store, account, mentions),
    )


def erase_originals(store: Store, conditions: Iterable[sa.ColumnElement[bool]], detail: Mapping[str, Any]) -> int:
    """In short transactions, each with its record, so that calls go on meanwhile."""
    query = sa.select(audit_records.c.account, *_PLACE).select_from(JOINED).where(*conditions)
    count = 0
    # One reading throughout: an original that was just deleted may be what puts another into the scope.
    with store.database.begin() as reading:
        for rows in reading.execute(query.execution_options(yield_per=_PLACES_PER_RECORD)).partitions():
            by_account: defaultdict[str, list[list[Any]]] = defaultdict(list)
            for account, *place in rows:
                by_account[account].append(place)
            with store.audit.transaction() as transaction:
                places = [{f"at_{column.name}": getattr(row, column.name) for column in _PLACE} for row in rows]
                transaction.connection.execute(_DELETE, places)
                for account, erased in by_account.items():
                    transaction.entries.append(Entry("erase", "erased", account, detail={**detail, "erased": erased}))
            count += len(rows)
    return count


def _finder(person: Mapping[str, str]) -> Callable[[Any], bool]:
    """Whether a text, or any field of a JSON value, mentions the person."""
    phrases = Phrases()
    for value, category in person.items():
        phrases.add(value, category)
    # A phone is written with and without its prefix, and grouped in any way.
    phones = [comparable(value, name)[-9:] for value, name in person.items() if name == categories.PHONE]

    def mentions(value: Any) -> bool:
        try:
            texts = [place.text for place in Payload(value).fields]
        except Blocked:  # a note can hold anything
            texts = [jsontext.dumps(value)]
        return any(
            any(phrases.find(text)) or any(phone in comparable(text, categories.PHONE) for phone in phones)
            for text in texts
        )

    return mentions


def _erase_vault_entries(store: Store, account: str, tags: set[str]) -> list[str]:
    """A vault's index is its own, so every entry is read. The trail tells which tokens are this account's."""
    keys, entry, value = store.keys, vault_entries.c, audit_values.c
    with store.database.begin() as connection:
        rows = connection.execute(sa.select(vault_entries).execution_options(yield_per=1000))
        theirs = [
            (row.scope, row.token)
            for row in rows
            if keys.tag(keys.decrypt(row.encrypted, row.scope, row.token), token_category(row.token)) in tags
        ]
        used = sa.select(value.placeholder).join(audit_records, same_place(audit_values, audit_records))
        used = used.where(audit_records.c.account == account).distinct()
        tokens: set[str] = set()
        for start in range(0, len(theirs), _PLACES_PER_RECORD):
            part = [token for _, token in theirs[start : start + _PLACES_PER_RECORD]]
            tokens.update(connection.scalars(used.where(value.placeholder.in_(part))))
    ours = [(scope, token) for scope, token in theirs if token in tokens]
    with store.database.begin() as connection:
        start_epoch(connection, (scope for scope, _ in ours))
        deletion = vault_entries.delete()
        return [t for s, t in ours if connection.execute(deletion.where(entry.scope == s, entry.token == t)).rowcount]


def _erase_held_calls(store: Store, account: str, mentions: Callable[[Any], bool]) -> int:
    """A held call has placeholders for what was found, so only one that still names the person is ended."""
    queue, count = Queue(store), 0
    for listed in queue.items(account, ("held", "approved", "blocked")):
        while item := queue.find(account, listed.id):
            with suppress(Conflict):
                if not any(map(mentions, queue.open(item).clear_text())):
                    break
                queue.end(account, item.id, "erased")
                count += 1
    return count


def _erase_notes(store: Store, account: str, mentions: Callable[[Any], bool]) -> int:
    with store.database.begin() as connection:
        kept = Notes(connection, store.keys, account).all()
        ids = [id for id, kind, text in kept if mentions(text if kind == "note" else jsontext.loads(text)["arguments"])]
        for id in ids:
            connection.execute(notes.delete().where(notes.c.id == id))
    return len(ids)
