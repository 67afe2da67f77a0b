"""Records of the trail: a page of them, one call's, or all that match."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from toolveil.call import Finding
from toolveil.errors import NotFound, Refused
from toolveil.formats.outcomes import FINDING_MEMBERS, finding_json
from toolveil.oversight.trail.filters import HOUR, Filter, recorded_forms
from toolveil.oversight.trail.rollup import catch_up
from toolveil.store import Store
from toolveil.store.notes import Notes
from toolveil.store.tables import audit_records, audit_values, same_place, show_time, trail_counts, trail_lookup

MOST_PER_PAGE = 1000
_record, _value, _count = audit_records.c, audit_values.c, trail_counts.c
_RECORD_NAMES = _record.keys()
_CURSOR = re.compile(r"(\d{1,18})-([0-9a-f]{1,32})-(\d{1,18})")

_Place = tuple[int, str, int]


@dataclass(frozen=True, slots=True)
class Record:
    chain: str
    seq: int
    at: int
    kind: str
    account: str
    tool: str
    outcome: str
    call_id: str
    session_id: str
    trace_id: str
    detail: dict[str, Any]
    hash: str
    findings: tuple[Finding, ...]
    # What a person wrote. Only `Trail.call` and `Trail.note` read it, since it can name someone.
    note: str = ""

    def as_json(self) -> dict[str, Any]:
        facts = {name: getattr(self, name) for name in _RECORD_NAMES}
        return {"time": show_time(self.at)} | facts | {"findings": list(map(_unrevealing, self.findings))}


def _unrevealing(finding: Finding) -> dict[str, Any]:
    members = finding_json(finding)
    # A masked placeholder shows a part of its value.
    return members | {"placeholder": "***"} if "***" in (finding.placeholder or "") else members


class Page(NamedTuple):
    records: list[Record]
    # Gives the next, older page. Empty on the last.
    cursor: str


class Trail:
    """One account's records, or with `None` every account's. The caller has checked who is asking."""

    def __init__(self, store: Store, account: str | None) -> None:
        self._store, self._account = store, account

    def page(self, wanted: Filter | None = None, cursor: str = "", size: int = 50) -> Page:
        """The newest first."""
        wanted, before = wanted or Filter(), _read_cursor(cursor)
        if not 1 <= size <= MOST_PER_PAGE:
            raise Refused(f"a page holds 1 to {MOST_PER_PAGE} records")
        if before:
            wanted = replace(wanted, until=before[0] + 1 if wanted.until is None else min(wanted.until, before[0] + 1))
        if not wanted.call_id:
            catch_up(self._store.database)
        places: list[_Place] = []
        with self._store.database.snapshot() as connection:
            for table, query in self._searches(connection, wanted, size + 1):
                order = table.c.at, table.c.chain, table.c.seq
                query = query.where(sa.tuple_(*order) < before) if before else query
                query = query.order_by(*(column.desc() for column in order)).limit(size + 1 - len(places))
                places += [(at, chain, seq) for at, chain, seq in connection.execute(query)]
                if len(places) > size:
                    break
            records = [self._record_at(connection, chain, seq) for _, chain, seq in places[:size]]
        return Page(records, "-".join(map(str, places[size - 1])) if len(places) > size else "")

    def call(self, call_id: str) -> list[Record]:
        """All that happened to one call, in order, with the notes that people left."""
        page = self.page(Filter(call_id=call_id), size=MOST_PER_PAGE) if call_id else Page([], "")
        records = list(self.all(Filter(call_id=call_id))) if page.cursor else page.records[::-1]
        if not records:
            raise NotFound("no call has that id")
        return [replace(record, note=self.note(record)) for record in records]

    def note(self, record: Record) -> str:
        """A reviewer's note, or the reason for a break-glass request."""
        if "note" not in record.detail:
            return ""
        with self._store.database.begin() as connection:
            return Notes(connection, self._store.keys, record.account).read(record.detail["note"])

    def all(self, wanted: Filter | None = None) -> Iterator[Record]:
        """The oldest first, streamed from the trail itself and not from anything derived."""
        query = _WITH_VALUES.where(*(wanted or Filter()).on_records(self._store.keys, self._account))
        query = query.order_by(_record.at, _record.chain, _record.seq, _value.position)
        with self._store.database.begin() as connection:
            yield from _records(connection.execute(query.execution_options(yield_per=2000)))

    def _record_at(self, connection: sa.Connection, chain: str, seq: int) -> Record:
        return next(_records(connection.execute(_ONE, {"of": chain, "number": seq}).all()))

    def _searches(
        self, connection: sa.Connection, wanted: Filter, most: int
    ) -> Iterator[tuple[sa.Table, sa.Select[int, str, int]]]:
        """Queries that each have an index to follow, newest first, with the table that gives their order."""
        keys = self._store.keys
        places = sa.select(_record.at, _record.chain, _record.seq)
        if wanted.call_id:
            yield audit_records, places.where(*wanted.on_records(keys, self._account))
            return
        # Left to itself, a database might follow the index on the time where there is a narrower one.
        places = places.where(*replace(wanted, since=None, until=None).on_records(keys, self._account))
        since, until = wanted.since or 0, 2**62 if wanted.until is None else wanted.until
        if id := wanted.trace_id or wanted.session_id:
            term, name = trail_lookup.c.term, "trace" if wanted.trace_id else "session"
            forms = [f"{name}:{form}" for form in recorded_forms(keys, id)]
            found = next(
                (form for form in forms if connection.scalar(sa.select(term).where(term == form).limit(1))), ""
            )
            places = places.join(trail_lookup, same_place(trail_lookup, audit_records))
            yield trail_lookup, places.where(term == found, trail_lookup.c.at >= since, trail_lookup.c.at < until)
            return
        hours = sa.select(sa.func.min(_count.first_at), sa.func.max(_count.last_at)).where(
            _count.period == HOUR,
            wanted.counted_category(),
            _count.start > since - HOUR,
            _count.start < until,
            *wanted.on_counts(keys, self._account),
        )
        # Each of these hours holds a match, except that the range may cut it off in the two at its ends.
        hours = hours.group_by(_count.start).order_by(_count.start.desc()).limit(most + 2)
        for first, last in connection.execute(hours).all():
            yield audit_records, places.where(_record.at.between(max(first, since), min(last, until - 1)))


_WITH_VALUES = sa.select(audit_records, *_value[FINDING_MEMBERS]).select_from(
    audit_records.outerjoin(audit_values, same_place(audit_records, audit_values))
)
_ONE = _WITH_VALUES.where(_record.chain == sa.bindparam("of"), _record.seq == sa.bindparam("number")).order_by(
    _value.position
)


def _records(rows: Iterable[sa.Row[*tuple[Any, ...]]]) -> Iterator[Record]:
    width = len(_RECORD_NAMES)
    for _, group in groupby(rows, key=itemgetter(0, 1)):
        joined = list(group)
        facts = dict(zip(_RECORD_NAMES, joined[0], strict=False))
        findings = tuple(Finding(*row[width:]) for row in joined if row[width] is not None)
        facts["detail"] = json.loads(facts["detail"])
        yield Record(**facts, findings=findings)


def _read_cursor(cursor: str) -> _Place | None:
    if not cursor:
        return None
    if not (match := _CURSOR.fullmatch(cursor)):
        raise Refused("that is not a cursor that a page gave")
    return int(match[1]), match[2], int(match[3])
