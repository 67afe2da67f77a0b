"""An SQLite database's file. SQLite itself would take a lost one for a new one, and go on writing to a deleted one."""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
import tenacity

from toolveil.errors import ConfigError, StoreError

SECONDS_TO_WAIT = 5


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


# Switching to WAL does not wait for a lock as other statements do, and first starts can race.
@tenacity.retry(
    retry=tenacity.retry_if_exception_message(match="database is locked"),
    wait=tenacity.wait_random(0.01, 0.05),
    stop=tenacity.stop_after_delay(SECONDS_TO_WAIT),
    reraise=True,
)
def _prepare(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute("PRAGMA secure_delete=ON")


def _unlock(connection: sqlite3.Connection | None, *_: object) -> None:
    """Ctrl-C closes a connection with no rollback, and it keeps its lock while a traceback has its cursor."""
    if connection:
        with suppress(sqlite3.Error):
            connection.rollback()
