"""An SQLite database's file. SQLite itself would take a lost one for a new one, and go on writing to a deleted one."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
import tenacity

from toolveil.errors import ConfigError, StoreError
from toolveil.support.logs import log

SECONDS_TO_WAIT = 5
# SQLite's own measure for a checkpoint. The log's file is cut back to it, so a longer one is due for another.
_LOG_BYTES = 1000 * 4096
_BYTES_BETWEEN_TRIES = 64 * 4096
_SETTINGS = f"""
    PRAGMA secure_delete=ON;
    PRAGMA fullfsync=ON;  -- on macOS, a plain fsync leaves the data in the drive's cache
    PRAGMA wal_autocheckpoint=0;
    PRAGMA journal_size_limit={_LOG_BYTES}
"""


class SQLiteFile:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._marker = self.path.with_name(f"{path.name}-in-use")
        if self._marker.exists() and not (path.exists() and path.stat().st_size):
            raise ConfigError(
                f"the database {self.path} is missing or empty; restore it, or delete {self._marker} to start a new one"
            )
        if not path.exists():
            path.touch(mode=0o600)
        self._inode = path.stat().st_ino
        self._log = f"{self.path.resolve()}-wal"
        self._tried_at = 0

    def engine(self, url: sa.URL) -> sa.Engine:
        options: dict[str, Any] = {"timeout": SECONDS_TO_WAIT, "isolation_level": "IMMEDIATE"}
        engine = sa.create_engine(url, connect_args=options, hide_parameters=True, max_overflow=-1)
        sa.event.listen(engine, "connect", _prepare)
        sa.event.listen(engine, "invalidate", _unlock)
        return engine

    def mark_in_use(self) -> None:
        if not self._marker.exists():
            self._marker.touch(mode=0o600)

    def unusable(self, error: StoreError) -> StoreError:
        """For the operator. Of a read-only folder, SQLite only says that it cannot open the file."""
        problem = error if os.access(self.path.parent, os.W_OK) else f"its folder is read-only ({error})"
        return StoreError(f"cannot use {self.path}: {problem}")

    def check_in_place(self) -> None:
        try:
            inode = self.path.stat().st_ino
        except OSError as error:
            raise StoreError(f"the database's file cannot be reached: {error.strerror}") from None
        if inode != self._inode:
            raise StoreError("the database's file was replaced; restart the gateway")

    def keep_log_short(self) -> None:
        """For after a transaction, which has committed whatever happens here."""
        if (size := self._log_size()) <= _LOG_BYTES:
            self._tried_at = 0
        elif abs(size - self._tried_at) > _BYTES_BETWEEN_TRIES:
            self._tried_at = size
            try:
                self._checkpoint("RESTART", 0.02)
            except (sqlite3.Error, OSError) as error:
                log.warning("checkpoint_failed", error=str(error))

    def empty_log(self) -> bool:
        return not self._log_size() or self._checkpoint("TRUNCATE", 0.1)

    def _log_size(self) -> int:
        try:
            return os.stat(self._log).st_size  # noqa: PTH116 (after every transaction, and a `Path` is slower)
        except OSError:
            return 0

    def _checkpoint(self, mode: str, seconds: float) -> bool:
        """Copy the log into the database. All writers wait for as long as this does. False if it was held up.

        Up to SQLite 3.51.2, a checkpoint corrupts the database if a writer resets the log just as it starts. A writer
        does that only to a log that is wholly copied. So no checkpoint is automatic, they take turns, and each first
        adds a page to the log, which then cannot be reset until this checkpoint is done.
        """
        self.mark_in_use()
        try:
            with closing(_connect(self._marker, seconds)) as turn, closing(_connect(self.path, seconds)) as connection:
                turn.executescript("PRAGMA journal_mode=MEMORY; BEGIN IMMEDIATE")  # a file lock for every system
                connection.executescript(f"{_SETTINGS}; PRAGMA synchronous=NORMAL; PRAGMA user_version=0")
                return not connection.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()[0]
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
                return False
            raise


def _connect(path: Path, seconds: float) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?mode=rw", timeout=seconds, isolation_level=None, uri=True)


# Switching to WAL does not wait for a lock as other statements do, and first starts can race.
@tenacity.retry(
    retry=tenacity.retry_if_exception_message(match="database is locked"),
    wait=tenacity.wait_random(0.01, 0.05),
    stop=tenacity.stop_after_delay(SECONDS_TO_WAIT),
    reraise=True,
)
def _prepare(connection: sqlite3.Connection, _: object) -> None:
    connection.executescript(f"PRAGMA journal_mode=WAL; {_SETTINGS}; PRAGMA synchronous=FULL")


def _unlock(connection: sqlite3.Connection | None, *_: object) -> None:
    """Ctrl-C closes a connection with no rollback, and it keeps its lock while a traceback has its cursor."""
    if connection:
        with suppress(sqlite3.Error):
            connection.rollback()
