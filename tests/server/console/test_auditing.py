"""What an auditor is told, in Chromium."""

import base64
import csv
import json
import re

import pytest

from tests.browser import click, expect, fits_the_width
from tests.oversight.people import desk_for, everything_stored, hold
from tests.server.console.auditing import MAIL, beside, servers, try_call  # noqa: F401
from tests.store.trail import execute
from toolveil import Blocked
from toolveil.oversight.trail import verify_and_remember

# ruff: noqa: F811
EMAIL = "mira@example.com"
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(256))).decode()


def follow(page, selector):
    with page.expect_event("load"):
        page.locator(selector).first.click()


def listed(page):
    return page.locator("#records tbody tr")


def test_an_observed_call_that_would_be_blocked_is_read_in_full(page, server):
    assert server.post("tool-calls", tool_name="send_email", arguments=MAIL)["arguments"] == MAIL
    page.goto("/console/overview")
    expect(page.locator("#in-clear")).to_have_text("4")
    expect(page.locator("#categories .chip")).to_have_text(["EMAIL", "PERSON_NAME", "SSN"])
    expect(page.locator("#gaps")).to_have_count(0)
    assert page.locator("#categories a.badge").first.bounding_box()["x"] < page.viewport_size["width"] - 20
    follow(page, "#in-clear a")
    expect(listed(page)).to_contain_text(["would be blocked: the policy blocks any value at cc"])

    try_call(page, json.dumps({"tool_name": "send_email", "arguments": MAIL}))
    expect(page.locator("#result")).to_contain_text("Enforcing would block it: the policy blocks any value at cc")
    expect(page.locator("#findings .chip")).to_have_text(["EMAIL", "EMAIL", "PERSON_NAME", "SSN"])
    assert fits_the_width(page)


def test_a_restored_value_is_sent_in_clear_and_belongs_to_its_call(page, beside, account):
    allow = [{"path": "to", "categories": ["EMAIL"]}]
    gateway = beside(
        tools={"crm": {"inside": True}, "send": {"allow": allow}, "held": {"allow": allow, "review": True}}
    )
    with gateway.session() as session:
        token = session.receive("crm", EMAIL)
        sent, id = session.redact("send", {"to": token}), hold(session, {"to": token}, "held")
        page.goto("/console/overview")
        expect(page.locator("#in-clear")).to_have_text("1")
        desk_for(gateway, account=account).approve(id)
        assert gateway.collect(id).arguments == sent.arguments == {"to": EMAIL}
        session.restore(token)  # for the agent, which is no tool
    page.reload()
    expect(page.locator("#in-clear")).to_have_text("2")
    expect(page.locator("#replaced")).to_have_text("0")
    for call_id in (sent.call_id, id):
        page.goto(f"/console/trail/{call_id}")
        expect(page.locator("tr", has_text="restored in clear")).to_contain_text([re.compile(r"EMAIL\s+to\s")])
        assert fits_the_width(page)


def test_what_was_not_looked_at_stands_beside_the_figure_under_any_filter(page, server, beside):
    tools = {"raw": {"bypass": True}, "files": {"attachments": ["shot"]}, "some": {"categories": ["EMAIL"]}}
    gateway = beside(rules_only=False, tools=tools)
    gateway.redact("raw", {"to": EMAIL})
    gateway.redact("files", {"shot": PNG})
    gateway.redact("some", {"text": "Ring 415-555-0137"})
    beside().redact("plain", {"text": "Hello"})
    server.post("tool-calls", tool_name="twice", arguments='{"a": 1, "a": 2}')  # observed, and unreadable
    gaps = {"bypassed": "raw", "in full": "twice", "attachments": "files", "PHONE": "some", "rules alone": "plain"}
    for query in ("", "?category=EMAIL", "?outcome=allowed"):
        page.goto(f"/console/overview{query}")
        expect(page.locator("#in-clear")).to_have_text("0")
        expect(page.locator("#gaps li")).to_contain_text(list(gaps))
        expect(page.get_by_text("No personal data was found in what was read")).to_be_visible()
    figure, note = (page.locator(selector).bounding_box() for selector in ("#in-clear", "#gaps"))
    assert 0 < note["y"] - figure["y"] < 100
    assert fits_the_width(page)
    for words, tool in gaps.items():
        page.goto("/console/overview?category=EMAIL")
        follow(page, f"#gaps li:has-text('{words}') a")
        expect(listed(page).locator("b")).to_have_text([tool])
    assert "not looked at: 1 call bypassed" in page.request.get("/console/overview.csv").text()
    page.goto("/console/overview?tool=files")
    expect(page.locator("#gaps li")).to_contain_text(["attachments"])


