import csv
import html
import io
import json
import re
from unittest.mock import patch

import pytest
import sqlalchemy as sa

from tests.oversight.people import everything_stored
from tests.server.console.visitor import Visitor
from tests.server.running import Running
from toolveil import Blocked, Finding
from toolveil.errors import Cause
from toolveil.oversight.trail import parse_time
from toolveil.store.chain import Entry, Head

EMAIL = "mira@example.com"


def record_at(server, account, *times, tool="crm"):
    values = [(Finding("EMAIL", "to", None, "rules", "passed"), None)]
    with patch("toolveil.store.chain.now", map(parse_time, times).__next__):
        _, batch = Head.new().extend(Entry("call", "allowed", account, tool, values=values) for _ in times)
    server.store.database.add_rows(batch)


def text_of(response, id):
    return html.unescape(re.sub("<[^>]*>", "", re.search(rf'<(\w+) id="{id}".*?</\1>', response.text, re.S)[0]))


@pytest.mark.parametrize(
    ("zone", "calls"), [("UTC", 3), ("Europe/Berlin", 4), ("America/New_York", 2), ("Pacific/Auckland", 4)]
)
def test_what_reached_this_tool_on_tuesday(server, account, visitor, zone, calls):
    times = ("02T23:10", "02T23:59", "03T00:00", "03T10:00", "03T23:30")
    record_at(server, account, *(f"2026-03-{time}" for time in times))
    record_at(server, account, "2026-03-03T12:00", tool="other")
    ada, asked = visitor("auditor"), {"first": "2026-03-03", "last": "2026-03-03", "tz": zone, "tool": "crm"}
    page = ada.get("overview", **asked)
    assert text_of(page, "range") == f"Tuesday 03 March 2026, in {zone}."
    assert text_of(page, "reached") == text_of(page, "in-clear") == str(calls)
    assert len(ada.get("trail.jsonl", **asked).text.splitlines()) == calls
    assert f'"crm","EMAIL","{calls}","0","{calls}"' in ada.get("overview.csv", **asked).text
    week = ada.get("overview", **asked | {"first": "2026-03-01", "last": "2026-03-09"})
    assert f"Tuesday 03 March 2026 · Reached the tool: {calls}<" in week.text


def test_a_zone_off_the_hour_is_told_that_the_range_was_widened(visitor):
    page = visitor("auditor").get("overview", first="2026-03-03", last="2026-03-03", tz="Asia/Kolkata")
    assert "Monday 02 March 2026, 23:30 to Wednesday 04 March 2026, 00:30" in text_of(page, "range")
    assert "was widened" in page.text


def test_the_trail_is_filtered_and_paged(server, account, visitor):
    record_at(server, account, *(f"2026-03-03T10:{minute:02}" for minute in range(60)))
    ada = visitor("auditor")
    newest = ada.get("trail", tool="crm", tz="Europe/Berlin")
    older = ada.get(html.unescape(re.search(r'rel="next" href="/console/([^"]+)', newest.text)[1]))
    minutes = re.findall(r"Tue 2026-03-03 11:(\d\d):00 CET", newest.text + older.text)
    assert minutes == [f"{minute:02}" for minute in reversed(range(60))]
    assert "No record matches" in ada.get("trail", tool="crm", category="PHONE").text
    assert "No record matches" not in ada.get("trail", category="email").text


@pytest.mark.parametrize("page", ["trail", "overview", "trail.csv"])
def test_a_bad_filter_is_named(visitor, page):
    ada = visitor("auditor")
    for query, message in [
        ({"first": "Tuesday"}, "A day looks like"),
        ({"last": "9999-12-31"}, "A day looks like"),
        ({"first": "2026-03-04", "last": "2026-03-03"}, "after the last"),
        ({"tz": "Mars/Olympus"}, "A time zone is"),
    ]:
        response = ada.get(page, **query)
        assert (response.status_code, message in response.text) == (422, True)


def test_exports_hold_no_value_note_or_formula(server, visitor, hold):
    rita = visitor("reviewer", "auditor")
    rita.post(f"queue/{hold(tool='=1+1')}", action="reject", note="about Zorbo")
    table, lines = rita.get("trail.csv", tool="=1+1"), rita.get("trail.jsonl", tool="=1+1")
    assert [row["tool"] for row in csv.DictReader(io.StringIO(table.text))] == ["'=1+1"] * 2
    assert [json.loads(line)["outcome"] for line in lines.text.splitlines()] == ["held", "rejected"]
    assert not re.search(f"{EMAIL}|Zorbo", table.text + lines.text)


