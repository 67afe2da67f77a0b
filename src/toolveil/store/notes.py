"""Free text that can name a person: reasons, notes and corrections. It stays out of the chain, so it can be erased."""

import secrets
from collections.abc import Iterator
from typing import Literal

import sqlalchemy as sa

from toolveil.errors import Refused
from toolveil.store.keys import Keyring
from toolveil.store.tables import notes, now

Kind = Literal["note", "correction"]
_LONGEST_NOTE = 2000


class Notes:
    def __init__(self, connection: sa.Connection, keys: Keyring, account: str) -> None:
        self._connection, self._keys, self._account = connection, keys, account

    def add(self, text: str, kind: Kind = "note") -> str:
        """The id by which a record refers to it."""
        if kind == "note" and len(text) > _LONGEST_NOTE:
            raise Refused(f"a note or reason is at most {_LONGEST_NOTE} characters")
        id = secrets.token_hex(12)
        row = {"id": id, "account": self._account, "kind": kind, "at": now()}
        self._connection.execute(notes.insert(), row | {"encrypted": self._keys.encrypt(text, "note", id)})
        return id

    def read(self, id: str) -> str:
        return next((text for _, _, text in self.all(notes.c.id == id)), "(erased)")

    def all(self, *conditions: sa.ColumnElement[bool]) -> Iterator[tuple[str, Kind, str]]:
        query = sa.select(notes).where(notes.c.account == self._account, *conditions).order_by(notes.c.at)
        for row in self._connection.execute(query):
            yield row.id, row.kind, self._keys.decrypt(row.encrypted, "note", row.id)