@pytest.mark.parametrize("where", ["overview", "trail"])
def test_a_misspelt_tool_is_named_and_the_tools_are_offered(page, server, where):
    server.post("tool-calls", tool_name="send_email", arguments=MAIL)
    page.goto(f"/console/{where}?tool=send_emial&tz=Asia/Tokyo")
    expect(page.get_by_role("alert")).to_contain_text("no tool of that name")
    expect(page.locator("#in-clear")).to_have_count(0)
    assert page.locator("#tool-names option").evaluate_all("all => all.map(o => o.value)") == ["send_email"]
    click(page, "send_email", "link")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.get_by_label("Tool", exact=True)).to_have_value("send_email")
    expect(page.get_by_label("Time zone")).to_have_value("Asia/Tokyo")


@pytest.fixture
def damage(server, account, beside):
    """Runs a statement on the second of three calls, as the database's owner can. Gives the calls' ids."""
    store, gateway = server.store, beside()
    ids = [gateway.redact("send", {"text": "Hello"}).call_id for _ in range(3)]
    second = f"WHERE call_id = '{ids[1]}'"
    triggers = [f"audit_records_no_{action}" for action in ("update", "delete")]
    names = triggers if store.database.is_sqlite else ["append_only ON audit_records"]
    execute(store, *(f"DROP TRIGGER IF EXISTS {name}" for name in names))
    execute(store, f"CREATE TABLE kept AS SELECT * FROM audit_records {second}")
    yield lambda statement: (execute(store, f"{statement} {second}"), ids)[1]
    execute(store, f"DELETE FROM audit_records {second}", "INSERT INTO audit_records SELECT * FROM kept")
    execute(store, "DROP TABLE kept")
    assert verify_and_remember(store).problems == []


def says_broken_everywhere(page, call_id):
    for where in ("trail", "overview", "queue", "try", f"trail/{call_id}"):
        page.goto(f"/console/{where}")
        expect(page.locator("#broken")).to_contain_text("The chain is broken")
        expect(page.get_by_text("no gaps")).to_have_count(0)
        assert fits_the_width(page)


def exported(page, format):
    return page.request.get(f"/console/trail.{format}").text().lstrip("\ufeff").splitlines()


def test_a_record_that_is_deleted_from_the_middle_breaks_the_chain_at_once(page, damage):
    def count():
        return int(re.search(r"holds (\d+) records", page.locator("#chain").inner_text())[1])

    page.goto("/console/trail")
    click(page, "Check every hash")
    expect(page.locator("#broken")).to_have_count(0)
    before, (first, _, last) = count(), damage("DELETE FROM audit_records")
    page.goto("/console/trail?tool=send&outcome=blocked")  # which lists none of them
    assert count() == before - 1
    says_broken_everywhere(page, first)
    follow(page, "#broken li a")
    expect(page.locator(".record")).to_contain_text([first, last])
    expect(page.locator(".record").last).to_contain_text("a record was removed before")
    assert "a record was removed" in json.loads(exported(page, "jsonl")[-1])["problem"]


