"""The connection to SQLite or PostgreSQL."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from toolveil.errors import ConfigError, StoreError
from toolveil.store import postgres
from toolveil.store.sqlite_file import SQLiteFile
from toolveil.store.tables import Batch, api_keys, metadata, store_facts
from toolveil.support import forks

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql

_COMMIT_MODE = "toolveil_durable"
# `executemany` gives up the GIL for each row, and waiting to get it back would keep SQLite locked for other workers.
_ROWS_PER_INSERT = 24
_WRITTEN_BY_CALLS = ("vaults", "vault_entries", "audit_records", "audit_values", "audit_originals")
# In a forked child: the parent's connections, which it must neither use nor close, and the files that they have open.
_inherited_pools: list[sa.Pool] = []
_inherited_files: set[Path] = set()


@cache
def _insert_into(table: str, mark: str, rows: int) -> str:
    columns = metadata.tables[table].columns.keys()
    marks = ", ".join([f"({', '.join(mark for _ in columns)})"] * rows)
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES {marks} ON CONFLICT DO NOTHING"


class Database:
    def __init__(self, address: str | sa.URL) -> None:
        try:
            url = sa.make_url(address)
        except (sa.exc.ArgumentError, ValueError):
            raise ConfigError(
                "the database address must look like postgresql://user@host/name or sqlite:///file"
            ) from None
        self.is_sqlite = url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:")
        self.file = SQLiteFile(Path(url.database or "")) if self.is_sqlite else None
        self._engine = self.file.engine(url) if self.file else postgres.engine(url)
        self._failures: tuple[type[Exception], ...] = (sa.exc.SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error)
        forks.register(before=self._before_fork, in_child=self._after_fork)

    def close(self) -> None:
        with forks.postponed():
            self._engine.dispose()

    def insert(self, table: sa.Table) -> "sqlite.Insert | postgresql.Insert":
        """An insert that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        if self.is_sqlite:
            return sqlite.insert(table)
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)

    def set_fact(self, name: str, value: str) -> None:
        insert = self.insert(store_facts).values(name=name, value=value)
        with self.begin() as connection:
            connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_={"value": value}))

    def fact(self, name: str) -> str | None:
        with self.begin() as connection:
            return connection.scalars(sa.select(store_facts.c.value).where(store_facts.c.name == name)).first()

    @contextmanager
    def begin(self, *, durable: bool = True) -> Iterator[sa.Connection]:
        """A transaction, whose failures are `StoreError`.

        Without `durable`, SQLite's commit outlives the process but not a power cut, until the next durable one.
        """
        with self._access(), self._engine.begin() as connection:
            self._set_commit_mode(connection.connection, durable)
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """Several reads that see the same moment."""
        with self.begin() as connection:
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else postgres.BEGIN_SNAPSHOT)
            yield connection

    def add_rows(self, batch: Batch, *, durable: bool = True) -> None:
        """`add_rows_within` a transaction of their own."""
        # Closing rolls back what is not committed.
        with self._access(), closing(self._engine.raw_connection()) as connection:
            self._set_commit_mode(connection, durable)
            self.add_rows_within(connection, batch)
            connection.commit()

    def add_rows_within(self, connection: sa.PoolProxiedConnection, batch: Batch) -> None:
        """Insert those rows that are not there yet. Every call waits for this, so it goes straight to the driver."""
        with closing(connection.cursor()) as cursor:
            for table, rows in batch.items():
                for start in range(0, len(rows), _ROWS_PER_INSERT):
                    part = rows[start : start + _ROWS_PER_INSERT]
                    statement = _insert_into(table, "?" if self.is_sqlite else "%s", len(part))
                    cursor.execute(statement, list(chain.from_iterable(part)))

    def empty_log(self) -> bool:
        """Empty SQLite's log, which holds the pages as they were. False if another connection is in the way."""
        with self._access():
            return self.file.empty_log() if self.file else True

    def check_can_write(self) -> None:
        """Raises `StoreError` if calls would fail or wait. SQLite is only read, since a write there holds up all."""
        with self.begin() as connection:
            connection.execute(sa.select(api_keys.c.id).limit(1))
            if not self.is_sqlite:
                nothing = (f"INSERT INTO {name} SELECT * FROM {name} WHERE false" for name in _WRITTEN_BY_CALLS)
                connection.exec_driver_sql("; ".join(["SET LOCAL lock_timeout = '2s'", *nothing]))

    @contextmanager
    def _access(self) -> Iterator[None]:
        if self.file:
            self.file.check_in_place()
            if self.file.path in _inherited_files:
                raise StoreError("this process was forked in the middle of a transaction, so it cannot use SQLite")
        try:
            with forks.postponed():
                yield
                if self.file:
                    self.file.keep_log_short()
        except AssertionError as error:  # what SQLAlchemy makes of Ctrl-C during a commit
            if isinstance(error.__context__, KeyboardInterrupt):
                raise error.__context__ from None
            raise
        except self._failures as error:
            # The driver's first line. SQLAlchemy's own text adds the statement.
            lines = str(getattr(error, "orig", error)).strip().splitlines()
            raise StoreError(f"the database failed: {lines[0] if lines else type(error).__name__}") from None

    def _set_commit_mode(self, connection: sa.PoolProxiedConnection, durable: bool) -> None:
        if self.is_sqlite and connection.info.get(_COMMIT_MODE, True) != durable:
            connection.info[_COMMIT_MODE] = None  # unknown, should this be interrupted
            connection.cursor().execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
            connection.info[_COMMIT_MODE] = durable

    def _connections(self) -> tuple[int, int]:
        """How many are in use, and how many are idle."""
        pool = self._engine.pool
        assert isinstance(pool, sa.QueuePool)
        return pool.checkedout(), pool.checkedin()

    def _before_fork(self) -> None:
        """A child that inherits an open SQLite file believes that it holds its locks, and its writes can be lost."""
        in_use, _ = self._connections()
        if self.is_sqlite and not in_use:
            self.close()  # connections are made again on demand

    def _after_fork(self) -> None:
        if self.file and any(self._connections()):
            _inherited_files.add(self.file.path)
        _inherited_pools.append(self._engine.pool)
        self._engine.dispose(close=False)
