"""The vault."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "vaults",
        sa.Column("scope", sa.Text, primary_key=True),
        sa.Column("expires_at", sa.BigInteger, nullable=False, index=True),
    )
    op.create_table(
        "vault_entries",
        sa.Column("scope", sa.Text, primary_key=True),
        sa.Column("token", sa.Text, primary_key=True),
        sa.Column("tag", sa.Text, nullable=False, unique=True),
        sa.Column("encrypted", sa.LargeBinary, nullable=False),
    )
