"""What a reader of the trail asks for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from toolveil.call import IN_CLEAR
from toolveil.errors import Refused
from toolveil.store.keys import Keyring
from toolveil.store.tables import audit_records, audit_values, now, same_place, trail_counts

HOUR = 3600 * 10**6
DAY = 24 * HOUR
# The outcomes with which a call went on to its tool.
REACHED = ("allowed", "observed", "bypassed", "released")
# The ways in which a call can reach its tool without being looked at, and how each reads after "3 calls".
GAPS = {
    "bypassed": "bypassed the gateway, unread",
    "not_read_in_full": "could not be read in full, and went on because the policy only observes",
    "unread_attachments": "had attachments, which are not read",
    "categories_off": "had categories switched off",
    "rules_only": "went through the rules alone, which miss most names and addresses",
}
SENT = ("in_clear", *GAPS)
# In the counts, a gap stands where a category does, after this.
GAP_MARK = "?"
# The list of records shows only the end of a call's id.
_END_OF_ID = re.compile(r"(?:…|\.\.\.)?([0-9a-f]{8,31})")
_UNITS = {"m": HOUR // 60, "h": HOUR, "d": DAY}


def parse_time(text: str) -> int:
    """An ISO 8601 date or time, in UTC unless it says otherwise, or a time ago such as `90m`, `12h` or `7d`."""
    if ago := re.fullmatch(r"(\d{1,5})([mhd])", text.strip()):
        return now() - int(ago[1]) * _UNITS[ago[2]]
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise Refused("a time looks like 2027-01-05, 2027-01-05T14:30+01:00, 90m, 12h or 7d") from None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)


@dataclass(frozen=True, slots=True, repr=False)
class Filter:
    """Empty parts match everything. Times are microseconds since 1970, and `until` is left out of the range."""

    since: int | None = None
    until: int | None = None
    kind: str = ""
    tool: str = ""
    outcome: str = ""
    category: str = ""
    call_id: str = ""
    session_id: str = ""
    trace_id: str = ""
    # One of `SENT`: only calls that reached their tool with a value in clear, of `category` if given, or with that gap.
    sent: str = ""

    def __post_init__(self) -> None:
        if self.sent and self.sent not in SENT:
            raise Refused(f"a call was sent as one of {', '.join(SENT)}")

    def on_records(self, keys: Keyring, account: str | None) -> Iterator[sa.ColumnElement[bool]]:
        record = audit_records.c
        yield from self._named(audit_records, keys, account, "session_id", "trace_id")
        if end := _END_OF_ID.fullmatch(self.call_id):
            yield record.call_id.endswith(end[1])
        elif self.call_id:
            yield record.call_id == _storable(self.call_id)
        if self.since is not None:
            yield record.at >= self.since
        if self.until is not None:
            yield record.at < self.until
        wanted = [audit_values.c.category == _storable(self.category.upper())] if self.category else []
        if self.sent == "in_clear":
            wanted.append(audit_values.c.action.in_(IN_CLEAR))
        elif self._recorded_gap:
            yield record.detail.contains(f'"{self.sent}": ', autoescape=True)
        if wanted:
            yield sa.exists().where(same_place(audit_values, audit_records), *wanted).correlate(audit_records)

    def on_counts(self, keys: Keyring, account: str | None) -> Iterator[sa.ColumnElement[bool]]:
        """All but the time and the category, which pick the rows."""
        return self._named(trail_counts, keys, account)

    def counted_category(self) -> sa.ColumnElement[bool]:
        return trail_counts.c.category == _storable(self.category.upper())

    def has_a_match(self) -> sa.ColumnElement[bool]:
        """The rows of the counts, among `on_counts`, in whose period a record may match."""
        if self._recorded_gap:
            return trail_counts.c.category.startswith(GAP_MARK + self.sent, autoescape=True)
        return self.counted_category() & (trail_counts.c.in_clear > 0 if self.sent == "in_clear" else sa.true())

    @property
    def _recorded_gap(self) -> bool:
        return self.sent in GAPS and self.sent != "bypassed"

    def _named(
        self, table: sa.Table, keys: Keyring, account: str | None, *more: str
    ) -> Iterator[sa.ColumnElement[bool]]:
        if account is not None:
            yield table.c.account == _storable(account)
        if self.sent:
            yield has_reached(table) & (table.c.outcome == "bypassed" if self.sent == "bypassed" else sa.true())
        for name in ("kind", "tool", "outcome", *more):
            if wanted := getattr(self, name):
                yield table.c[name].in_(recorded_forms(keys, wanted))


def has_reached(table: sa.FromClause) -> sa.ColumnElement[bool]:
    return table.c.kind.in_(("call", "review")) & table.c.outcome.in_(REACHED)


def recorded_forms(keys: Keyring, name: str) -> list[str]:
    """A name or an id was recorded as it is or as its keyed hash, and an id's older records may have the other."""
    return [_storable(name), keys.hashed(name)]


def _storable(text: str) -> str:
    """No record holds such text, and a database may refuse to look for it."""
    return text if text.isprintable() else ascii(text)
