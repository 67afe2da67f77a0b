"""After adding a migration, run `python -m tests.store.test_schema` to write new_sqlite.sql afresh."""

import re
import subprocess
import sys

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.store.trail import execute
from toolveil import ConfigError
from toolveil.store.schema import NEW_SQLITE, migrate
from toolveil.store.tables import metadata


def statements(connection):
    query = "SELECT sql FROM sqlite_master WHERE sql NOT NULL ORDER BY type != 'table', name"
    found = [re.sub(r" *\n+", "\n", sql.strip()) for sql in connection.exec_driver_sql(query).scalars()]
    revision = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar_one()
    return [*found, f"INSERT INTO alembic_version VALUES ('{revision}')"]


def migrated():
    with sa.create_engine("sqlite://", poolclass=sa.NullPool).begin() as connection:
        migrate(connection)
        return statements(connection)


def test_a_new_store_equals_a_migrated_one(gateway):
    with gateway.store.database.begin() as connection:
        assert statements(connection) == migrated()


def test_the_migrations_lead_to_the_tables(database, gateway):
    with gateway.store.database.begin() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_vault_of_schema_0005_goes_on(database, make_gateway):
    with make_gateway() as old:
        token = old.session("chat").redact("send", "mira@example.org").arguments
        execute(old.store, "DROP INDEX ix_vault_entries_expires_at")
        for column in ("is_consumed", "issued_at", "expires_at", "sent_to"):
            execute(old.store, f"ALTER TABLE vault_entries DROP COLUMN {column}")
        execute(old.store, "ALTER TABLE reviews DROP COLUMN waited_until")
        execute(old.store, "DROP TABLE history")
        for column in ("epoch", "consumptions"):
            execute(old.store, f"ALTER TABLE vaults DROP COLUMN {column}")
        execute(old.store, "UPDATE alembic_version SET version_num = '0005'")
    session = make_gateway().session("chat")
    assert session.redact("send", "mira@example.org").arguments == token
    assert [session.restore(token, once=True) for _ in range(2)] == ["mira@example.org", token]


def test_a_newer_schema_is_refused(database, make_gateway):
    execute(make_gateway().store, "UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ConfigError, match="newer toolveil"):
        make_gateway()


def test_a_first_run_imports_neither_alembic_nor_the_postgresql_dialect():
    program = """
import sys, toolveil
toolveil.Gateway(toolveil.Policy(rules_only=True)).session("chat").redact("t", "mira@example.org")
print([name for name in ("sqlalchemy", "alembic", "sqlalchemy.dialects.postgresql") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "['sqlalchemy']\n"


if __name__ == "__main__":
    header = "-- Written from the migrations by `python -m tests.store.test_schema`. A blank line ends a statement.\n"
    NEW_SQLITE.write_text(header + ";\n\n".join(migrated()) + ";\n")