@pytest.mark.parametrize("change", ["detail = 'not JSON'", "outcome = 'blocked'"])
def test_a_record_that_was_edited_is_shown_as_such(page, damage, change):
    page.goto("/console/overview")
    _, edited, _ = damage(f"UPDATE audit_records SET {change}")
    says_broken_everywhere(page, edited)
    follow(page, "#broken li a")
    expect(page.locator(".record", has_text="was edited")).to_contain_text([edited])
    for rows in (map(json.loads, exported(page, "jsonl")), csv.DictReader(exported(page, "csv"))):
        assert [row["call_id"] for row in rows if "was edited" in row["problem"]] == [edited]


def test_no_name_rests_in_an_id_and_the_id_still_finds_its_calls(page, server, beside, account):
    gateway = beside(tools={"held": {"review": True}, "stopped": {"block": ["to"]}})
    with gateway.session("Mira Holt") as session:
        ids = {"trace_id": "refund for Mira Holt"}
        session.restore(session.redact("send", {"to": EMAIL}, **ids).arguments)
        desk_for(gateway, account=account).reject(hold(session, tool="held", **ids))
        with pytest.raises(Blocked):
            session.redact("stopped", {"to": EMAIL}, **ids)
    for label, id, records in (("Trace", "refund for Mira Holt", 4), ("Session", "Mira Holt", 5)):
        page.goto("/console/trail")
        page.get_by_label(label).fill(id)
        click(page, "Filter")
        expect(listed(page)).to_have_count(records)
    follow(page, "#records a")
    follow(page, ".facts a")  # the session, as it is shown
    expect(listed(page)).to_have_count(5)
    assert "holt" not in everything_stored(server) + server.log().lower()


def test_the_figures_lead_to_their_records_and_a_listed_id_finds_its_call(page, beside):
    gateway = beside(tools={"send": {"allow": ["to"], "block": ["cc"]}})
    wanted = gateway.redact("send", {"to": EMAIL, "body": "Ring 415-555-0137"}).call_id
    gateway.redact("send", {"to": "415-555-0137", "body": EMAIL})
    gateway.redact("send", {"body": EMAIL})
    with pytest.raises(Blocked):
        gateway.redact("send", {"to": EMAIL, "phone": 4155550137})
    page.goto("/console/overview")
    follow(page, "#in-clear a")
    expect(listed(page)).to_have_count(2)
    page.go_back()
    follow(page, "#categories tr:has-text('EMAIL') a.badge")
    expect(listed(page)).to_have_count(1)
    shown = listed(page).get_by_role("link").inner_text()
    click(page, "Clear", "link")
    page.get_by_label("Call id").fill(shown)
    click(page, "Filter")
    expect(listed(page)).to_have_count(1)
    follow(page, "#records a")
    expect(page.locator("main")).to_contain_text(wanted)


def test_the_filters_outlast_a_check_and_a_bad_range(page, beside):
    beside().redact("send", {"to": EMAIL})
    page.goto("/console/trail?tool=send&tz=Europe/Berlin")
    click(page, "Check every hash")
    expect(page.locator("#chain")).to_contain_text(re.compile("were checked on .* CES?T"))
    for where, button in (("", "Filter"), ("Overview", "Show")):
        if where:
            page.goto("/console/overview?tool=send&tz=Europe/Berlin")
        page.get_by_label("First day").fill("2026-03-04")
        page.get_by_label("Last day").fill("2026-03-03")
        click(page, button)
        expect(page.get_by_role("alert")).to_have_text("The first day is after the last.")
        for label, value in {"Tool": "send", "Time zone": "Europe/Berlin", "First day": "2026-03-04"}.items():
            expect(page.get_by_label(label).first).to_have_value(value)


def test_a_trial_takes_json_however_it_is_laid_out_and_names_a_misspelt_key(page):
    for text in (
        '{"tool_name": "t", "arguments": {"to": "%s"}\n}',
        '{"tool_name": "t", "arguments":\n{"input": "%s"}\n}',
    ):
        try_call(page, text % EMAIL)
        expect(page.locator("#findings .chip")).to_have_text(["EMAIL"])
    try_call(page, json.dumps({"tool_name": "t", "argument": {"to": EMAIL}}))
    expect(page.get_by_role("alert")).to_contain_text('under "arguments"')
