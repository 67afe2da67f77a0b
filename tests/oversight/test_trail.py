import csv
import io
import itertools
import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.oversight.people import EMAIL
from toolveil import Finding
from toolveil.errors import NotFound, Refused
from toolveil.oversight.trail import (
    Filter,
    Trail,
    catch_up,
    chain_state,
    overview,
    parse_time,
    rollup,
    verify_and_remember,
)
from toolveil.oversight.trail.export import csv_lines, records_as_csv, records_as_json_lines
from toolveil.oversight.trail.filters import DAY, HOUR
from toolveil.store import chain
from toolveil.store.chain import Entry

START = parse_time("2027-01-04")


def write(store, monkeypatch, dice, count):
    """Records at random times, many of them at the same one."""
    monkeypatch.setattr(chain, "now", lambda: START + dice.randrange(4 * 24 * 3) * HOUR // 3)
    with store.audit.transaction() as transaction:
        for _ in range(count):
            categories = dice.choices(["EMAIL", "PHONE"], k=dice.randrange(3))
            values = [
                (Finding(name, "", "", "rules", dice.choice(["redacted", "passed"])), None) for name in categories
            ]
            names = [dice.choice(among) for among in (["allowed", "blocked"], "ab", "xyz")]
            ids = [f"{dice.getrandbits(128):032x}", dice.choice(["", "s1", "s2"]), dice.choice(["", "t1"])]
            transaction.entries.append(Entry("call", *names, *ids, values=values))


@pytest.fixture
def store(database, make_gateway, monkeypatch):
    """Two chains, of which readers have seen a part, and then raced for the rest."""
    monkeypatch.setattr(rollup, "_RECORDS_PER_STEP", 40)
    dice, stores = random.Random(6), [make_gateway().store for _ in range(2)]
    write(stores[0], monkeypatch, dice, 100)
    catch_up(stores[0].database)
    for store in stores:
        write(store, monkeypatch, dice, 100)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(catch_up, [store.database for store in stores * 2]))
    write(stores[1], monkeypatch, dice, 20)
    return stores[0]


def matches(record, wanted):
    names = ("tool", "outcome", "session_id", "trace_id")
    return (
        record.account == "a"
        and all(getattr(wanted, name) in ("", getattr(record, name)) for name in names)
        and wanted.category in ("", *(finding.category for finding in record.findings))
        and (wanted.since or 0) <= record.at < (wanted.until or 2**62)
    )


def test_pages_hold_exactly_the_matching_records(store):
    everything, trail = list(Trail(store, None).all()), Trail(store, "a")
    assert len(everything) == 320
    ranges = [{}, {"since": START + DAY + HOUR // 3, "until": START + 3 * DAY + HOUR // 3}]
    parts = [{}, {"tool": "x", "outcome": "blocked"}, {"category": "PHONE"}, {"session_id": "s1", "trace_id": "t1"}]
    for times, part in itertools.product(ranges, [*parts, {"session_id": "s2"}]):
        wanted = Filter(**times, **part)
        expected = [record for record in everything if matches(record, wanted)]
        page = trail.page(wanted, size=7)
        paged = list(page.records)
        while page.cursor:
            page = trail.page(wanted, page.cursor, size=7)
            paged += page.records
        assert expected
        assert paged[::-1] == expected == list(trail.all(wanted))
    theirs = next(record for record in everything if record.account == "b")
    assert Trail(store, "b").page(Filter(call_id=theirs.call_id)).records == [theirs]
    with pytest.raises(NotFound):
        trail.call(theirs.call_id)
    assert trail.page(Filter(tool="\0\ud800", session_id="\0")).records == []
    with pytest.raises(Refused):
        trail.page(cursor="1; drop")


def test_the_overview_agrees_with_the_records(store):
    ranges = [(None, None), (START + 5 * HOUR, START + 3 * DAY + 2 * HOUR), (START + HOUR, START + 20 * HOUR)]
    for times, (step, length), category in itertools.product(ranges, [("day", DAY), ("hour", HOUR)], ["", "EMAIL"]):
        wanted = Filter(*times, category=category)
        records, counted = list(Trail(store, "a").all(wanted)), overview(store, "a", wanted, step)
        assert {row[:2]: row.calls for row in counted.by_time} == Counter(
            (r.at - r.at % length, r.outcome) for r in records
        )
        assert {row[:2]: row.calls for row in counted.by_tool} == Counter((r.tool, r.outcome) for r in records)
        reached = [(r.tool, f) for r in records if r.outcome == "allowed" for f in r.findings]
        for action, column in ("passed", "in_clear"), ("redacted", "replaced"):
            values = Counter((t, f.category) for t, f in reached if f.action == action and category in ("", f.category))
            assert Counter({row[:2]: getattr(row, column) for row in counted.by_category}) == values
    state = chain_state(store)
    assert (state.records, state.chains, state.problems) == (320, 2, [])


def test_a_session_whose_id_was_hashed_is_found_by_its_id(gateway):
    call = gateway.session(EMAIL).redact("send", {"to": "x"})
    (record,) = Trail(gateway.store, "default").page(Filter(session_id=EMAIL)).records
    assert record.call_id == call.call_id
    assert EMAIL not in repr(record)


def test_the_state_shows_a_cut_tail_at_once_and_an_edit_after_a_check(gateway):
    for _ in range(3):
        gateway.redact("send", {"to": "x"})
    assert chain_state(gateway.store).verified_at is None
    with gateway.store.database.begin() as connection:
        connection.exec_driver_sql("DROP TRIGGER audit_records_no_delete")
        connection.exec_driver_sql("DROP TRIGGER audit_records_no_update")
        connection.exec_driver_sql("DELETE FROM audit_records WHERE seq = 3")
        connection.exec_driver_sql("UPDATE audit_records SET tool = 'other' WHERE seq = 1")
    (cut,) = chain_state(gateway.store).problems
    assert "up to 3 is gone" in cut
    verify_and_remember(gateway.store)
    assert "record 1 was edited" in chain_state(gateway.store).problems[1]


def test_exports_hold_no_part_of_a_value(make_gateway):
    gateway = make_gateway(style="masked")
    gateway.redact("=cmd()", {"to": EMAIL})
    records = list(Trail(gateway.store, "default").all())
    lines, table = "".join(records_as_json_lines(records)), "".join(records_as_csv(records))
    assert "example.com" not in lines + table
    (row,) = csv.DictReader(io.StringIO(table.lstrip("\ufeff")))
    assert row["tool"] == "'=cmd()"
    assert json.loads(row["findings"]) == json.loads(lines)["findings"]


@pytest.mark.parametrize(
    "text", ["=1+1", "+1 415 555 0137", "@SUM(A1)", "\t=1", "-2", "4111111111111111", "12e45", "1-2"]
)
def test_a_cell_stays_text(text):
    assert list(csv.reader(csv_lines(["a"], [{"a": text}])))[-1] == [f"'{text}"]


def test_times():
    assert parse_time("2027-01-04T01:00+01:00") == START == 1799020800 * 10**6
    with pytest.raises(Refused):
        parse_time("Tuesday")
