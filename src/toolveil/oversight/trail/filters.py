"""What a reader of the trail asks for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from toolveil.errors import Refused
from toolveil.store.keys import Keyring
from toolveil.store.tables import audit_records, audit_values, now, same_place, trail_counts

HOUR = 3600 * 10**6
DAY = 24 * HOUR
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

    def on_records(self, keys: Keyring, account: str | None) -> Iterator[sa.ColumnElement[bool]]:
        record = audit_records.c
        yield from self._named(audit_records, keys, account, "call_id", "session_id", "trace_id")
        if self.since is not None:
            yield record.at >= self.since
        if self.until is not None:
            yield record.at < self.until
        if self.category:
            is_wanted = audit_values.c.category == _storable(self.category.upper())
            yield sa.exists().where(same_place(audit_values, audit_records), is_wanted).correlate(audit_records)

    def on_counts(self, keys: Keyring, account: str | None) -> Iterator[sa.ColumnElement[bool]]:
        """All but the time and the category, which pick the rows."""
        return self._named(trail_counts, keys, account)

    def counted_category(self) -> sa.ColumnElement[bool]:
        return trail_counts.c.category == _storable(self.category.upper())

    def _named(
        self, table: sa.Table, keys: Keyring, account: str | None, *more: str
    ) -> Iterator[sa.ColumnElement[bool]]:
        if account is not None:
            yield table.c.account == _storable(account)
        for name in ("kind", "tool", "outcome", *more):
            if wanted := getattr(self, name):
                yield table.c[name].in_(recorded_forms(keys, wanted))


def recorded_forms(keys: Keyring, name: str) -> list[str]:
    """A name that looked like personal data was recorded as its keyed hash."""
    return [_storable(name), keys.hashed(name)]


def _storable(text: str) -> str:
    """No record holds such text, and a database may refuse to look for it."""
    return text if text.isprintable() else ascii(text)
