"""Records of the trail: a page of them, one call's, or all that match."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from typing import NamedTuple

import sqlalchemy as sa

from toolveil.errors import NotFound, Refused
from toolveil.oversight.trail.filters import DAY, GAPS, HOUR, Filter, recorded_forms
from toolveil.oversight.trail.rollup import catch_up
from toolveil.oversight.trail.rows import WITH_VALUES, Record, records_in
from toolveil.oversight.trail.state import MOST_PROBLEMS, notice_problems
from toolveil.store import Store
from toolveil.store.notes import Notes
from toolveil.store.tables import audit_records, audit_values, same_place, trail_counts, trail_lookup

MOST_PER_PAGE = 1000
_MOST_OFFERED = 10
_record, _value, _count = audit_records.c, audit_values.c, trail_counts.c
_IS_THIS = (_record.chain == sa.bindparam("of")) & (_record.seq == sa.bindparam("number"))
_ONE = WITH_VALUES.where(_IS_THIS).order_by(_value.position)
_CURSOR = re.compile(r"(\d{1,18})-([0-9a-f]{1,32})-(\d{1,18})")

_Place = tuple[int, str, int]


class Page(NamedTuple):
    records: list[Record]
    # Gives the next, older page. Empty on the last.
    cursor: str


class Trail:
    """One account's records, or with `None` every account's. The caller has checked who is asking.

    A broken link among the records that are read is known to every reader from then on.
    """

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
            records = self._records_at(connection, [place[1:] for place in places[:size]])
        return Page(records, "-".join(map(str, places[size - 1])) if len(places) > size else "")

    def call(self, call_id: str) -> list[Record]:
        """All that happened to one call, in order, with the notes that people left."""
        page = self.page(Filter(call_id=call_id), size=MOST_PER_PAGE) if call_id else Page([], "")
        records = list(self.all(Filter(call_id=call_id))) if page.cursor else page.records[::-1]
        if not records:
            raise NotFound("no call has that id")
        if len({record.call_id for record in records}) > 1:
            raise Refused("several calls have an id that ends so; give more of it")
        return [replace(record, note=self.note(record)) for record in records]

    def up_to(self, chain: str, seq: int) -> list[Record]:
        """The last two records of a chain up to that number, which lie on both sides of any gap before it."""
        query = sa.select(_record.chain, _record.seq).where(_record.chain == chain, _record.seq <= seq)
        with self._store.database.snapshot() as connection:
            places = connection.execute(query.order_by(_record.seq.desc()).limit(2)).tuples().all()
            records = self._records_at(connection, places[::-1])
        return [record for record in records if self._account in (None, record.account)]

    def tools(self) -> list[str]:
        """Every tool that a record names."""
        catch_up(self._store.database)
        named = Filter().on_counts(self._store.keys, self._account)
        query = sa.select(_count.tool).where(_count.period == DAY, _count.category == "", _count.tool != "", *named)
        with self._store.database.begin() as connection:
            return sorted(map(str, connection.scalars(query.distinct())))

    def instead_of(self, tool: str, tools: list[str]) -> list[str] | None:
        """Those of `tools` that may have been meant, or None if it is among them. A typo must not reassure."""
        if not tool or any(form in tools for form in recorded_forms(self._store.keys, tool)):
            return None
        return get_close_matches(tool[:256].lower(), tools, _MOST_OFFERED) or tools[:_MOST_OFFERED]

    def note(self, record: Record) -> str:
        """A reviewer's note, or the reason for a break-glass request."""
        if not isinstance(record.detail.get("note"), str):
            return ""
        with self._store.database.begin() as connection:
            return Notes(connection, self._store.keys, record.account).read(record.detail["note"])

    def all(self, wanted: Filter | None = None) -> Iterator[Record]:
        """The oldest first, streamed from the trail itself and not from anything derived."""
        query = WITH_VALUES.where(*(wanted or Filter()).on_records(self._store.keys, self._account))
        query = query.order_by(_record.at, _record.chain, _record.seq, _value.position)
        with self._store.database.begin() as connection:
            yield from self._noticing(records_in(connection.execute(query.execution_options(yield_per=2000))))

    def _records_at(self, connection: sa.Connection, places: Iterable[tuple[str, int]]) -> list[Record]:
        rows = (row for chain, seq in places for row in connection.execute(_ONE, {"of": chain, "number": seq}).all())
        return list(self._noticing(records_in(rows)))

    def _noticing(self, records: Iterable[Record]) -> Iterator[Record]:
        has_room = True
        for record in records:
            if record.problem and has_room:
                has_room = len(notice_problems(self._store, [record.problem])) < MOST_PROBLEMS
            yield record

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
            found = [form for form in forms if connection.scalar(sa.select(term).where(term == form).limit(1))]
            places = places.join(trail_lookup, same_place(trail_lookup, audit_records))
            yield trail_lookup, places.where(term.in_(found), trail_lookup.c.at >= since, trail_lookup.c.at < until)
            return
        hours = sa.select(sa.func.min(_count.first_at), sa.func.max(_count.last_at)).where(
            _count.period == HOUR,
            wanted.has_a_match(),
            _count.start > since - HOUR,
            _count.start < until,
            *wanted.on_counts(keys, self._account),
        )
        # Each of these hours holds a match, except that the range may cut it off in the two at its ends.
        is_exact = not (wanted.category and wanted.sent in GAPS)  # the counts cannot tell that of both at once
        hours = hours.group_by(_count.start).order_by(_count.start.desc()).limit(most + 2 if is_exact else None)
        for first, last in connection.execute(hours).all():
            yield audit_records, places.where(_record.at.between(max(first, since), min(last, until - 1)))


def _read_cursor(cursor: str) -> _Place | None:
    if not cursor:
        return None
    if not (match := _CURSOR.fullmatch(cursor)):
        raise Refused("that is not a cursor that a page gave")
    return int(match[1]), match[2], int(match[3])
