"""Checks the audit trail against its own hashes, and against heads that were exported earlier."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from toolveil.store.chain import Head, Original, record_hash
from toolveil.store.database import Database
from toolveil.store.tables import audit_originals, audit_records, audit_values, same_place

# The columns of `_JOINED`: the record's that are hashed, its hash, the value's that are hashed, and the original's.
_KIND, _DETAIL, _HASH = map(audit_records.c.keys().index, ("kind", "detail", "hash"))
_RECORD, _VALUE, _ORIGINAL = slice(_HASH), slice(_HASH + 1, -3), slice(-3, None)
# For a join with its values. A record's detail grows with those, so only the first of its rows has it.
_DETAIL_ONCE = sa.case((audit_values.c.position > 0, ""), else_=audit_records.c.detail)
RECORD_ONCE = [_DETAIL_ONCE if column.name == "detail" else column for column in audit_records.c]
_JOINED = (
    sa.select(*RECORD_ONCE, *list(audit_values.c)[2:], *list(audit_originals.c)[3:])
    .outerjoin_from(audit_records, audit_values, same_place(audit_values, audit_records))
    .outerjoin(audit_originals, same_place(audit_originals, audit_values))
    .order_by(audit_records.c.chain, audit_records.c.seq, audit_values.c.position)
    .execution_options(yield_per=2000)
)


@dataclass
class Integrity:
    records: int = 0
    heads: dict[str, Head] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


class _GoneOriginals:
    """Their places, in a temporary database: after retention there are as many as the trail has values."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute(
            "CREATE TABLE places (chain, seq, position, is_erased, PRIMARY KEY (chain, seq, position)) WITHOUT ROWID"
        )

    def add_missing(self, chain: str, seq: int, position: int) -> None:
        self._database.execute("INSERT OR IGNORE INTO places VALUES (?, ?, ?, FALSE)", (chain, seq, position))

    def add_erased(self, places: list[list[Any]]) -> None:
        self._database.executemany("INSERT OR REPLACE INTO places VALUES (?, ?, ?, TRUE)", places)

    def not_erased(self) -> Iterator[tuple[str, int]]:
        return self._database.execute("SELECT chain, seq FROM places WHERE NOT is_erased")

    def close(self) -> None:
        self._database.close()


def link_problem(before: str | None, record: Sequence[Any], values: Iterable[Sequence[Any]], stored_hash: str) -> str:
    """Empty if the record is as it was written. `before` is the hash of the one before it, if that is there."""
    chain, seq = record[:2]
    if before is None:
        return removed_before(chain, seq)
    is_intact = record_hash(before, record, values) == stored_hash
    return "" if is_intact else f"chain {chain}: record {seq} was edited or moved"


def removed_before(chain: str, seq: int) -> str:
    return f"chain {chain}: a record was removed before record {seq}"


def check_trail(database: Database, exported: Iterable[Head] = ()) -> Integrity:
    result = Integrity()
    # One place can have several: a head that was sent after a rewrite must not stand in for the one from before.
    expected: dict[tuple[str, int], set[str]] = {}
    for head in exported:
        expected.setdefault((head.chain, head.seq), set()).add(head.hash)
    with closing(_GoneOriginals()) as gone, database.snapshot() as connection:
        for (chain, seq), group in groupby(connection.execute(_JOINED), key=itemgetter(0, 1)):
            rows = [row[:] for row in group]
            record, stored_hash = rows[0][_RECORD], rows[0][_HASH]
            values = [value for row in rows if (value := row[_VALUE])[0] is not None]
            previous = result.heads.get(chain) or Head(chain)
            if problem := link_problem(previous.hash if seq == previous.seq + 1 else None, record, values, stored_hash):
                result.problems.append(problem)
            elif record[_KIND] == "erase":
                gone.add_erased(json.loads(record[_DETAIL])["erased"])
            if expected.pop((chain, seq), {stored_hash}) != {stored_hash}:
                result.problems.append(f"chain {chain}: rewritten at or before record {seq}, the exported head")
            for (position, *_, seal), row in zip(values, rows, strict=False):
                original = Original(*row[_ORIGINAL])
                if original.sealed is None:
                    if seal:
                        gone.add_missing(chain, seq, position)
                elif not isinstance(original.sealed, bytes) or original.seal != seal:
                    result.problems.append(f"chain {chain}: an original of record {seq} was edited")
            result.heads[chain] = Head(chain, seq, stored_hash)
            result.records += 1
        result.problems += _strays(connection)
        for chain, seq in gone.not_erased():
            result.problems.append(f"chain {chain}: an original of record {seq} was removed with no erasure record")
    for chain, seq in expected:
        result.problems.append(f"chain {chain}: record {seq}, the exported head, is gone; the tail was cut")
    return result


def _strays(connection: sa.Connection) -> list[str]:
    has_record = sa.exists().where(same_place(audit_records, audit_values))
    strays = connection.execute(sa.select(audit_values.c.chain, audit_values.c.seq).where(~has_record).distinct())
    return [f"chain {chain}: record {seq} is gone, and its values remain" for chain, seq in strays]
