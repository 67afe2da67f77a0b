"""A decision is one that the reviewer made, on the call as she saw it."""

import base64
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.browser import click, expect
from tests.oversight.people import desk_for, outcomes
from tests.server.console.reviewer import box_of, is_at, open_call, select, status
from tests.server.running import wait_until

EMAIL = "mira@example.com"
NOTE_SUBMISSIONS = "sent = []; addEventListener('submit', e => (e.preventDefault(), sent.push(e.submitter.value)))"


@pytest.fixture
def pass_time(page):
    """The page's clock stands still but for this, so that a slow machine changes nothing."""
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    return page.clock.run_for


def test_repeated_presses_never_decide_the_next_call(page, screen, server, hold, pass_time):
    def point(name):
        box = page.get_by_role("button", name=name).bounding_box()
        at = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        (page.touchscreen.tap if screen == "phone" else page.mouse.click)(*at)

    def by_key():
        page.keyboard.press("a")
        page.keyboard.press("Enter")

    ids = [hold() for _ in range(4)]
    open_call(page, ids[0])
    for following, decide in zip(ids[1:], (lambda: point("Approve"), lambda: point("Reject"), by_key), strict=True):
        pass_time(800)
        with page.expect_event("load"):
            decide()
        assert is_at(page, following)
        page.evaluate(NOTE_SUBMISSIONS)
        for gap in (0, 100, 480, 480, 600):
            pass_time(gap)
            decide()
        pass_time(800)
        page.keyboard.press("Space")
        assert page.evaluate("sent") == []
        expect(page.get_by_text("came too soon")).to_be_visible()
        page.reload()
    assert [status(server, id) for id in ids] == ["allowed", "blocked", "allowed", "held"]


def test_only_a_fresh_enter_follows_up_a_shortcut(page, hold, pass_time):
    open_call(page, hold(f"{EMAIL}\n" + "".join(f"line {n}.\n" for n in range(200))))
    page.evaluate(NOTE_SUBMISSIONS)
    pass_time(800)
    covered_from = page.locator(".actions").bounding_box()["y"]
    page.evaluate("addEventListener('scrollend', () => (window.pagedTo = scrollY))")
    page.keyboard.press("a")
    page.keyboard.press("Space")
    wait_until(lambda: page.evaluate("window.pagedTo"))
    assert page.evaluate("pagedTo") <= covered_from  # no line was skipped
    for keys in (["x", "Space"], ["a", "ArrowDown", "Enter"], ["a", "Escape", "Enter"]):
        for key in keys:
            page.keyboard.press(key)
    page.keyboard.down("Enter")
    page.get_by_role("button", name="Approve").focus()
    page.keyboard.down("Enter")  # still held
    page.keyboard.up("Enter")
    assert page.evaluate("sent") == []
    page.keyboard.press("x")
    page.keyboard.press("Enter")
    assert page.evaluate("sent") == ["reject"]


