"""The chain's state, cheaply: what changed under the readers' feet, and how the last full check went."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa

from toolveil.errors import StoreError
from toolveil.oversight.trail.rollup import catch_up
from toolveil.store import Store
from toolveil.store.chain import Head
from toolveil.store.integrity import Integrity, check_trail
from toolveil.store.tables import audit_records, now, same_place, trail_progress

_LAST_CHECK = "last_verification"
_MOST_PROBLEMS = 20


@dataclass(frozen=True, slots=True)
class ChainState:
    """Of the whole store: a chain holds every account's records."""

    records: int
    chains: int
    last_record_at: int | None
    # When every hash was last checked, and how many records there were then.
    verified_at: int | None
    verified_records: int
    # The first few: gaps and changed heads as of now, and whatever that check found.
    problems: list[str]


def chain_state(store: Store) -> ChainState:
    catch_up(store.database)
    seen, record = trail_progress.c, audit_records.c
    head = sa.select(record.hash).where(same_place(trail_progress, audit_records)).scalar_subquery()
    is_suspect = (seen.records != seen.seq) | head.is_distinct_from(seen.hash)
    suspects = sa.select(seen.chain, seen.seq).where(is_suspect).limit(_MOST_PROBLEMS)
    with store.database.snapshot() as connection:
        chains, records = connection.execute(sa.select(sa.func.count(), sa.func.sum(seen.records))).one()
        last_record_at = connection.scalar(sa.select(sa.func.max(record.at)))
        problems = [
            f"chain {chain}: a record up to {seq} is gone or was rewritten"
            for chain, seq in connection.execute(suspects)
        ]
    stored = store.database.fact(_LAST_CHECK)
    check = json.loads(stored) if stored else {"at": None, "records": 0, "problems": []}
    problems += check["problems"]
    return ChainState(int(records or 0), chains, last_record_at, check["at"], check["records"], problems)


def verify_and_remember(store: Store, exported: Iterable[Head] = ()) -> Integrity:
    """The full check, which reads every record. `chain_state` reports it from then on."""
    at, result = now(), check_trail(store.database, exported)
    value = json.dumps({"at": at, "records": result.records, "problems": result.problems[:_MOST_PROBLEMS]})
    with suppress(StoreError):  # an auditor's access may be read-only
        store.database.set_fact(_LAST_CHECK, value)
    return result
