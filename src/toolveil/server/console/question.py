"""What an auditor asks: days in a time zone, and the trail's filters."""

from dataclasses import asdict, dataclass, fields
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache
from typing import Any, Self
from zoneinfo import ZoneInfo, available_timezones

from toolveil.categories import canonical
from toolveil.errors import Refused
from toolveil.oversight.trail import Filter, Trail
from toolveil.oversight.trail.filters import REACHED, SENT
from toolveil.pipeline.review_queue import ENDINGS
from toolveil.server.console.visits import Visit

OUTCOMES = tuple(dict.fromkeys((*REACHED, "held", "blocked", *ENDINGS)))


@cache
def _zones() -> list[str]:
    return ["UTC", *sorted(name for name in available_timezones() if "/" in name and not name.startswith("Etc/"))]


@dataclass(frozen=True, slots=True)
class Question:
    """As it stands in the address. Both days are part of the range."""

    first: str = ""
    last: str = ""
    tz: str = ""
    tool: str = ""
    outcome: str = ""
    category: str = ""
    kind: str = ""
    call: str = ""
    session: str = ""
    trace: str = ""
    sent: str = ""

    @classmethod
    def of(cls, visit: Visit) -> Self:
        given = {field.name: visit.request.query_params.get(field.name, "").strip() for field in fields(cls)}
        return cls(**given | {"category": canonical(given["category"])})

    @property
    def zone(self) -> tzinfo:
        return ZoneInfo(self.tz) if self.tz != "UTC" and self.tz in _zones() else UTC

    def filter(self) -> Filter:
        if self.tz and self.tz not in _zones():
            raise Refused("a time zone is UTC, or a name such as Europe/Berlin")
        since = self._midnight(day(self.first)) if self.first else None
        until = self._midnight(day(self.last) + timedelta(1)) if self.last else None
        if since and until and since >= until:
            raise Refused("the first day is after the last")
        names = self.kind, self.tool, self.outcome, self.category, self.call, self.session, self.trace
        return Filter(since, until, *names, self.sent)

    def but(self, **changes: Any) -> dict[str, Any]:
        """For a link."""
        return asdict(self) | changes

    def _midnight(self, of: date) -> int:
        return int(datetime.combine(of, time(), self.zone).timestamp()) * 10**6


def day(text: str) -> date:
    try:
        if 1971 <= (parsed := date.fromisoformat(text)).year <= 2999:
            return parsed
    except ValueError:
        pass
    raise Refused("a day looks like 2027-01-05, in the years 1971 to 2999")


def choices(visit: Visit, asked: Question) -> dict[str, Any]:
    """What the filters offer, and the tools that may have been meant if the trail has none of the name."""
    service, account = visit.service, visit.key.account
    policies = (service.pipeline(account, slug).policy for slug in service.pipelines.slugs(account))
    categories = {name: None for policy in policies for name in policy.all_categories}
    trail = Trail(service.store, account)
    offered = {"zones": _zones(), "outcomes": OUTCOMES, "categories": list(categories), "sent": SENT}
    return {
        "asked": asked,
        "offered": offered | {"tools": (tools := trail.tools())},
        "meant": trail.instead_of(asked.tool, tools),
    }
