"""The chain's state, cheaply: what changed under the readers' feet, and how the last full check went."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa

from toolveil.errors import StoreError
from toolveil.oversight.trail.rollup import catch_up
from toolveil.store import Store
from toolveil.store.chain import Head
from toolveil.store.integrity import Integrity, check_trail, removed_before
from toolveil.store.tables import audit_records, now, same_place, trail_progress

_LAST_CHECK = "last_verification"
# What readers have come across since that check.
_NOTICED = "noticed_problems"
MOST_PROBLEMS = 20
_PLACE = re.compile(r"chain ([0-9a-f]{1,32}): \D*(\d{1,18})\b")

_record, _seen, _before = audit_records.c, trail_progress.c, audit_records.alias("before").c
_HEAD_SEEN = sa.select(_record.hash).where(same_place(trail_progress, audit_records)).scalar_subquery()
_CHANGED = sa.select(_seen.chain, _seen.seq).where(_HEAD_SEEN.is_distinct_from(_seen.hash)).limit(MOST_PROBLEMS)
_LAST = sa.select(sa.func.max(_record.seq)).where(_record.chain == _seen.chain).scalar_subquery()
_FOLLOWS_ONE = sa.exists().where(_before.chain == _record.chain, _before.seq == _record.seq - 1)
_AFTER_GAPS = sa.select(_record.chain, _record.seq).where(_record.seq != 1, ~_FOLLOWS_ONE).limit(MOST_PROBLEMS)


@dataclass(frozen=True, slots=True)
class ChainState:
    """Of the whole store: a chain holds every account's records."""

    records: int
    chains: int
    # When every hash was last checked, and how many records there were then.
    verified_at: int | None
    verified_records: int
    # The first few: gaps and changed heads as of now, and whatever that check or a reader found.
    problems: list[str]


def chain_state(store: Store) -> ChainState:
    with suppress(StoreError):  # with read-only access, finding a gap only takes longer
        catch_up(store.database)
    with store.database.snapshot() as connection:
        records = connection.execute(sa.select(sa.func.count()).select_from(audit_records)).scalar_one()
        chains, numbered = connection.execute(sa.select(sa.func.count(_seen.chain), sa.func.sum(_LAST))).one()
        problems = _changed_heads(connection)
        if records != (numbered or 0):  # counting is quick, and looking for the gap is not
            problems += [removed_before(chain, seq) for chain, seq in connection.execute(_AFTER_GAPS)]
    check = json.loads(store.database.fact(_LAST_CHECK) or '{"at": null, "records": 0}')
    return ChainState(records, chains, check["at"], check["records"], notice_problems(store, problems))


def known_problems(store: Store) -> list[str]:
    """Without looking for more."""
    checked = json.loads(store.database.fact(_LAST_CHECK) or "{}").get("problems", [])
    return list(dict.fromkeys(checked + json.loads(store.database.fact(_NOTICED) or "[]")))


def notice_problems(store: Store, problems: list[str]) -> list[str]:
    """They are known to every reader from now on, until a full check finds them mended. Gives all that are known."""
    known = known_problems(store)
    if len(more := list(dict.fromkeys(problems + known))[:MOST_PROBLEMS]) > len(known):
        _remember(store, _NOTICED, more)
    return more


def place_of(problem: str) -> tuple[str, int] | None:
    """The chain and the record that a problem names. Earlier releases kept no more than its words."""
    return (place[1], int(place[2])) if (place := _PLACE.match(problem)) else None


def verify_and_remember(store: Store, exported: Iterable[Head] = ()) -> Integrity:
    """The full check, which reads every record. `chain_state` reports it from then on."""
    at, result = now(), check_trail(store.database, exported)
    with store.database.begin() as connection:
        result.problems += _changed_heads(connection)
    _remember(store, _LAST_CHECK, {"at": at, "records": result.records, "problems": result.problems[:MOST_PROBLEMS]})
    _remember(store, _NOTICED, [])
    return result


def _changed_heads(connection: sa.Connection) -> list[str]:
    changed = connection.execute(_CHANGED)
    return [f"chain {chain}: a record up to {seq} is gone or was rewritten" for chain, seq in changed]


def _remember(store: Store, name: str, fact: object) -> None:
    with suppress(StoreError):  # an auditor's access may be read-only
        store.database.set_fact(name, json.dumps(fact))
