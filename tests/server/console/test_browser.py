"""The console as a whole, in Chromium."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.browser import click, expect, press
from tests.server.console.reviewer import decide_by_key, select
from tests.server.running import wait_until
from toolveil import Gateway, Policy
from toolveil.pipeline.review_queue import Queue

MARKUP = """"'></textarea><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}"""


def test_a_tool_receives_exactly_what_the_reviewer_approved(page, server, account):
    received = []
    policy = Policy(rules_only=True, review=True, review_wait=60)
    with Gateway(policy, account=account, store=server.store) as gateway, ThreadPoolExecutor(1) as agent:

        @gateway.guard
        def send_email(body: str, priority: int):
            received.append((body, priority))

        sending = agent.submit(send_email, "Tell Zorbo that mira@example.com left", 2)
        wait_until(lambda: Queue(server.store).items(account))
        page.goto("/console/queue")
        expect(page.locator("#call mark")).to_have_text(["<EMAIL_1>"])
        expect(page.locator("#reason")).to_contain_text("EMAIL")
        assert "mira@" not in page.content()

        select(page, "Zorbo")
        expect(page.get_by_label("Select text above")).to_have_value("Zorbo")
        click(page, "Redact")
        expect(page.locator("#call mark")).to_have_text(["<PERSON_NAME_1>", "<EMAIL_1>"])
        shown = json.loads(page.locator("#exact").text_content())
        assert received == []
        click(page, "Approve")
        sending.result()
    assert received == [("Tell <PERSON_NAME_1> that <EMAIL_1> left", 2)] == [tuple(shown.values())]


def test_the_queue_is_worked_from_the_keyboard(page, server, hold):
    ids = [hold(tool=tool) for tool in ("first", "second", "third")]
    page.goto("/console/queue")
    for key, tool in (("j", "second"), ("j", "third"), ("k", "second")):
        press(page, key)
        expect(page.locator("h1")).to_contain_text(tool)
    page.keyboard.type("nextra jack")  # in a box, shortcuts are letters
    page.keyboard.press("Escape")
    page.keyboard.type("rzorbo")
    press(page, "Enter")
    decide_by_key(page, "a")
    expect(page.locator("h1")).to_contain_text("third")
    decide_by_key(page, "x")
    expect(page.locator("h1")).to_contain_text("first")

    replies = [server.post(f"tool-calls/{id}/collect") for id in ids]
    assert [reply["status"] for reply in replies] == ["held", "allowed", "blocked"]
    assert replies[1]["arguments"] == {"body": "Tell <PERSON_NAME_1> at <EMAIL_1>"}
    page.goto(f"/console/trail/{ids[1]}")
    expect(page.locator("blockquote")).to_have_text("extra jack")


def test_markup_stays_text_on_every_page(page, server, hold):
    def shows_markup(place):
        expect(page.locator(place).first).to_contain_text(MARKUP)
        expect(page.locator("main img, main script")).to_have_count(0)

    id = hold(f"{MARKUP} mira@example.com", tool=MARKUP, **{MARKUP: "bo@example.com"})
    page.goto("/console/queue")
    for place in ("h1", "#queue", "#call dd", "#call dt >> nth=1"):
        shows_markup(place)
    page.get_by_label("Note").fill(MARKUP)
    click(page, "Approve")
    server.post(f"tool-calls/{id}/collect")
    page.goto(f"/console/trail/{id}")
    shows_markup("blockquote")
    page.goto("/console/overview")
    shows_markup("#categories")
    page.locator("#tools a").click()
    shows_markup("h1")
    page.locator(".chart a:has(.reached)").click()
    expect(page.locator("#reached")).to_have_text("1")
    page.get_by_role("link", name="See the records").click()
    shows_markup("#records")
    expect(page.get_by_label("Tool")).to_have_value(MARKUP)
    with page.expect_download() as download:
        page.get_by_role("link", name="Export JSON Lines").click()
    assert {json.loads(line)["tool"] for line in download.value.path().read_text().splitlines()} == {MARKUP}
    click(page, "Check every hash")
    expect(page.locator("#chain")).to_contain_text("were checked")

    page.goto("/console/try")
    call = json.dumps({"tool_name": "send", "arguments": {"body": MARKUP}})
    page.get_by_label("A tool call as JSON").fill(call)
    click(page, "Try it")
    shows_markup("#call dd")
    expect(page.get_by_label("A tool call as JSON")).to_have_value(call)
    click(page, "Sign out")
    expect(page.get_by_label("Access key")).to_be_visible()


def test_hidden_characters_are_shown_and_can_be_selected(page, server, hold):
    id = hold("\u202eZor\u200bbo\x07\u3164 mira@example.com")
    page.goto("/console/queue")
    expect(page.locator("#call .code")).to_have_text(["U+0007", "U+202E", "U+200B", "U+3164"])
    assert not set("\u202e\u200b\x07\u3164") & set(page.content())
    page.get_by_text("The same as JSON").click()
    page.locator("#exact").evaluate(
        "({lastElementChild: s}) => getSelection().setBaseAndExtent(s, 1, s.childNodes[3], 2)"
    )
    expect(page.get_by_label("Select text above")).to_have_value("Zor\u200bbo")
    click(page, "Redact")
    click(page, "Approve")
    assert "<PERSON_NAME_1>\x07" in server.post(f"tool-calls/{id}/collect")["arguments"]["body"]
