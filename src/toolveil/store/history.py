"""What became of each piece of a conversation, encrypted, so that every process sends it again with the same bytes."""

from collections.abc import Callable, Collection, Mapping

import sqlalchemy as sa

from toolveil.store.database import Database
from toolveil.store.keys import Keyring
from toolveil.store.tables import history, now
from toolveil.store.vault import Vault, rows_for, start_epoch

_row = history.c
_READ = sa.select(_row.key, _row.encrypted, _row.expires_at).where(
    _row.scope == sa.bindparam("vault"),
    _row.key.in_(sa.bindparam("keys", expanding=True)),
    _row.expires_at > sa.bindparam("now"),
)
_UPSERT = """
    INSERT INTO history (scope, key, encrypted, expires_at) VALUES (:vault, :key, :encrypted, :until)
    ON CONFLICT (scope, key) DO UPDATE SET encrypted = excluded.encrypted, expires_at = excluded.expires_at
    WHERE :replaces OR history.expires_at <= :now
"""
_WRITE = sa.text(_UPSERT)


class History:
    """A vault's rows of text. Each expires by itself, and all go with the vault."""

    def __init__(self, database: Database, keys: Keyring, vault: Vault) -> None:
        self._database, self._keys, self._scope = database, keys, vault.scope
        self.lifetime = vault.lifetime

    def key(self, *parts: str) -> str:
        return self._keys.digest("history", self._scope, *parts).hex()[:32]

    def read(self, keys: Collection[str]) -> dict[str, tuple[str, int]]:
        """Each row's text, and when it expires."""
        if not keys:
            return {}
        with self._database.begin(durable=False) as connection:
            rows = rows_for(connection, _READ, keys, vault=self._scope, now=now())
        return {key: (self._keys.decrypt(data, "history", self._scope, key), until) for key, data, until in rows}

    def write(self, texts: Mapping[str, str], *, unless_there: Collection[str] = ()) -> None:
        if not texts:
            return
        common = {"vault": self._scope, "now": now(), "until": now() + self.lifetime}
        rows = [
            common | {"key": key, "encrypted": self._keys.encrypt(text, "history", self._scope, key)}
            | {"replaces": key not in unless_there}
            for key, text in sorted(texts.items())  # writers that lock in one order cannot deadlock
        ]  # fmt: skip
        with self._database.begin(durable=False) as connection:
            connection.execute(_WRITE, rows)


def rewrite_history(database: Database, keys: Keyring, change: Callable[[str], str]) -> None:
    """Every row of every vault."""
    with database.begin() as connection:
        rows = connection.execute(sa.select(history).execution_options(yield_per=1000))
        texts = ((row.scope, row.key, keys.decrypt(row.encrypted, "history", row.scope, row.key)) for row in rows)
        changed = [(scope, key, new) for scope, key, text in texts if (new := change(text)) != text]
    with database.begin() as connection:
        start_epoch(connection, {scope for scope, _, _ in changed})
        for scope, key, text in changed:
            row = history.update().where(_row.scope == scope, _row.key == key)
            connection.execute(row.values(encrypted=keys.encrypt(text, "history", scope, key)))
