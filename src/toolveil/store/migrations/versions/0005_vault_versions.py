"""Versions in the vault, by which a session reads only what is new to it."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for table in ("vaults", "vault_entries"):
        op.add_column(table, sa.Column("version", sa.BigInteger, nullable=False, server_default="1"))
    op.create_index("ix_vault_entries_version", "vault_entries", ["scope", "version"])
