"""A long audit trail, written straight into the store: real chains, without the detectors or sealed originals."""

import random
from itertools import accumulate
from unittest.mock import patch

from toolveil import Finding
from toolveil.categories import BUILT_IN
from toolveil.store import Store
from toolveil.store.chain import Entry, Head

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


def fill(store: Store, numbers: range, times: range) -> None:
    """The records are spread evenly over `times`."""
    dice, clock = random.Random(numbers.start), iter(times[:: len(times) // len(numbers)])
    for first in numbers[::_RECORDS_A_CHAIN]:
        part = range(first, min(first + _RECORDS_A_CHAIN, numbers.stop))
        with patch("toolveil.store.chain.now", clock.__next__):
            _, batch = Head.new().extend(_entry(number, dice) for number in part)
        store.database.add_rows(batch, durable=False)
