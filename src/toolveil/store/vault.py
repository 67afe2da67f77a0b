"""Tokens and their values, encrypted in the database, so that a session can outlive its process."""

import threading
from collections.abc import Callable, Collection, Container, Iterator
from contextlib import contextmanager
from itertools import islice

import sqlalchemy as sa

from toolveil.errors import StoreError
from toolveil.logs import log
from toolveil.placeholders import Values, new_token
from toolveil.store.audit import AuditLog
from toolveil.store.chain import Entry
from toolveil.store.database import Database
from toolveil.store.keys import Keyring
from toolveil.store.tables import now, vault_entries, vaults

DEFAULT_TTL = 3600
MAX_TTL = 366 * 86400
_SECONDS_BETWEEN_PURGES = 30
_PARAMETERS_PER_QUERY = 5000
_VAULTS_PER_PURGE = 500
_MOST_COLLISIONS = 5

_entry = vault_entries.c
_IS_LIVE = sa.exists().where(vaults.c.scope == sa.bindparam("vault"), vaults.c.expires_at > sa.bindparam("now"))
_IN_LIVE_VAULT = (_entry.scope == sa.bindparam("vault")) & _IS_LIVE
_CHOSEN = _IN_LIVE_VAULT & _entry.token.in_(sa.bindparam("keys", expanding=True))
_READ_ALL = sa.select(_entry.token, _entry.encrypted).where(_IN_LIVE_VAULT)
_READ = sa.select(_entry.token, _entry.encrypted).where(_CHOSEN)
_CONSUME = sa.delete(vault_entries).where(_CHOSEN).returning(_entry.token, _entry.encrypted)
_TOKENS_BY_TAG = sa.select(_entry.tag, _entry.token).where(_entry.tag.in_(sa.bindparam("keys", expanding=True)))
_EMPTY = sa.delete(vault_entries).where(_entry.scope.in_(sa.bindparam("keys", expanding=True)))
_IS_EXPIRED = vaults.c.expires_at <= sa.bindparam("now")
_IS_THIS = vaults.c.scope == sa.bindparam("vault")
_EXPIRED = sa.select(vaults.c.scope).where(_IS_EXPIRED).limit(_VAULTS_PER_PURGE)
_DROP = sa.delete(vaults).returning(vaults.c.scope)
_DROP_IF_EXPIRED = _DROP.where(_IS_THIS, _IS_EXPIRED)
# Whoever changes a vault locks its row first, so writers of one vault take turns and cannot deadlock.
_LOCK = sa.select(vaults.c.scope).where(_IS_THIS).with_for_update()
_DROP_EXPIRED = _DROP.where(vaults.c.scope.in_(_EXPIRED.with_for_update(skip_locked=True)), _IS_EXPIRED)


def _in_parts(keys: Collection[str]) -> Iterator[list[str]]:
    remaining = iter(list(keys))
    while part := list(islice(remaining, _PARAMETERS_PER_QUERY)):
        yield part


class Vaults:
    """Opens vaults. Deletes the expired ones at the start, and then regularly once any is in use."""

    def __init__(self, database: Database, keys: Keyring, audit: AuditLog) -> None:
        self.database, self.keys, self.audit = database, keys, audit
        insert = database.insert(vaults)
        self.renew = insert.on_conflict_do_update(
            index_elements=["scope"], set_={"expires_at": insert.excluded.expires_at}
        )
        self.add = database.insert(vault_entries).on_conflict_do_nothing().returning(_entry.tag, _entry.token)
        self.needs_scrub = True  # a process that crashed may have left one undone
        self._closed = threading.Event()
        self._purger: threading.Thread | None = None
        self._try_to_purge()

    def open(self, account: str, policy: str, vault_id: str, ttl: float = DEFAULT_TTL) -> "Vault":
        if not 0 < ttl <= MAX_TTL:
            raise ValueError(f"a vault's ttl is above 0 and at most {MAX_TTL} seconds")
        self.keep_purged()
        return Vault(self, self.keys.digest("vault", account, policy, vault_id).hex()[:32], ttl)

    def keep_purged(self) -> None:
        if not (self._purger and self._purger.is_alive()):  # after a fork it is not
            purger = threading.Thread(target=self._purge_regularly, name="toolveil-vault", daemon=True)
            purger.start()
            self._purger = purger

    def purge(self) -> None:
        while self._drop_some_expired():
            self.needs_scrub = True
        if self.needs_scrub:
            self.needs_scrub = False  # first, so that a deletion during the scrub is not forgotten
            is_done = False
            try:
                is_done = self._scrub()
            finally:
                if not is_done:
                    self.needs_scrub = True

    def close(self) -> None:
        self._closed.set()
        if self._purger and self._purger.is_alive():
            self._purger.join()
            self._try_to_purge()

    def _purge_regularly(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_PURGES):
            self._try_to_purge()

    def _try_to_purge(self) -> None:
        try:
            self.purge()
        except StoreError as error:
            log.warning("vault_not_purged", error=str(error))

    def _drop_some_expired(self) -> bool:
        """A few at a time, and only after a read has found some: SQLite has one write lock for everyone."""
        with self.database.begin() as connection:
            if not connection.scalars(_EXPIRED, {"now": now()}).all():
                return False
            expired = connection.scalars(_DROP_EXPIRED, {"now": now()}).all()
            connection.execute(_EMPTY, {"keys": expired})
        return bool(expired)

    def _scrub(self) -> bool:
        """Empty SQLite's log, which holds the pages as they were. False if a reader still needs it."""
        if not self.database.is_sqlite:
            return True
        with self.database.begin() as connection:
            usual_wait = connection.exec_driver_sql("PRAGMA busy_timeout").scalar()
            connection.exec_driver_sql("PRAGMA busy_timeout=100")  # all writers wait for as long as this does
            try:
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout={usual_wait}")