def test_a_call_that_changed_since_it_was_shown_is_not_decided(page, server, account, hold):
    id, sam = hold(), desk_for(server, "sam", account)
    sam.redact(id, "Zorbo")
    open_call(page, id)
    expect(page.get_by_role("button", name="Undo")).to_have_count(0)
    sam.undo(id)
    page.get_by_label("Note").fill("looks clean")
    click(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("was changed after you opened it")
    expect(page.locator("#call dd")).to_have_text("Tell Zorbo at <EMAIL_1>")
    expect(page.get_by_label("Note")).to_have_value("looks clean")
    assert status(server, id) == "held"


def test_every_value_has_a_row(page, hold):
    packed = base64.b64encode(json.dumps({"note": "sent to the archive", "force": True}).encode()).decode()
    more = {"delete_all": True, "cc": [], "owner": None, "tag": "", "rows": [{}, False, 0], "query": '{"dry": false}'}
    open_call(page, hold(EMAIL, **more, packed=packed, **{"k" * 500 + " Zorbo": 1}))
    rows = list(zip(*(page.locator(f"#call {part}").all_inner_texts() for part in ("dt", "dd")), strict=True))
    assert rows == [
        ("body", "<EMAIL_1>"),
        ("delete_all", "true"),
        ("cc", "[]"),
        ("owner", "null"),
        ("tag", '""'),
        ("rows[0]", "{}"),
        ("rows[1]", "false"),
        ("rows[2]", "0"),
        ("query.dry", "false"),
        ("packed", packed),
        ("packed.note", "sent to the archive"),
        ("packed.force", "true"),
        ("k" * 500 + " (key)", "k" * 500 + " Zorbo"),
        ("k" * 500, "1"),
    ]


def test_a_refusal_keeps_every_choice_and_redactions_can_be_undone(page, server, hold):
    id = hold(subject="Zorbo again")
    open_call(page, id)
    page.get_by_label("Select text above").fill("Zorbo")
    page.get_by_label("Category").select_option("ADDRESS")
    page.get_by_label("Where").select_option(label="subject")
    click(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("not redacted yet")
    click(page, "Redact")
    values = page.locator("#call dd")
    expect(values).to_have_text(["Tell Zorbo at <EMAIL_1>", "<ADDRESS_1> again"])
    expect(page.get_by_role("status")).to_contain_text("Redacted in 1 place. It still stands in 1 more")
    page.get_by_label("Select text above").fill("Tell")
    click(page, "Redact")
    click(page, "Undo")
    expect(values).to_have_text(["Tell Zorbo at <EMAIL_1>", "<ADDRESS_1> again"])
    click(page, "Undo")
    expect(page.get_by_role("button", name="Undo")).to_have_count(0)
    click(page, "Approve")
    released = server.post(f"tool-calls/{id}/collect")
    assert released["arguments"] == {"body": "Tell Zorbo at <EMAIL_1>", "subject": "Zorbo again"}
    assert outcomes(server, id) == ["held", "redacted", "redacted", "undone", "undone", "approved", "released"]


@pytest.mark.parametrize("place", [".fields", "#exact"])
def test_a_selection_inside_a_word_is_redacted(page, hold, place):
    open_call(page, hold(f"I\nnoodles, noodle, noodlebar {EMAIL}"))
    page.get_by_text("The same as JSON").click()
    select(page, "noodle", place)
    expect(page.get_by_label("Select text above")).to_have_value("noodle")
    click(page, "Redact")
    expect(page.locator("#call dd")).to_have_text("I <PERSON_NAME_1>s, <PERSON_NAME_1>, noodlebar <EMAIL_1>")
    expect(page.get_by_role("status")).to_contain_text("Redacted in 2 places. It still stands in 1 more")


def test_each_line_reads_in_its_own_direction(page, hold):
    leftward = ["שלח Zoom מחר", "Visa חייב אותי", "أرسل Word غدا"]
    rightward = ["דני asked for it", "Call כהן now"]
    open_call(page, hold("\n".join([*leftward, *rightward, EMAIL])))
    page.get_by_text("The same as JSON").click()
    for place in (".fields", "#exact"):
        for line in leftward + rightward:
            way = -1 if line in leftward else 1
            spots = [(round((box := box_of(page, word, place))["y"] / 9), way * box["x"]) for word in line.split()]
            assert spots == sorted(spots), (place, line)


@pytest.mark.parametrize("is_collected", [False, True])
def test_the_time_left_is_the_waiting_callers(page, server, account, hold, is_collected):
    desk, call = desk_for(server, "sam", account), {"tool_name": "send", "arguments": {"to": EMAIL}}
    route = f"tool-calls/{hold()}/collect" if is_collected else "tool-calls"
    with ThreadPoolExecutor(1) as caller:
        waiting = caller.submit(server.post, route, wait=600, **call)
        try:
            wait_until(lambda: any(item.is_waited_for for item in desk.items()))
            page.clock.install()
            page.goto("/console/queue")
            for place in ("#left", "#queue [data-seconds]"):
                expect(page.locator(place)).to_have_text(re.compile(r"^\d min left"))
            page.clock.fast_forward(601_000)
            expect(page.locator("#left")).to_have_text("time is up")
        finally:
            desk.reject(desk.items()[0].id)
        assert waiting.result()["status"] == "blocked"
