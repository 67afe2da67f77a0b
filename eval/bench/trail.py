"""Verifying, searching and browsing a trail, when it is short and when it is long."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

import httpx2

from bench.measure import BenchmarkError, milliseconds
from bench.plan import Plan
from bench.processes import new_key, run, service
from bench.records import CATEGORIES, TOOLS, call_id, fill
from bench.report import duration, table
from toolveil import load_policy
from toolveil.oversight.trail import Filter, Trail, catch_up
from toolveil.oversight.trail.filters import DAY
from toolveil.store import Store
from toolveil.store.tables import now, show_time

_DAYS = 90
_SHORT = 1000
_NEW = 1000
_SEARCHES = {
    "the newest": (),
    "tool, outcome and category": (f"--tool={TOOLS[9]}", "--outcome=blocked", "--category=EMAIL"),
}


@contextmanager
def _signed_in(port: int, key: str) -> Iterator[httpx2.Client]:
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}/console", trust_env=False, timeout=None) as browser:
        [token] = re.findall(r'name="token" value="(\w+)"', browser.get("sign-in").text)
        browser.post("sign-in", data={"key": key, "token": token})
        yield browser


def _fetch(browser: httpx2.Client, page: str) -> None:
    if (status := browser.get(page).status_code) != 200:
        raise BenchmarkError(f"the console answered {status} for {page}")


def _pages(store: Store, middle: int) -> dict[str, str]:
    day = f"first={show_time(middle)[:10]}&last={show_time(middle)[:10]}"
    year = f"first={show_time(now() - 365 * DAY)[:10]}"
    halfway = Trail(store, "main").page(Filter(until=middle), "", 1).cursor
    return {
        "trail, the newest": "trail",
        "trail, a day in the middle": f"trail?{day}",
        "trail, the rarest tool": f"trail?tool={TOOLS[-1]}",
        "trail, a tool never called": "trail?tool=none",
        "trail, the rarest category": f"trail?category={CATEGORIES[-1]}",
        "trail, tool, outcome and category": f"trail?tool={TOOLS[9]}&outcome=blocked&category=EMAIL",
        "trail, an old session": "trail?session=s0",
        "trail, an old trace": "trail?trace=t0",
        "trail, halfway down": f"trail?cursor={halfway}",
        "one call": f"trail/{call_id(0)}",
        "overview, two weeks": "overview",
        "overview, one tool on one day": f"overview?tool={TOOLS[0]}&{day}",
        "overview, a year": f"overview?{year}",
        "overview, a year in Europe/Berlin": f"overview?{year}&tz=Europe/Berlin",
        "the empty queue": "queue",
        "one day as CSV": f"trail.csv?{day}",
    }


def _questions(store: Store, keys: list[str], middle: int, repeats: int) -> dict[str, float]:
    times = {"Count a trail that nobody has read": milliseconds(catch_up, store.database)}
    times["`audit verify`"] = run("audit", "verify")[0]
    times |= {f"`audit list`: {name}": run("audit", "list", *options)[0] for name, options in _SEARCHES.items()}
    with service() as port, _signed_in(port, keys[0]) as main, _signed_in(port, keys[1]) as small:
        visits = {name: (main, page) for name, page in _pages(store, middle).items()}
        for name, visit in (visits | {"trail, a small account": (small, "trail")}).items():
            times[f"Console: {name}"] = median(milliseconds(_fetch, *visit) for _ in range(repeats))
    return times


def trail(plan: Plan) -> str:
    keys, columns = [new_key(account, "auditor", "reviewer") for account in ("main", "small")], {}
    end, written = now(), 0
    days = range(end - _DAYS * DAY, end)
    with Store(load_policy()) as store:
        # One store serves for both lengths, since a database that the user names cannot be emptied.
        for length in [_SHORT] * (plan.sizes.records > _SHORT + _NEW) + [plan.sizes.records]:
            fill(store, range(written, length), days)
            times = _questions(store, keys, days[len(days) // 2], plan.sizes.repeats)
            written = length + _NEW
            fill(store, range(length, written), days[-DAY:])
            times[f"Count {_NEW:,} new records"] = milliseconds(catch_up, store.database)
            columns[f"{length:,} records"] = times
    rows = ([question, *(duration(column[question]) for column in columns.values())] for question in times)
    return table(["Question", *columns], rows)
