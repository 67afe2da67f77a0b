"""What reached which tool, and when."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from toolveil.errors import Refused
from toolveil.oversight.trail.filters import DAY, HOUR, Filter
from toolveil.oversight.trail.rollup import catch_up
from toolveil.pipeline.review_queue import ENDINGS
from toolveil.store import Store
from toolveil.store.tables import trail_counts

# The outcomes with which a call went on to its tool.
REACHED = ("allowed", "observed", "bypassed", "released")
_count = trail_counts.c
# A held call counts as held, and once more when it ends. A dismissed one was counted when it was blocked.
_IS_FATE = (_count.kind == "call") | ((_count.kind == "review") & _count.outcome.in_(ENDINGS.keys() - {"dismissed"}))


class TimeCount(NamedTuple):
    start: int
    outcome: str
    calls: int


class ToolCount(NamedTuple):
    tool: str
    outcome: str
    calls: int


class CategoryCount(NamedTuple):
    """Among the calls that reached the tool."""

    tool: str
    category: str
    calls: int
    replaced: int
    # Values that the tool got as they were: allowed by the policy, or only observed.
    in_clear: int


@dataclass(frozen=True, slots=True)
class Overview:
    # The range that was counted: the one asked for, widened to whole hours.
    since: int | None
    until: int | None
    by_time: list[TimeCount]
    by_tool: list[ToolCount]
    by_category: list[CategoryCount]


def overview(
    store: Store, account: str | None, wanted: Filter | None = None, step: Literal["hour", "day"] = "day"
) -> Overview:
    """For one account, or with `None` for all. Days are UTC's."""
    wanted = wanted or Filter()
    if wanted.call_id or wanted.session_id or wanted.trace_id:
        raise Refused("the overview cannot be narrowed to a call, session or trace; list those instead")
    catch_up(store.database)
    since = None if wanted.since is None else wanted.since - wanted.since % HOUR
    until = None if wanted.until is None else wanted.until + -wanted.until % HOUR
    named = [*wanted.on_counts(store.keys, account), *([] if wanted.kind else [_IS_FATE])]
    first, end = since or 0, 2**62 if until is None else until

    def counts(periods: list[tuple[int, int, int]], *conditions: sa.ColumnElement[bool]) -> sa.Subquery:
        rows = sa.select(trail_counts).where(*named, *conditions)
        parts = (rows.where(_count.period == period, _count.start >= a, _count.start < b) for period, a, b in periods)
        return sa.union_all(*parts).subquery()

    periods = _periods(first, end)
    calls = counts(periods, wanted.counted_category())
    timed = calls if step == "day" else counts([(HOUR, first, end)], wanted.counted_category())
    start = timed.c.start - timed.c.start % sa.literal_column(str(DAY if step == "day" else HOUR))
    of_category = wanted.counted_category() if wanted.category else _count.category > ""
    found = counts(periods, of_category, _count.outcome.in_(REACHED))
    with store.database.snapshot() as connection:

        def totals(names: list[Any], *numbers: Any) -> list[tuple[Any, ...]]:
            sums = (sa.cast(sa.func.sum(number), sa.BigInteger) for number in numbers)
            return [
                tuple(row) for row in connection.execute(sa.select(*names, *sums).group_by(*names).order_by(*names))
            ]

        by_time = totals([start, timed.c.outcome], timed.c.records)
        by_tool = totals([calls.c.tool, calls.c.outcome], calls.c.records)
        numbers = found.c.records, found.c.found - found.c.in_clear, found.c.in_clear
        by_category = totals([found.c.tool, found.c.category], *numbers)
    return Overview(
        since,
        until,
        [TimeCount(*row) for row in by_time],
        [ToolCount(*row) for row in by_tool],
        [CategoryCount(*row) for row in by_category],
    )


def _periods(first: int, end: int) -> list[tuple[int, int, int]]:
    """Whole days where they fit, and hours at the edges."""
    first_day, end_day = first + -first % DAY, end - end % DAY
    if first_day >= end_day:
        return [(HOUR, first, end)]
    return [(HOUR, first, first_day), (DAY, first_day, end_day), (HOUR, end_day, end)]
