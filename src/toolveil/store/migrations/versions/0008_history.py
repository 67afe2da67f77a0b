"""What became of a conversation's messages, and how a process learns that a vault has lost tokens."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("vaults", sa.Column("epoch", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("vaults", sa.Column("consumptions", sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "history",
        sa.Column("scope", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("encrypted", sa.LargeBinary, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False, index=True),
    )
