"""A long audit trail, written straight into the store: real chains, without the detectors or sealed originals."""

import random
from itertools import accumulate
from unittest.mock import patch

from toolveil import Finding
from toolveil.categories import BUILT_IN
from toolveil.store import Store
from toolveil.store.chain import Entry, Head
from toolveil.store.tables import metadata

# Both run from the commonest to the rarest.
TOOLS = [f"tool_{number}" for number in range(30)]
CATEGORIES = list(BUILT_IN)

_TOOL_WEIGHTS = list(accumulate(1 / rank**2 for rank in range(1, len(TOOLS) + 1)))
_CATEGORY_WEIGHTS = list(accumulate(2.0**-rank for rank in range(len(CATEGORIES))))
_VALUES = [(Finding(name, "body", f"<{name}_1>", "rules"), None) for name in CATEGORIES]
_RECORDS_A_CHAIN = 2000


def call_id(number: int) -> str:
    return f"{number:032x}"


def _entry(number: int, dice: random.Random) -> Entry:
    return Entry(
        kind="call",
        outcome=dice.choices(("allowed", "blocked", "observed"), cum_weights=(97, 99, 100))[0],
        account="small" if number % 100 == 99 else "main",
        tool=dice.choices(TOOLS, cum_weights=_TOOL_WEIGHTS)[0],
        call_id=call_id(number),
        session_id=f"s{number // 20}",
        trace_id=f"t{number // 4}",
        detail={"policy": "default", "policy_hash": "0" * 16, "models": "rules"},
        values=dice.choices(_VALUES, cum_weights=_CATEGORY_WEIGHTS, k=dice.choice((0, 0, 1, 3))),
    )


def fill(store: Store, numbers: range, start: int, gap: float) -> None:
    """Record n is dated `start + n * gap`."""
    dice = random.Random(numbers.start)
    for first in numbers[::_RECORDS_A_CHAIN]:
        part = range(first, min(first + _RECORDS_A_CHAIN, numbers.stop))
        with patch("toolveil.store.chain.now", (start + int(number * gap) for number in part).__next__):
            _, batch = Head.new().extend(_entry(number, dice) for number in part)
        with store.database.begin(durable=False) as connection:
            for table, rows in batch.items():
                if rows:
                    connection.execute(metadata.tables[table].insert(), rows)
