"""Counts by hour and day, and an index of sessions and traces. Readers bring them up to date; writers never do."""

from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from toolveil.call import IN_CLEAR
from toolveil.oversight.trail.filters import DAY, GAP_MARK, GAPS, HOUR
from toolveil.oversight.trail.rows import read_detail
from toolveil.store.database import Database
from toolveil.store.integrity import RECORD_ONCE
from toolveil.store.tables import audit_records, audit_values, same_place, trail_counts, trail_lookup, trail_progress

# The database is locked only to write one step's results.
_RECORDS_PER_STEP = 5000
_record, _value, _count, _progress = audit_records.c, audit_values.c, trail_counts.c, trail_progress.c
_KEY = ("period", "category", "start", "account", "tool", "kind", "outcome")

# Hops from chain to chain along the primary key, where DISTINCT would read every record.
_BEHIND = sa.text("""
    WITH RECURSIVE chains(chain) AS (
        SELECT min(chain) FROM audit_records
        UNION ALL
        SELECT (SELECT min(chain) FROM audit_records WHERE chain > chains.chain) FROM chains WHERE chain IS NOT NULL
    ), ends AS (
        SELECT chain, (SELECT max(seq) FROM audit_records WHERE chain = chains.chain) AS last FROM chains
    )
    SELECT ends.chain, coalesce(seq, 0), last FROM ends LEFT JOIN trail_progress ON trail_progress.chain = ends.chain
    WHERE last > coalesce(seq, 0)
""")

_IN_STEP = (_record.chain == sa.bindparam("of")) & _record.seq.between(sa.bindparam("first"), sa.bindparam("last"))
_RECORDS = (
    sa.select(*RECORD_ONCE, _value.category, _value.action)
    .select_from(audit_records.outerjoin(audit_values, same_place(audit_records, audit_values)))
    .where(_IN_STEP)
    .order_by(_record.seq, _value.position)
)


class _Step(NamedTuple):
    counts: list[dict[str, Any]]
    lookups: list[dict[str, Any]]
    records: int
    last_hash: str


def catch_up(database: Database) -> None:
    """Take in what was written since the last reader came. Any number of readers may do so at once."""
    with database.begin(durable=False) as connection:
        behind = connection.execute(_BEHIND).all()
    for chain, seen, last in behind:
        while seen < last:
            seen = _advance(database, chain, seen, min(last, seen + _RECORDS_PER_STEP))


def _advance(database: Database, chain: str, seen: int, last: int) -> int:
    with database.begin(durable=False) as connection:
        step = _summarize(connection.execute(_RECORDS, {"of": chain, "first": seen + 1, "last": last}))
    with database.begin(durable=False) as connection:
        start = {"chain": chain, "seq": 0, "records": 0, "hash": ""}
        connection.execute(database.insert(trail_progress).on_conflict_do_nothing(), start)
        claim = trail_progress.update().where(_progress.chain == chain, _progress.seq == seen)
        claim = claim.values(seq=last, records=_progress.records + step.records, hash=step.last_hash)
        if not connection.execute(claim).rowcount:  # another reader counted these
            return int(connection.execute(sa.select(_progress.seq).where(_progress.chain == chain)).scalar_one())
        if step.counts:
            connection.execute(_adding(database), step.counts)
        if step.lookups:
            connection.execute(database.insert(trail_lookup).on_conflict_do_nothing(), step.lookups)
    return last


def _summarize(rows: sa.Result[*tuple[Any, ...]]) -> _Step:
    """`rows` has a row for each value, or one for a record without any."""
    # For each key: records, values, values in clear, first time, last time, and the record last counted.
    totals: dict[tuple[Any, ...], list[int]] = {}
    lookups = []
    records, previous, last_hash = 0, 0, ""
    gaps_in = cache(_gaps)  # most records' details are alike
    for row in rows:
        chain, seq, at, kind, account, tool, outcome, _, session_id, trace_id, detail, last_hash, category, action = row
        at = at if isinstance(at, int) else 0  # whoever edits SQLite's file can put anything there
        names = ["", category] if category else [""]
        if seq != previous:
            names += gaps_in(detail)
            records, previous = records + 1, seq
            terms = [f"{name}:{id}" for name, id in (("session", session_id), ("trace", trace_id)) if id]
            lookups += [{"term": term, "at": at, "chain": chain, "seq": seq} for term in terms]
        for name in names:
            for period in (HOUR, DAY):
                key = period, name, at - at % period, account, tool, kind, outcome
                total = totals.get(key) or totals.setdefault(key, [0, 0, 0, at, at, 0])
                if total[5] != seq:
                    total[0] += 1
                    total[3:] = min(total[3], at), max(total[4], at), seq
                total[1] += category is not None
                total[2] += action in IN_CLEAR
    # One order for every reader, so that row locks cannot deadlock.
    counts = [dict(zip(_count.keys(), (*key, *totals[key][:5]), strict=True)) for key in sorted(totals, key=repr)]
    return _Step(counts, lookups, records, last_hash)


def _gaps(detail: str) -> list[str]:
    """As the counts name them. Calls are counted apart by which of their categories were off."""
    facts = read_detail(detail) if any(gap in str(detail) for gap in GAPS) else {}
    return [GAP_MARK + (f"{gap}:{facts[gap]}" if gap == "categories_off" else gap) for gap in GAPS if gap in facts]


def _adding(database: Database) -> sa.Insert:
    insert = database.insert(trail_counts)
    new = insert.excluded
    least, greatest = (sa.func.min, sa.func.max) if database.is_sqlite else (sa.func.least, sa.func.greatest)
    sums = {name: _count[name] + new[name] for name in ("records", "found", "in_clear")}
    times = {"first_at": least(_count.first_at, new.first_at), "last_at": greatest(_count.last_at, new.last_at)}
    return insert.on_conflict_do_update(index_elements=_KEY, set_=sums | times)
