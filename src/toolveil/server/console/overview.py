"""What reached which tool, and when."""

from collections import Counter, defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from fastapi import Response

from toolveil.errors import Refused
from toolveil.oversight import trail
from toolveil.oversight.trail.export import csv_lines
from toolveil.oversight.trail.overview import CategoryCount, Overview
from toolveil.server.console.chart import chart
from toolveil.server.console.pages import console_router, page, tone
from toolveil.server.console.question import Question, choices, day
from toolveil.server.console.trail import Download
from toolveil.server.console.visits import Auditor, Visit

_USUAL_DAYS = 14
_MOST_DAYS = 366

router = console_router()


def _count(visit: Visit) -> tuple[Question, Overview, bool]:
    """The question with its days filled in, the answer, and whether it is shown by the hour."""
    given = Question.of(visit)
    last = day(given.last) if given.last else datetime.now(given.zone).date()
    first = day(given.first) if given.first else last - timedelta(_USUAL_DAYS - 1)
    if (last - first).days >= _MOST_DAYS:
        raise Refused(f"the overview shows at most {_MOST_DAYS} days at once")
    asked, is_hourly = replace(given, first=str(first), last=str(last), kind="", sent=""), (last - first).days < 2
    # Days are counted in UTC, so another zone's are put together from hours.
    by_day = asked.zone is UTC and not is_hourly
    counted = trail.overview(visit.service.store, visit.key.account, asked.filter(), "day" if by_day else "hour")
    return asked, counted, is_hourly


@router.get("/console/overview")
def overview(visit: Auditor) -> Response:
    trail.chain_state(visit.service.store)  # figures from a broken chain must not stand without the warning
    try:
        asked, counted, is_hourly = _count(visit)
    except Refused as refusal:
        return page(visit.request, "overview", 422, problem=str(refusal), **choices(visit, Question.of(visit)))
    tools: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for tool, outcome, calls in counted.by_tool:
        tools[tool][tone(outcome)] += calls
    wanted = asked.filter()
    return page(
        visit.request,
        "overview",
        problem="",
        counted=counted,
        is_widened=(wanted.since, wanted.until) != (counted.since, counted.until),
        chart=chart(counted, asked, is_hourly),
        totals=sum(tools.values(), Counter[str]()),
        tools=sorted(tools.items(), key=lambda entry: -entry[1].total()),
        **choices(visit, asked),
    )


@router.get("/console/overview.csv")
def export(visit: Auditor) -> Response:
    asked, counted, _ = _count(visit)
    rows = [row._asdict() for row in counted.by_category]
    unknown = dict.fromkeys(CategoryCount._fields)
    rows += (unknown | {"category": f"not looked at: {gap.sentence}", "calls": gap.calls} for gap in counted.gaps)
    return Download(csv_lines(CategoryCount._fields, rows), f"reached-{asked.first}-{asked.last}.csv", "text/csv")
