"""Fills a scratch store with audit records, and times what the console asks of it.

python eval/bench_trail.py [--records N] [--days N] [--database-url URL]

A database that is named must be an empty scratch one: records cannot be deleted from it.
"""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import sqlalchemy as sa

from toolveil import Finding, Policy
from toolveil.categories import BUILT_IN
from toolveil.store import Store
from toolveil.store.chain import Entry, Head
from toolveil.store.tables import audit_records, metadata, now
from toolveil.trail import Filter, Trail, catch_up, chain_state, overview
from toolveil.trail.filters import DAY

TOOLS = [f"tool_{number}" for number in range(30)]
RECORDS_PER_CHAIN = 2000


def entry(number: int, dice: random.Random) -> Entry:
    categories = dice.choices(
        list(BUILT_IN), [2.0**-rank for rank in range(len(BUILT_IN))], k=dice.choice((0, 0, 1, 3))
    )
    return Entry(
        kind="call",
        outcome=dice.choices(("allowed", "blocked", "observed"), (97, 2, 1))[0],
        account=dice.choices(("main", "small"), (99, 1))[0],
        tool=dice.choices(TOOLS, [1 / rank**2 for rank in range(1, len(TOOLS) + 1)])[0],
        call_id=f"{number:032x}",
        session_id=f"s{number // 20}",
        trace_id=f"t{number // 4}",
        detail={"policy": "default", "policy_hash": "0" * 16, "models": "rules"},
        values=[(Finding(name, "body", f"<{name}_1>", "rules"), None) for name in categories],
    )


def fill(store: Store, numbers: range, start: int, gap: float) -> None:
    dice = random.Random(numbers.start)
    for first in numbers[::RECORDS_PER_CHAIN]:
        part = range(first, min(first + RECORDS_PER_CHAIN, numbers.stop))
        with patch("toolveil.store.chain.now", (start + int(number * gap) for number in part).__next__):
            _, batch = Head.new().extend(entry(number, dice) for number in part)
        with store.database.begin(durable=False) as connection:
            for table, rows in batch.items():
                if rows:
                    connection.execute(metadata.tables[table].insert(), rows)


def report(name: str, action: Callable[[], object], times: int = 5) -> None:
    seconds = []
    for _ in range(times):
        began = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - began)
    print(f"| {name} | {statistics.median(seconds) * 1000:,.0f} | {max(seconds) * 1000:,.0f} |", flush=True)


def measure(store: Store, records: int, days: float) -> None:
    start, gap = now() - int(days * DAY), days * DAY / records
    middle = start + int(days * DAY / 2)
    fill(store, range(records), start, gap)
    print(f"{records:,} records over {days:g} days, on {'SQLite' if store.database.is_sqlite else 'PostgreSQL'}\n")
    print("| Question | Median, ms | Slowest, ms |\n|---|--:|--:|")
    report("Once: count a trail that nobody has read", partial(catch_up, store.database), 1)
    fill(store, range(records, records + 1000), start, gap)
    report("Count 1,000 new records", partial(catch_up, store.database), 1)

    trail = Trail(store, "main")
    for name, wanted in {
        "newest": Filter(),
        "a day in the middle": Filter(middle, middle + DAY),
        "the rarest tool": Filter(tool=TOOLS[-1]),
        "a tool that was never called": Filter(tool="none"),
        "the rarest category": Filter(category=list(BUILT_IN)[-1]),
        "tool, outcome and category": Filter(tool=TOOLS[9], outcome="blocked", category="EMAIL"),
        "an old session": Filter(session_id="s7"),
        "an old trace": Filter(trace_id="t7"),
    }.items():
        report(f"Page: {name}", partial(trail.page, wanted))
    report("Page: a small account", Trail(store, "small").page)
    report("Page: halfway down", partial(trail.page, Filter(), trail.page(Filter(until=middle)).cursor))
    report("One call", partial(Trail(store, None).call, f"{records // 2:032x}"))
    report("Overview: everything, by day", partial(overview, store, "main"))
    report("Overview: a week, by hour", partial(overview, store, "main", Filter(middle, middle + 7 * DAY), "hour"))
    report("Overview: one tool, one day", partial(overview, store, "main", Filter(middle, middle + DAY, tool=TOOLS[0])))
    report("Export: the first record", lambda: next(trail.all()))
    report("The chain's state", partial(chain_state, store))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--days", type=float, default=90)
    parser.add_argument("--database-url")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        policy = Policy(rules_only=True, store={"home": Path(home), "database_url": options.database_url})
        with Store(policy) as store:
            with store.database.begin() as connection:
                if connection.execute(sa.select(audit_records).limit(1)).first():
                    parser.error("that database already has a trail")
            measure(store, options.records, options.days)


if __name__ == "__main__":
    main()
