"""The part of the queue around one call: where it stands, and what tells its neighbours apart."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from os.path import commonprefix
from typing import Any, NamedTuple

import sqlalchemy as sa

from toolveil.errors import StoreError
from toolveil.payload import jsontext
from toolveil.pipeline.review_item import ITEMS, ORDER, WAITING, Item, Place
from toolveil.pipeline.review_queue import Queue
from toolveil.store import Store
from toolveil.store.tables import reviews

_PER_PAGE = 50
_LONGEST_PREVIEW = 120
_COMPARED = 2000
# In bytes. A larger call is not worth decrypting for one line of a list.
_LARGEST_PREVIEWED = 200_000
_row = reviews.c


class Listed(NamedTuple):
    number: int
    item: Item
    preview: str


@dataclass(frozen=True, slots=True, repr=False)
class Listing:
    ahead: int
    total: int
    page: list[Listed]
    # The ids of the calls on either side of this one, and on either side of the page.
    previous: str | None
    next: str | None
    earlier: str | None
    later: str | None


def next_after(store: Store, account: str, place: Place) -> str | None:
    with store.database.begin() as connection:
        return _neighbour(connection, account, place, 1)


def listing(store: Store, account: str, place: Place) -> Listing:
    (queue := Queue(store)).expire()
    count, if_small = sa.func.count(), sa.case((sa.func.length(_row.encrypted) <= _LARGEST_PREVIEWED, _row.encrypted))
    calls = ITEMS.add_columns(if_small).where(_waits_in(account))
    with store.database.snapshot() as connection:
        counts = sa.select(count, count.filter(sa.tuple_(*ORDER) < place)).where(_waits_in(account))
        total, ahead = connection.execute(counts).one()
        start = max(min(ahead, total - 1), 0) // _PER_PAGE * _PER_PAGE
        rows = connection.execute(calls.order_by(*ORDER).offset(start).limit(_PER_PAGE)).all()
        items = [Item(*row[:-1]) for row in rows]
        first, last = (items[0].place, items[-1].place) if items else (place, place)
        sides = ((place, -1), (place, 1), (first, -1), (last, 1))
        neighbours = [_neighbour(connection, account, *side) for side in sides]
    previews = _previews([_values_in(queue, item, row[-1]) for item, row in zip(items, rows, strict=True)])
    page = [Listed(start + index + 1, item, previews[index]) for index, item in enumerate(items)]
    return Listing(ahead, total, page, *neighbours)


def _waits_in(account: str) -> sa.ColumnElement[bool]:
    return (_row.account == account) & _row.state.in_(WAITING)


def _neighbour(connection: sa.Connection, account: str, place: Place, step: int) -> str | None:
    is_beyond = sa.tuple_(*ORDER) > place if step > 0 else sa.tuple_(*ORDER) < place
    order = ORDER if step > 0 else [column.desc() for column in ORDER]
    query: sa.Select[str] = sa.select(_row.id).where(_waits_in(account), is_beyond).order_by(*order).limit(1)
    return connection.scalar(query)


def _values_in(queue: Queue, item: Item, encrypted: bytes | None) -> list[str]:
    if encrypted is None:
        return ["(too long for a preview)"]
    with suppress(StoreError):  # one damaged call must not keep the others from being reviewed
        return list(dict.fromkeys(filter(None, _leaves(queue.decrypt(item, encrypted).arguments))))
    return ["(cannot be read)"]


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _leaves(member)
    elif isinstance(value, str):
        yield " ".join(value[:_COMPARED].split())
    elif value is not None and not isinstance(value, bool):
        yield jsontext.dumps(value)


def _previews(calls: list[list[str]]) -> list[str]:
    """Values that a call shares with others come last, and an opening that it shares is skipped."""
    holders = Counter(value for values in calls for value in values)
    texts = [" · ".join(sorted(values, key=holders.__getitem__))[:_COMPARED] for values in calls]
    shared = dict.fromkeys(texts, 0)
    for one, other in pairwise(sorted(shared)):
        shared[other] = len(commonprefix([one, other]))  # noqa: RUF071 (these are no paths)
        shared[one] = max(shared[one], shared[other])
    starts = (text.rfind(" ", 0, shared[text] - 20) + 1 if shared[text] > 50 else 0 for text in texts)
    return [f"{'…' if at else ''}{text[at : at + _LONGEST_PREVIEW]}" for text, at in zip(texts, starts, strict=True)]
