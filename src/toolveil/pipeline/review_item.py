"""A queued call as it is listed: its state, its place and how long it has."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import sqlalchemy as sa

from toolveil.store.tables import now, reviews

# "blocked" is there to be looked at, and can never be released.
State = Literal["held", "approved", "blocked"]
WAITING: tuple[State, ...] = ("held", "blocked")
_LONGEST_STAY = 3650 * 86400  # a policy may say `inf`

_row = reviews.c
ITEMS = sa.select(*(column for column in reviews.c if column is not _row.encrypted))
# Held calls first, since someone waits for those, and then the oldest.
ORDER = (sa.case((_row.state == "blocked", 1), else_=0), _row.created_at, _row.id)


class Place(NamedTuple):
    """A call's values for `ORDER`."""

    rank: int
    at: int
    id: str


@dataclass(frozen=True, slots=True)
class Item:
    """What may be known of a queued call without a key."""

    id: str
    account: str
    tool: str
    state: State
    reason: str
    version: int
    created_at: int
    expires_at: int
    waited_until: int | None = None

    @property
    def is_waited_for(self) -> bool:
        """By a caller that will give up before the call expires. One that crashed ends nothing."""
        return now() < (self.waited_until or 0) < self.expires_at

    @property
    def deadline(self) -> int:
        return self.waited_until if self.waited_until and self.is_waited_for else self.expires_at

    @property
    def place(self) -> Place:
        return Place(int(self.state == "blocked"), self.created_at, self.id)


def time_in(seconds: float) -> int:
    return now() + int(min(seconds, _LONGEST_STAY) * 1e6)
