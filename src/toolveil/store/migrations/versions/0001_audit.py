"""The audit trail, append-only by triggers."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

# An original may be deleted, since a person can ask for that; `audit verify` then wants an erasure record for it.
FORBIDDEN = {
    "audit_records": ("UPDATE", "DELETE"),
    "audit_values": ("UPDATE", "DELETE"),
    "audit_originals": ("UPDATE",),
}
REFUSAL = "'the audit trail is append-only'"


def upgrade() -> None:
    def texts(*names: str) -> list[sa.Column[str]]:
        return [sa.Column(name, sa.Text, nullable=False) for name in names]

    def key(*numbers: tuple[str, type[sa.Integer]]) -> list[sa.Column[str] | sa.Column[int]]:
        columns = [sa.Column(name, kind, primary_key=True, autoincrement=False) for name, kind in numbers]
        return [sa.Column("chain", sa.Text, primary_key=True), *columns]

    seq, position = ("seq", sa.BigInteger), ("position", sa.Integer)
    op.create_table("store_facts", sa.Column("name", sa.Text, primary_key=True), *texts("value"))
    op.create_table(
        "audit_records",
        *key(seq),
        sa.Column("at", sa.BigInteger, nullable=False, index=True),
        *texts("kind", "account", "tool", "outcome"),
        sa.Column("call_id", sa.Text, nullable=False, index=True),
        *texts("session_id", "trace_id", "detail", "hash"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "audit_values",
        *key(seq, position),
        *texts("category", "path", "placeholder", "detector", "action", "seal"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "audit_originals",
        *key(seq, position),
        *texts("key_id"),
        sa.Column("tag", sa.Text, nullable=False, index=True),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
    if op.get_bind().dialect.name == "postgresql":
        op.execute(
            "CREATE FUNCTION toolveil_refuse() RETURNS trigger LANGUAGE plpgsql"
            f" AS $$ BEGIN RAISE EXCEPTION {REFUSAL}; END $$"
        )
        for table, actions in FORBIDDEN.items():
            op.execute(
                f"CREATE TRIGGER append_only BEFORE {' OR '.join(actions)} OR TRUNCATE ON {table}"
                " FOR EACH STATEMENT EXECUTE FUNCTION toolveil_refuse()"
            )
        return
    for table, actions in FORBIDDEN.items():
        for action in actions:
            op.execute(
                f"CREATE TRIGGER {table}_no_{action.lower()} BEFORE {action} ON {table}"
                f" BEGIN SELECT RAISE(ABORT, {REFUSAL}); END"
            )
    # INSERT OR REPLACE deletes without firing a delete trigger, so a repeated insert is dropped instead.
    for table in FORBIDDEN:
        same_position = "" if table == "audit_records" else " AND position = NEW.position"
        op.execute(
            f"CREATE TRIGGER {table}_no_replace BEFORE INSERT ON {table}"
            f" WHEN EXISTS (SELECT 1 FROM {table} WHERE chain = NEW.chain AND seq = NEW.seq{same_position})"
            " BEGIN SELECT RAISE(IGNORE); END"
        )
