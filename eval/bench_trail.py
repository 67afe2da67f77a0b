"""Fills a scratch store with audit records, and times the console's pages on it, over HTTP.

python eval/bench_trail.py [--records N] [--days N] [--database-url URL]

A database that is named must be an empty scratch one: records cannot be deleted from it.
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import httpx2
import sqlalchemy as sa
from bench_service import service

from toolveil import Finding, load_policy
from toolveil.categories import BUILT_IN
from toolveil.server.console.visits import SESSION, new_session
from toolveil.store import Store
from toolveil.store.api_keys import ApiKeys, Role
from toolveil.store.chain import Entry, Head
from toolveil.store.tables import audit_records, metadata, now, show_time
from toolveil.trail import Filter, Trail, catch_up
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

    with service() as port:
        measure_pages(store, port, middle, f"{records // 2:032x}")


def browser(store: Store, port: int, account: str) -> httpx2.Client:
    _, key = ApiKeys(store).create(account, [Role.AUDITOR, Role.REVIEWER], "ada")
    cookies = {SESSION: new_session(store, key)}
    return httpx2.Client(base_url=f"http://127.0.0.1:{port}/console", cookies=cookies, trust_env=False, timeout=None)


def measure_pages(store: Store, port: int, middle: int, call_id: str) -> None:
    day = f"first={show_time(middle)[:10]}&last={show_time(middle)[:10]}"
    year = f"first={show_time(now() - 365 * DAY)[:10]}"
    pages = {
        "Trail: the newest, with the chain's state": "trail",
        "Trail: a day in the middle": f"trail?{day}",
        "Trail: the rarest tool": f"trail?tool={TOOLS[-1]}",
        "Trail: a tool that was never called": "trail?tool=none",
        "Trail: the rarest category": f"trail?category={list(BUILT_IN)[-1]}",
        "Trail: tool, outcome and category": f"trail?tool={TOOLS[9]}&outcome=blocked&category=EMAIL",
        "Trail: an old session": "trail?session=s7",
        "Trail: an old trace": "trail?trace=t7",
        "Trail: halfway down": f"trail?cursor={Trail(store, 'main').page(Filter(until=middle)).cursor}",
        "Overview: two weeks": "overview",
        "Overview: one tool, one day": f"overview?tool={TOOLS[0]}&{day}",
        "Overview: a year": f"overview?{year}",
        "Overview: a year, in Europe/Berlin": f"overview?{year}&tz=Europe/Berlin",
        "The empty queue": "queue",
        "Export: one day as CSV": f"trail.csv?{day}",
    }
    owner = Trail(store, None).call(call_id)[0].account
    with browser(store, port, "main") as main, browser(store, port, "small") as small:
        for name, page in pages.items():
            report(name, partial(fetch, main, page))
        report("Trail: a small account", partial(fetch, small, "trail"))
        report("One call", partial(fetch, main if owner == "main" else small, f"trail/{call_id}"))


def fetch(client: httpx2.Client, page: str) -> None:
    client.get(page).raise_for_status()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--days", type=float, default=90)
    parser.add_argument("--database-url")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        # In the environment, so that the service opens the same store.
        os.environ.pop("TOOLVEIL_DATABASE_URL", None)
        os.environ.pop("TOOLVEIL_POLICY", None)
        os.environ |= {"TOOLVEIL_HOME": home, "TOOLVEIL_RULES_ONLY": "true"}
        if options.database_url:
            os.environ["TOOLVEIL_DATABASE_URL"] = options.database_url
        with Store(load_policy()) as store:
            with store.database.begin() as connection:
                if connection.execute(sa.select(audit_records).limit(1)).first():
                    parser.error("that database already has a trail")
            measure(store, options.records, options.days)


if __name__ == "__main__":
    main()
