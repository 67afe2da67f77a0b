"""The tables as they are today. `migrations/` holds how they got there. Times are microseconds since 1970, UTC."""

import re
import time
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    and_,
)

from toolveil.errors import NotFound

_ID = re.compile(r"[0-9a-f]{1,64}")

metadata = MetaData()
# Rows by the name of their table, each with its columns in the table's order.
Batch = dict[str, list[tuple[Any, ...]]]


def now() -> int:
    return time.time_ns() // 1000


def show_time(at: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at // 1_000_000))


def checked_id(id: str, what: str) -> str:
    """Ids come from URLs and command lines, and a database refuses some text outright."""
    if not _ID.fullmatch(id):
        raise NotFound(f"no {what} has that id")
    return id


def same_place(one: Table, other: Table) -> ColumnElement[bool]:
    """Joins two tables of the trail on the record, and on the value too if both have values."""
    names = (name for name in ("chain", "seq", "position") if name in one.c and name in other.c)
    return and_(*(one.c[name] == other.c[name] for name in names))


def _text(name: str) -> Column[str]:
    return Column(name, Text, nullable=False)


def _place_in_chain() -> list[Column[str] | Column[int]]:
    return [Column("chain", Text, primary_key=True), Column("seq", BigInteger, primary_key=True, autoincrement=False)]


store_facts = Table("store_facts", metadata, Column("name", Text, primary_key=True), _text("value"))

audit_records = Table(
    "audit_records",
    metadata,
    *_place_in_chain(),
    Column("at", BigInteger, nullable=False, index=True),
    _text("kind"),
    _text("account"),
    _text("tool"),
    _text("outcome"),
    Column("call_id", Text, nullable=False, index=True),
    _text("session_id"),
    _text("trace_id"),
    _text("detail"),
    _text("hash"),
)

audit_values = Table(
    "audit_values",
    metadata,
    *_place_in_chain(),
    Column("position", Integer, primary_key=True, autoincrement=False),
    _text("category"),
    _text("path"),
    _text("placeholder"),
    _text("detector"),
    _text("action"),
    # A hash of the row in audit_originals, or empty if none was kept. The chain covers this, not the row itself.
    _text("seal"),
)

audit_originals = Table(
    "audit_originals",
    metadata,
    *_place_in_chain(),
    Column("position", Integer, primary_key=True, autoincrement=False),
    _text("key_id"),
    Column("tag", Text, nullable=False, index=True),
    Column("sealed", LargeBinary, nullable=False),
)

vaults = Table(
    "vaults",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("expires_at", BigInteger, nullable=False, index=True),
    # Grows with each change. It starts at the time, so a vault that expires and is made again never repeats one.
    Column("version", BigInteger, nullable=False),
    # For processes that remember the vault: when it was made or last erased from, and how often tokens were used up.
    Column("epoch", BigInteger, nullable=False, server_default="0"),
    Column("consumptions", BigInteger, nullable=False, server_default="0"),
)

vault_entries = Table(
    "vault_entries",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("token", Text, primary_key=True),
    Column("tag", Text, nullable=False, unique=True),
    Column("encrypted", LargeBinary, nullable=False),
    # The vault's, from when the value is looked for in later calls. 0 while it is only a doubtful find.
    Column("version", BigInteger, nullable=False),
    # The token is no longer restored. The value is still looked for.
    Column("is_consumed", Boolean, nullable=False),
    # Only where each token expires by itself: when the value was last redacted, and when the entry goes.
    Column("issued_at", BigInteger),
    Column("expires_at", BigInteger, index=True),
    # A keyed hash of the outside party that the token was last sent to in the value's place.
    Column("sent_to", Text),
    Index("ix_vault_entries_version", "scope", "version"),
)

history = Table(
    "history",
    metadata,
    Column("scope", Text, primary_key=True),
    # A keyed hash of a piece of a message.
    Column("key", Text, primary_key=True),
    Column("encrypted", LargeBinary, nullable=False),
    Column("expires_at", BigInteger, nullable=False, index=True),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("hash", Text, nullable=False, unique=True),
    _text("account"),
    _text("holder"),
    _text("roles"),
    Column("created_at", BigInteger, nullable=False),
    Column("revoked_at", BigInteger),
)

# A row lasts only as long as its call waits. What became of it is in the trail.
reviews = Table(
    "reviews",
    metadata,
    Column("id", Text, primary_key=True),
    _text("account"),
    _text("tool"),
    _text("state"),
    _text("reason"),
    Column("version", Integer, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("expires_at", BigInteger, nullable=False, index=True),
    Column("encrypted", LargeBinary, nullable=False),
    # When a caller that is waiting now will give up, which ends the call.
    Column("waited_until", BigInteger),
)

grants = Table(
    "grants",
    metadata,
    Column("id", Text, primary_key=True),
    _text("account"),
    Column("expires_at", BigInteger, nullable=False),
    Column("version", Integer, nullable=False),
    Column("encrypted", LargeBinary, nullable=False),
)

notes = Table(
    "notes",
    metadata,
    Column("id", Text, primary_key=True),
    _text("account"),
    _text("kind"),
    Column("at", BigInteger, nullable=False),
    Column("encrypted", LargeBinary, nullable=False),
)

# Readers derive the next three from the trail, so that writing a record pays for none of them.
trail_progress = Table(
    "trail_progress",
    metadata,
    Column("chain", Text, primary_key=True),
    Column("seq", BigInteger, nullable=False),
    Column("records", BigInteger, nullable=False),
    _text("hash"),
)

trail_counts = Table(
    "trail_counts",
    metadata,
    # The length of the period: an hour or a day.
    Column("period", BigInteger, primary_key=True, autoincrement=False),
    # Empty in the row that counts records whatever they hold.
    Column("category", Text, primary_key=True),
    Column("start", BigInteger, primary_key=True, autoincrement=False),
    *(Column(name, Text, primary_key=True) for name in ("account", "tool", "kind", "outcome")),
    *(Column(name, BigInteger, nullable=False) for name in ("records", "found", "in_clear", "first_at", "last_at")),
)

trail_lookup = Table(
    "trail_lookup",
    metadata,
    # "session:ID" or "trace:ID".
    Column("term", Text, primary_key=True),
    Column("at", BigInteger, primary_key=True, autoincrement=False),
    *_place_in_chain(),
)
