"""Checks the audit trail against its own hashes, and against heads that were exported earlier."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

import sqlalchemy as sa

from toolveil.store.chain import Head, Original, record_hash
from toolveil.store.database import Database
from toolveil.store.tables import audit_originals, audit_records, audit_values

_Place = tuple[str, int, int]


@dataclass
class Integrity:
    records: int = 0
    heads: dict[str, Head] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def _records(connection: sa.Connection) -> Iterator[list[sa.RowMapping]]:
    """Each record as its joined rows, one for each value, in chain order."""
    record, value, original = audit_records.c, audit_values.c, audit_originals.c
    joined = audit_records.outerjoin(audit_values, (value.chain == record.chain) & (value.seq == record.seq)).outerjoin(
        audit_originals,
        (original.chain == value.chain) & (original.seq == value.seq) & (original.position == value.position),
    )
    query = sa.select(audit_records, *list(value)[2:], *list(original)[3:]).select_from(joined)
    query = query.order_by(record.chain, record.seq, value.position).execution_options(yield_per=2000)
    for _, rows in groupby(connection.execute(query).mappings(), key=lambda row: (row["chain"], row["seq"])):
        yield list(rows)


def check_trail(database: Database, exported: Iterable[Head] = ()) -> Integrity:
    result = Integrity()
    expected = {(head.chain, head.seq): head.hash for head in exported}
    missing: set[_Place] = set()
    erased: set[_Place] = set()
    with database.snapshot() as connection:
        for rows in _records(connection):
            record, values = rows[0], [row for row in rows if row["position"] is not None]
            chain, seq = record["chain"], record["seq"]
            previous = result.heads.get(chain, Head(chain))
            is_intact = False
            if seq != previous.seq + 1:
                result.problems.append(f"chain {chain}: a record was removed before record {seq}")
            elif not (is_intact := record_hash(previous.hash, record, values) == record["hash"]):
                result.problems.append(f"chain {chain}: record {seq} was edited or moved")
            if expected.pop((chain, seq), record["hash"]) != record["hash"]:
                result.problems.append(f"chain {chain}: rewritten at or before record {seq}, the exported head")
            if is_intact and record["kind"] == "erase":
                erased.update(map(tuple, json.loads(record["detail"])["erased"]))
            for value in values:
                if value["sealed"] is None:
                    missing.update([(chain, seq, value["position"])] if value["seal"] else [])
                elif not _is_sealed_as_recorded(value):
                    result.problems.append(f"chain {chain}: an original of record {seq} was edited")
            result.heads[chain] = Head(chain, seq, record["hash"])
            result.records += 1
        result.problems += _strays(connection)
    for chain, seq, _ in sorted(missing - erased):
        result.problems.append(f"chain {chain}: an original of record {seq} was removed with no erasure record")
    for chain, seq in expected:
        result.problems.append(f"chain {chain}: record {seq}, the exported head, is gone; the tail was cut")
    return result


def _is_sealed_as_recorded(value: sa.RowMapping) -> bool:
    sealed = value["sealed"]
    return isinstance(sealed, bytes) and Original(value["key_id"], value["tag"], sealed).seal == value["seal"]


def _strays(connection: sa.Connection) -> list[str]:
    value, record = audit_values.c, audit_records.c
    has_record = sa.exists().where(record.chain == value.chain, record.seq == value.seq)
    strays = connection.execute(sa.select(value.chain, value.seq).where(~has_record).distinct())
    return [f"chain {chain}: record {seq} is gone, and its values remain" for chain, seq in strays]
