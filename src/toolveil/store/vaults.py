"""Opens vaults, and deletes what has expired in them."""

import threading
from contextlib import suppress

import sqlalchemy as sa

from toolveil.errors import StoreError
from toolveil.store.audit import AuditLog
from toolveil.store.database import Database
from toolveil.store.keys import Keyring
from toolveil.store.sqlite_file import SECONDS_TO_WAIT
from toolveil.store.tables import history, now, vault_entries, vaults
from toolveil.store.vault import IS_EXPIRED, MAX_TTL, Life, Vault, empty, microseconds
from toolveil.support import forks
from toolveil.support.logs import log

_SECONDS_BETWEEN_PURGES = 30
_VAULTS_PER_PURGE = 500
_ROWS_PER_PURGE = 5000
_DAYS_UNUSED = 30
_LONGEST_RETENTION = 36500  # days

_LAPSED = sa.select(vault_entries.c.tag).where(vault_entries.c.expires_at <= sa.bindparam("now")).limit(_ROWS_PER_PURGE)
_DROP_LAPSED = sa.delete(vault_entries).where(vault_entries.c.tag.in_(_LAPSED.with_for_update(skip_locked=True)))
_OLD_HISTORY = sa.select(history.c.scope, history.c.key).where(history.c.expires_at <= sa.bindparam("now"))
_OLD_HISTORY = _OLD_HISTORY.limit(_ROWS_PER_PURGE)
_DROP_OLD_HISTORY = sa.delete(history).where(
    sa.tuple_(history.c.scope, history.c.key).in_(_OLD_HISTORY.with_for_update(skip_locked=True))
)
_EXPIRED = sa.select(vaults.c.scope).where(IS_EXPIRED).limit(_VAULTS_PER_PURGE)
_DROP_EXPIRED = (
    sa.delete(vaults)
    .returning(vaults.c.scope)
    .where(vaults.c.scope.in_(_EXPIRED.with_for_update(skip_locked=True)), IS_EXPIRED)
)


class Vaults:
    """Opens vaults. Deletes the expired ones at the start, and then regularly once any is in use."""

    _purger: threading.Thread | None

    def __init__(self, database: Database, keys: Keyring, audit: AuditLog) -> None:
        self.database, self.keys, self.audit = database, keys, audit
        self.needs_scrub = True  # a process that crashed may have left one undone
        self._forget_purger()
        forks.register(in_child=self._forget_purger)
        self._try_to_purge()

    def open(self, account: str, policy: str, vault_id: str, ttl: float | None = None) -> Vault:
        if ttl is not None and not 0 < ttl <= MAX_TTL:
            raise ValueError(f"a vault's ttl is above 0 and at most {MAX_TTL} seconds")
        self.keep_purged()
        return Vault(self, self.keys.digest("vault", account, policy, vault_id).hex()[:32], ttl)

    def open_lasting(self, account: str, policy: str, name: str, retention_days: float | None) -> Vault:
        """A vault that no conversation ends, so each token expires by itself. No id given to `open` reaches it."""
        self.keep_purged()
        days = (_DAYS_UNUSED, retention_days or _LONGEST_RETENTION)
        life = Life(*(microseconds(min(count, _LONGEST_RETENTION) * 86400) for count in days))
        return Vault(self, self.keys.digest("lasting vault", account, policy, name).hex()[:32], None, life)

    def keep_purged(self) -> None:
        if not self._purger:
            purger = threading.Thread(target=self._purge_regularly, name="toolveil-vault", daemon=True)
            purger.start()
            self._purger = purger

    def purge(self) -> None:
        while self._drop_some_expired() or self._drop_some_lapsed():
            self.needs_scrub = True
        if self.needs_scrub:
            self.needs_scrub = False  # first, so that a deletion during the scrub is not forgotten
            is_done = False
            try:
                is_done = self.database.empty_log()
            finally:
                if not is_done:
                    self.needs_scrub = True

    def scrub(self) -> None:
        """Rows that were deleted, from any table, leave SQLite's log too: now, or with a later purge."""
        self.needs_scrub = True
        with suppress(StoreError):  # the deletion has committed, and must be reported as made
            self.purge()
        if self.needs_scrub:
            self.keep_purged()

    def close(self) -> None:
        self._closed.set()
        if self._purger and self._purger is not threading.current_thread():
            self._purger.join(SECONDS_TO_WAIT)
            self._try_to_purge()

    def _forget_purger(self) -> None:
        self._closed = threading.Event()
        self._purger = None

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
            empty(connection, expired)
        return bool(expired)

    def _drop_some_lapsed(self) -> bool:
        """The same, for tokens and history that expire by themselves."""
        with self.database.begin() as connection:
            at = {"now": now()}
            return any(
                connection.scalars(lapsed, at).all() and connection.execute(drop, at).rowcount
                for lapsed, drop in ((_LAPSED, _DROP_LAPSED), (_OLD_HISTORY, _DROP_OLD_HISTORY))
            )
