"""Bringing a database's tables up to date."""

import threading
from pathlib import Path

import sqlalchemy as sa

from toolveil.errors import ConfigError
from toolveil.store.database import Database

_MIGRATIONS = Path(__file__).with_name("migrations")
# What the migrations lead to. Importing Alembic would take much of a first run's time.
NEW_SQLITE = _MIGRATIONS / "new_sqlite.sql"
_ADVISORY_LOCK = 0x746F6F6C
# However long another gateway's migration takes.
_WAIT_FOR_TURN = (
    f"SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0; SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})"
)
_ONE_AT_A_TIME = threading.Lock()  # Alembic keeps its context in a global


def update_schema(database: Database) -> None:
    revisions = sorted(path.name[:4] for path in (_MIGRATIONS / "versions").glob("[0-9]*.py"))
    with database.begin() as connection:
        current = _revision(connection)
        if current == revisions[-1]:
            return
        if current and current not in revisions:
            raise ConfigError(f"the database has schema version {current}, from a newer toolveil; upgrade this one")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if database.is_sqlite else _WAIT_FOR_TURN)
        # Read again, since another process may have had the lock first.
        if not database.is_sqlite or (current := _revision(connection)) in revisions[:-1]:
            migrate(connection)
        elif current is None:
            for statement in NEW_SQLITE.read_text().split("\n\n"):
                connection.exec_driver_sql(statement)


def migrate(connection: sa.Connection) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    with _ONE_AT_A_TIME:
        command.upgrade(settings, "head")


def _revision(connection: sa.Connection) -> str | None:
    exists = sa.inspect(connection).has_table("alembic_version")
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() if exists else None