def test_an_edited_record_shows_in_the_chains_state(home):
    with Running(home) as server, Visitor(server, "auditor") as ada:
        assert "not been checked" in text_of(ada.get("trail"), "chain")
        with server.store.database.begin() as connection:
            for name in connection.scalars(sa.text("SELECT name FROM sqlite_master WHERE type = 'trigger'")).all():
                connection.execute(sa.text(f"DROP TRIGGER {name}"))
            connection.execute(sa.text("UPDATE audit_records SET outcome = 'edited' WHERE seq = 1"))
        ada.post("trail/verify")
        assert "The chain is broken" in text_of(ada.get("trail"), "chain")


def test_a_refused_change_keeps_the_call_and_the_note(server, visitor, hold):
    id, rita = hold(), visitor("reviewer")
    for form, message in [
        ({"action": "redact", "text": "absent", "category": "person name"}, "does not hold that text"),
        ({"action": "approve", "text": "Zorbo"}, "not redacted yet"),
        ({"action": "release"}, "The action is"),
    ]:
        response = rita.post(f"queue/{id}", note="half a note", **form)
        assert (response.status_code, message in response.text, "half a note" in response.text) == (422, True, True)
    assert server.post(f"tool-calls/{id}/collect")["status"] == "held"


def test_a_blocked_call_is_shown_and_can_only_be_dismissed(server, account, visitor, make_gateway):
    gateway, rita = make_gateway(options={"account": account, "store": server.store}), visitor("reviewer")
    with (
        patch("toolveil.pipeline.steps.verify", side_effect=Blocked("it changed", Cause.VERIFY)),
        pytest.raises(Blocked),
    ):
        gateway.redact("send", {"to": EMAIL})
    address = rita.get("queue").headers["location"].removeprefix("/console/")
    page = rita.get(address)
    assert (text_of(page, "reason"), text_of(page, "exact")) == ("It changed.", '{"to": "<EMAIL_1>"}')
    assert 'value="approve"' not in page.text
    assert rita.post(address, action="approve").status_code == 422
    rita.post(address, action="reject")
    assert "No call is waiting" in rita.get("queue").text


def test_the_second_reviewer_is_told(visitor, hold):
    id = hold()
    assert visitor("reviewer").post(f"queue/{id}", action="reject").status_code == 303
    late = visitor("reviewer").post(f"queue/{id}", action="approve")
    assert (late.status_code, "A reviewer rejected the call" in late.text) == (409, True)


def test_a_trial_shows_each_fate_and_leaves_nothing(server, visitor):
    rita = visitor("reviewer", account="acme")
    rita.get("queue")
    kept = server.rows(sa.text("SELECT * FROM audit_records")), server.rows(sa.text("SELECT * FROM reviews"))
    for policy, tool, arguments, expected in [
        ("default", "send", {"to": EMAIL}, r'held.*\{"to": "<EMAIL_1>"\}'),
        ("default", "notify", {"to": EMAIL, "cc": "bo@example.com"}, rf'allowed.*"{EMAIL}", "cc": "<EMAIL_1>"'),
        ("default", "dial", {"phone": 4155550137}, "blocked.*JSON number"),
        ("default", "raw", {"to": EMAIL}, f"bypassed.*{EMAIL}"),
        ("watch", "send", {"to": EMAIL}, f"observed.*{EMAIL}"),
    ]:
        call = json.dumps({"tool_name": tool, "arguments": arguments}, indent=2).replace("\n", "\r\n")
        assert re.search(expected, text_of(rita.post("try", policy=policy, call=call), "result"), re.S)
    assert kept == (server.rows(sa.text("SELECT * FROM audit_records")), server.rows(sa.text("SELECT * FROM reviews")))
    assert EMAIL not in server.log() + everything_stored(server)


@pytest.mark.parametrize(
    ("call", "message"), [("", "Paste one call"), ('{\n"tool_name": }', "Line 2: not valid JSON"), ("{}", "needs")]
)
def test_a_trial_names_what_is_wrong_with_the_call(visitor, call, message):
    response = visitor("auditor").post("try", call=call)
    assert (response.status_code, message in response.text) == (422, True)
