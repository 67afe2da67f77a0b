"""Vault entries that are consumed and kept, that expire by themselves, and that know who was sent their token."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("vault_entries", sa.Column("is_consumed", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("vault_entries", sa.Column("issued_at", sa.BigInteger))
    op.add_column("vault_entries", sa.Column("expires_at", sa.BigInteger))
    op.add_column("vault_entries", sa.Column("sent_to", sa.Text))
    op.create_index("ix_vault_entries_expires_at", "vault_entries", ["expires_at"])
