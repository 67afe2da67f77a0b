"""The connection to SQLite or PostgreSQL, with the schema brought up to date."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
import tenacity
from sqlalchemy.dialects import sqlite

from toolveil.errors import ConfigError, StoreError
from toolveil.store.tables import metadata

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql

_MIGRATIONS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = 0x746F6F6C
_SECONDS_TO_WAIT = 5
_COMMIT_MODE = "toolveil_durable"
_ONE_MIGRATION_AT_A_TIME = threading.Lock()  # Alembic keeps its context in a global
_DATABASES: "weakref.WeakSet[Database]" = weakref.WeakSet()

Rows = Mapping[str, Sequence[Mapping[str, Any]]]


def _before_fork() -> None:
    """A child that inherits an open SQLite file believes that it holds its locks, and its writes can be lost."""
    for database in list(_DATABASES):
        if database.is_sqlite:
            database.close()  # connections are made again on demand


def _in_child() -> None:
    for database in list(_DATABASES):
        database._engine.dispose(close=False)  # the sockets are the parent's


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)


def describe(error: BaseException) -> str:
    """The driver's first line. SQLAlchemy's own text adds the statement."""
    lines = str(getattr(error, "orig", error)).strip().splitlines()
    return lines[0] if lines else type(error).__name__


# Switching to WAL does not wait for a lock as other statements do, and first starts can race.
@tenacity.retry(
    retry=tenacity.retry_if_exception_message(match="database is locked"),
    wait=tenacity.wait_random(0.01, 0.05),
    stop=tenacity.stop_after_delay(_SECONDS_TO_WAIT),
    reraise=True,
)
def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute("PRAGMA secure_delete=ON")


def _engine(address: str) -> sa.Engine:
    try:
        url = sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        raise ConfigError("the database address must look like postgresql://user@host/name or sqlite:///file") from None
    if url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:":
        if not Path(url.database).exists():
            Path(url.database).touch(mode=0o600)
        options: dict[str, Any] = {"timeout": _SECONDS_TO_WAIT, "isolation_level": "IMMEDIATE"}
        engine = sa.create_engine(url, connect_args=options, hide_parameters=True, max_overflow=-1)
        sa.event.listen(engine, "connect", _prepare_sqlite)
        return engine
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise ConfigError("the database must be PostgreSQL or an SQLite file")
    options = {"connect_timeout": _SECONDS_TO_WAIT, "tcp_user_timeout": 2000 * _SECONDS_TO_WAIT}
    options = {name: value for name, value in options.items() if name not in url.query}
    try:
        url = url.set(drivername="postgresql+psycopg")
        return sa.create_engine(url, connect_args=options, hide_parameters=True, pool_pre_ping=True)
    except ImportError:
        raise ConfigError("PostgreSQL needs toolveil's postgres extra") from None


class Database:
    def __init__(self, address: str) -> None:
        self._engine = _engine(address)
        self.is_sqlite = self._engine.dialect.name == "sqlite"
        self._failures: tuple[type[Exception], ...] = (sa.exc.SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error)
        self._inserts: dict[str, str] = {}
        _DATABASES.add(self)
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._engine.dispose()

    def insert(self, table: sa.Table) -> "sqlite.Insert | postgresql.Insert":
        """An insert that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        if self.is_sqlite:
            return sqlite.insert(table)
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)

    @contextmanager
    def begin(self, *, durable: bool = True) -> Iterator[sa.Connection]:
        """A transaction, whose failures are `StoreError`.

        Without `durable`, SQLite's commit outlives the process but not a power cut, until the next durable one.
        """
        try:
            with self._engine.begin() as connection:
                self._set_commit_mode(connection.connection, durable)
                yield connection
        except self._failures as error:
            raise StoreError(f"the database failed: {describe(error)}") from None

    def add_rows(self, batch: Rows, *, durable: bool = True, within: sa.Connection | None = None) -> None:
        """Insert those rows that are not there yet, in a transaction of their own or `within` one.

        Every call waits for this, so it hands compiled statements straight to the driver.
        """
        try:
            if within:
                self._execute_inserts(within.connection, batch)
                return
            with closing(self._engine.raw_connection()) as connection:  # closing rolls back what is not committed
                self._set_commit_mode(connection, durable)
                self._execute_inserts(connection, batch)
                connection.commit()
        except self._failures as error:
            raise StoreError(f"the database failed: {describe(error)}") from None

    def _execute_inserts(self, connection: sa.PoolProxiedConnection, batch: Rows) -> None:
        with closing(connection.cursor()) as cursor:
            for table, rows in batch.items():
                if table not in self._inserts:
                    dialect = sqlite.dialect(paramstyle="named") if self.is_sqlite else self._engine.dialect
                    insert = self.insert(metadata.tables[table]).on_conflict_do_nothing()
                    self._inserts[table] = str(insert.compile(dialect=dialect))
                if rows:
                    cursor.executemany(self._inserts[table], rows)

    def _set_commit_mode(self, connection: sa.PoolProxiedConnection, durable: bool) -> None:
        if self.is_sqlite and connection.info.get(_COMMIT_MODE, True) != durable:
            connection.cursor().execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
            connection.info[_COMMIT_MODE] = durable

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """Several reads that see the same moment."""
        with self.begin() as connection:
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    def _migrate(self) -> None:
        revisions = sorted(path.name[:4] for path in (_MIGRATIONS / "versions").glob("[0-9]*.py"))
        with self.begin() as connection:
            exists = sa.inspect(connection).has_table("alembic_version")
            current = connection.scalar(sa.text("SELECT version_num FROM alembic_version")) if exists else None
        if current == revisions[-1]:
            return
        if current and current not in revisions:
            raise ConfigError(f"the database has schema version {current}, from a newer toolveil; upgrade this one")

        from alembic import command, config

        with self.begin() as connection:
            lock = "BEGIN IMMEDIATE" if self.is_sqlite else f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
            connection.exec_driver_sql(lock)
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
            with _ONE_MIGRATION_AT_A_TIME:
                command.upgrade(settings, "head")