class Vault:
    """One account's, policy's and id's tokens. It expires `ttl` seconds after a value was last redacted into it."""

    def __init__(self, owner: Vaults, scope: str, ttl: float) -> None:
        self._owner, self._keys, self._scope, self._ttl = owner, owner.keys, scope, ttl
        # The last `contents`, which a session asks for before every call. A token's value never changes.
        self._opened: dict[str, str] = {}

    def _where(self) -> dict[str, object]:
        return {"vault": self._scope, "now": now()}

    def _decrypted(self, rows: sa.Result[str, bytes]) -> dict[str, str]:
        opened = self._opened
        return {token: opened.get(token) or self._keys.decrypt(data, self._scope, token) for token, data in rows.all()}

    def contents(self) -> dict[str, str]:
        with self._owner.database.begin(durable=False) as connection:
            self._opened = self._decrypted(connection.execute(_READ_ALL, self._where()))
        return dict(self._opened)

    def issue(self, values: Values, present: Container[str]) -> dict[str, str]:
        unissued = {self._keys.digest("vault tag", self._scope, value).hex()[:32]: value for value in values}
        tokens = {}
        # The call's audit record follows, and its sync takes this commit to disk too.
        with self._owner.database.begin(durable=False) as connection:
            if connection.execute(_DROP_IF_EXPIRED, self._where()).first():
                connection.execute(_EMPTY, {"keys": [self._scope]})
                self._owner.needs_scrub = True
            connection.execute(self._owner.renew, {"scope": self._scope, "expires_at": now() + int(self._ttl * 1e6)})
            for _ in range(_MOST_COLLISIONS):
                for part in _in_parts(unissued):
                    for tag, token in connection.execute(_TOKENS_BY_TAG, {"keys": part}):
                        tokens[unissued.pop(tag)] = token
                rows = [self._row(tag, value, new_token(values[value], present)) for tag, value in unissued.items()]
                for tag, token in connection.execute(self._owner.add, rows) if rows else ():
                    tokens[unissued.pop(tag)] = token
                if not unissued:
                    return tokens
        raise StoreError("the vault could not issue a token")

    def _row(self, tag: str, value: str, token: str) -> dict[str, object]:
        encrypted = self._keys.encrypt(value, self._scope, token)
        return {"scope": self._scope, "token": token, "tag": tag, "encrypted": encrypted}

    @contextmanager
    def redeem(
        self, tokens: Collection[str], consume: bool, entry: Callable[[Collection[str]], Entry]
    ) -> Iterator[dict[str, str]]:
        """The values of those tokens that are here. If the block raises, nothing is consumed."""
        with self._owner.audit.transaction() as transaction:
            values: dict[str, str] = {}
            if consume and not self._owner.database.is_sqlite:
                transaction.connection.execute(_LOCK, self._where())
            for part in _in_parts(tokens):
                rows = transaction.connection.execute(_CONSUME if consume else _READ, self._where() | {"keys": part})
                values |= self._decrypted(rows)
            yield values
            transaction.entries.append(entry(values))
        if consume and values:
            self._owner.needs_scrub = True
