"""Finding the originals in a scope without opening any, and opening just those."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from toolveil import categories
from toolveil.detect.phrases import comparable
from toolveil.errors import Refused
from toolveil.store import Store
from toolveil.store.keys import Keyring, unseal
from toolveil.store.tables import audit_originals, audit_records, audit_values, same_place, show_time

_record, _value, _original = audit_records.c, audit_values.c, audit_originals.c
JOINED = audit_originals.join(audit_records, same_place(audit_originals, audit_records)).join(
    audit_values, same_place(audit_originals, audit_values)
)


@dataclass(frozen=True, slots=True)
class Scope:
    """Each part that is given narrows it."""

    call_id: str = ""
    since: int | None = None
    until: int | None = None
    # One person's emails, phones and names, each with its category.
    person: Mapping[str, str] = field(default_factory=dict, repr=False)
    # Also the other originals of the calls that hold one of those, such as the same person's address.
    whole_calls: bool = False

    def check(self) -> None:
        if not (self.call_id or self.person or self.since is not None):
            raise Refused("a request needs a scope: a call, a time range with a start, or a person")
        if self.call_id and not re.fullmatch(r"[0-9a-f]{32}", self.call_id):
            raise Refused("a call's id is 32 hexadecimal digits")
        if self.since is not None and self.until is not None and self.since >= self.until:
            raise Refused("the time range ends before it starts")
        if not all(comparable(value, category) for value, category in self.person.items()):
            raise Refused("an email, phone or name is empty")

    def tags(self, keys: Keyring) -> list[str]:
        return sorted({keys.tag(value, category) for value, category in self.person.items()})

    def recorded(self, keys: Keyring) -> dict[str, Any]:
        """For the trail, which knows a person only by their tags."""
        parts = {"call_id": self.call_id, "since": self.since, "until": self.until, "person": self.tags(keys)}
        return {name: part for name, part in (parts | {"whole_calls": self.whole_calls}).items() if part}

    def conditions(self, keys: Keyring, account: str) -> Iterator[sa.ColumnElement[bool]]:
        """On `JOINED`."""
        yield _record.account == account
        if self.call_id:
            yield _record.call_id == self.call_id
        if self.since is not None:
            yield _record.at >= self.since
        if self.until is not None:
            yield _record.at < self.until
        if self.person:
            is_theirs = sa.or_(*(_is_value(keys, value, category) for value, category in self.person.items()))
            their_calls = sa.select(_record.call_id).select_from(JOINED).where(is_theirs).correlate(None)
            yield _record.call_id.in_(their_calls) if self.whole_calls else is_theirs


def _is_value(keys: Keyring, value: str, category: str) -> sa.ColumnElement[bool]:
    has_tag = _original.tag == keys.tag(value, category)
    # A phone's tag covers nine digits, which may be all of someone else's SSN.
    return has_tag & (_value.category == category) if category == categories.PHONE else has_tag


class Opened(NamedTuple):
    time: str
    call_id: str
    tool: str
    outcome: str
    category: str
    path: str
    placeholder: str
    action: str
    value: str | None
    # Why there is no value.
    problem: str

    def __repr__(self) -> str:
        return f"Opened(call_id={self.call_id!r}, category={self.category!r})"


def _query(store: Store, account: str, scope: Scope, at: int, *columns: Any) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*columns).select_from(JOINED).where(*scope.conditions(store.keys, account), _record.at <= at)


def survey(store: Store, account: str, scope: Scope, at: int) -> dict[str, int]:
    """How many originals the scope held at that time, by the id of the key that they are sealed to."""
    query = _query(store, account, scope, at, _original.key_id, sa.func.count()).group_by(_original.key_id)
    with store.database.begin() as connection:
        return {row[0]: row[1] for row in connection.execute(query)}


def open_originals(
    store: Store, account: str, scope: Scope, at: int, private_keys: Mapping[str, X25519PrivateKey]
) -> Iterator[Opened]:
    facts = [_record.call_id, _record.tool, _record.outcome]
    facts += [_value.category, _value.path, _value.placeholder, _value.action]
    query = _query(store, account, scope, at, _record.at, _original.key_id, _original.sealed, *facts)
    query = query.order_by(_record.at, _record.chain, _record.seq, _value.position).execution_options(yield_per=1000)
    with store.database.begin() as connection:
        for written_at, key_id, sealed, call_id, *rest in connection.execute(query):
            value, problem = None, ""
            try:
                value = unseal(sealed, call_id, private_keys[key_id])
            except KeyError:
                problem = f"needs the private key {key_id}"
            except (InvalidTag, ValueError):
                problem = "the sealed value was altered"
            yield Opened._make((show_time(written_at), call_id, *rest, value, problem))
