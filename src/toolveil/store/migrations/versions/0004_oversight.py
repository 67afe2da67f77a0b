"""The review queue, break-glass, and what readers of the trail keep for themselves."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def columns(kind: type[sa.types.TypeEngine[Any]], *names: str, **options: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False, autoincrement=False, **options) for name in names]


def upgrade() -> None:
    op.create_table(
        "reviews",
        *columns(sa.Text, "id", primary_key=True),
        *columns(sa.Text, "account", "tool", "state", "reason"),
        *columns(sa.Integer, "version"),
        *columns(sa.BigInteger, "created_at"),
        *columns(sa.BigInteger, "expires_at", index=True),
        *columns(sa.LargeBinary, "encrypted"),
    )
    op.create_table(
        "grants",
        *columns(sa.Text, "id", primary_key=True),
        *columns(sa.Text, "account"),
        *columns(sa.BigInteger, "expires_at"),
        *columns(sa.Integer, "version"),
        *columns(sa.LargeBinary, "encrypted"),
    )
    op.create_table(
        "notes",
        *columns(sa.Text, "id", primary_key=True),
        *columns(sa.Text, "account", "kind"),
        *columns(sa.BigInteger, "at"),
        *columns(sa.LargeBinary, "encrypted"),
    )
    op.create_table(
        "trail_progress",
        *columns(sa.Text, "chain", primary_key=True),
        *columns(sa.BigInteger, "seq", "records"),
        *columns(sa.Text, "hash"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "trail_counts",
        *columns(sa.BigInteger, "period", primary_key=True),
        *columns(sa.Text, "category", primary_key=True),
        *columns(sa.BigInteger, "start", primary_key=True),
        *columns(sa.Text, "account", "tool", "kind", "outcome", primary_key=True),
        *columns(sa.BigInteger, "records", "found", "in_clear", "first_at", "last_at"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "trail_lookup",
        *columns(sa.Text, "term", primary_key=True),
        *columns(sa.BigInteger, "at", primary_key=True),
        *columns(sa.Text, "chain", primary_key=True),
        *columns(sa.BigInteger, "seq", primary_key=True),
        sqlite_with_rowid=False,
    )
