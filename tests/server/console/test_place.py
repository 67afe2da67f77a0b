"""The reviewer keeps her place and what she typed, on any screen."""

from itertools import pairwise

import pytest

from tests.browser import click, expect, fits_the_width, press
from tests.oversight.people import desk_for, everything_stored, outcomes
from tests.server.console.reviewer import box_of, is_at, open_call, status
from tests.server.console.visitor import person

NOTE = "Quillon is\nher nickname"


def sign_in(page, server, account):
    page.get_by_label("Access key").fill(person(server, "reviewer", "auditor", account=account)[0])
    click(page, "Sign in")


def test_meeting_a_colleagues_decision(page, server, account, hold):
    ids, sam = [hold() for _ in range(5)], desk_for(server, "sam", account)
    open_call(page, ids[1])
    page.get_by_label("Note").fill(NOTE)
    sam.reject(ids[1])
    click(page, "Approve")
    assert is_at(page, ids[1])
    expect(page.get_by_role("alert")).to_contain_text("A reviewer rejected the call (sam, ")
    expect(page.get_by_label("Your note")).to_have_value(NOTE)
    click(page, "Go on to the next call", "link")
    assert is_at(page, ids[2])

    sam.approve(ids[3])
    assert status(server, ids[3]) == "allowed"
    press(page, "j")
    expect(page.get_by_role("alert")).to_contain_text("A reviewer approved the call (sam, ")
    press(page, "j")
    assert is_at(page, ids[4])
    page.goto(f"/console/queue/{ids[0]}?after={ids[3]}")
    expect(page.get_by_role("status")).to_have_count(0)


@pytest.mark.parametrize("is_signed_in_again", [False, True])
def test_an_ended_session_loses_nothing_and_decides_nothing(page, server, account, hold, is_signed_in_again):
    id = [hold(), hold()][1]
    open_call(page, id)
    page.get_by_label("Note").fill(NOTE)
    other_tab = page.context.new_page()
    other_tab.goto("/console/try")
    click(other_tab, "Sign out")
    if is_signed_in_again:
        sign_in(other_tab, server, account)
    other_tab.close()
    click(page, "Approve")
    if not is_signed_in_again:
        expect(page.get_by_role("alert")).to_contain_text("Your sign-in has ended, so nothing was decided")
        page.get_by_label("Access key").fill("tv_mistyped")
        click(page, "Sign in")
        sign_in(page, server, account)
    assert is_at(page, id)
    expect(page.get_by_role("alert")).to_contain_text("nothing was decided")
    expect(page.get_by_label("Note")).to_have_value(NOTE)
    assert "tv_" not in page.content()
    assert status(server, id) == "held"
    click(page, "Approve")
    expect(page.get_by_role("status")).to_have_text("You approved the last call, to send.")
    page.goto(f"/console/trail/{id}")
    expect(page.locator("blockquote")).to_have_text(NOTE)


def test_a_pasted_call_outlasts_the_session(page, server, account):
    page.goto("/console/try")
    page.get_by_label("A tool call as JSON").fill(call := '{"tool_name": "mine"}')
    page.context.clear_cookies()
    click(page, "Try it")
    sign_in(page, server, account)
    expect(page.get_by_label("A tool call as JSON")).to_have_value(call)


def test_a_link_outlasts_signing_in(page, server, account, hold):
    id = [hold(), hold()][1]
    for address in (f"/console/queue/{id}", "/console/trail?tool=send&tz=Europe%2FBerlin"):
        page.context.clear_cookies()
        page.goto(address)
        expect(page.get_by_label("Access key")).to_be_focused()
        sign_in(page, server, account)
        assert page.url == server.url + address


def test_typing_stays_with_its_call_and_rests_only_encrypted(page, server, account, hold):
    ids = [hold(), hold()]
    open_call(page, ids[0])
    note, text = page.get_by_label("Note"), page.get_by_label("Select text above")
    note.fill(NOTE)
    text.fill("Zorbo")
    page.keyboard.press("Escape")
    press(page, "j")
    assert (is_at(page, ids[1]), note.input_value(), text.input_value()) == (True, "", "")
    assert "quillon" not in (everything_stored(server) + server.log() + repr(page.context.storage_state())).lower()
    assert page.evaluate("sessionStorage.length") == 0
    assert desk_for(server, "sam", account).show(ids[0]).typed == {}
    press(page, "k")
    assert (note.input_value(), text.input_value()) == (NOTE, "Zorbo")

    note.fill("")
    text.fill("")
    click(page, "Try a call", "link")
    click(page, "Review", "link")
    assert (is_at(page, ids[0]), note.input_value()) == (True, "")
    assert outcomes(server, ids[0]) == ["held"]


def test_a_long_queue_is_walked_to_its_end_and_its_calls_differ(page, screen, hold):
    opening = "Dear mira@example.com, thank you for writing to us. We are sorry to hear of your trouble. " * 3
    ids = [hold(f"{opening} Order {7000 + n} is late.", subject="Your order") for n in range(1, 104)]
    open_call(page, ids[99])
    expect(page.locator("#place")).to_have_text("100 of 103")
    press(page, "j")
    click(page, "Next", "link")
    expect(page.locator("#place")).to_have_text("102 of 103")
    click(page, "Reject")
    assert is_at(page, ids[102])
    press(page, "k")
    press(page, "k")
    if screen == "phone":
        page.locator("#place").tap()
    expect(page.locator("#queue [aria-current]")).to_be_in_viewport()
    expect(page.locator("#queue .preview")).to_contain_text([f"Order {7000 + n} is" for n in range(51, 101)])
    click(page, "Later calls", "link")
    assert is_at(page, ids[100])


def test_a_long_call_starts_on_the_first_screen_with_the_decision_in_reach(page, hold):
    lines = (f"Line {n} of a long letter to mira@example.com about noodles.\n" for n in range(350))
    open_call(page, hold("".join(lines) + "Signed, Zorbo", url="x" * 300))
    approve, actions = page.get_by_role("button", name="Approve"), page.locator(".actions")
    assert box_of(page, "Line 2 ")["bottom"] < actions.bounding_box()["y"]
    assert page.locator("main").inner_text().count("Signed, Zorbo") == 1
    expect(approve).to_be_in_viewport(ratio=1)
    expect(actions).to_contain_class("covers")
    assert fits_the_width(page)

    page.evaluate("scrollTo(0, 3000)")
    expect(page.locator("#place")).to_be_in_viewport()
    page.get_by_label("Select text above").focus()
    page.keyboard.type("Zorbo")
    press(page, "Enter")
    assert page.evaluate("scrollY") == 3000
    expect(page.get_by_role("status")).to_be_in_viewport()
    expect(approve).to_be_in_viewport(ratio=1)
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    expect(actions).not_to_contain_class("covers")


def test_the_charts_labels_keep_apart(page, hold):
    hold()
    for first in ("2026-03-31", "2026-03-25", "2026-03-18", "2026-03-01", "2025-04-01"):
        page.goto(f"/console/overview?first={first}&last=2026-03-31")
        boxes = page.locator(".chart a text").evaluate_all("all => all.map((text) => text.getBoundingClientRect())")
        labels = [box for box in boxes if box["width"]]
        assert len(labels) >= 3
        assert all(one["right"] < other["left"] for one, other in pairwise(labels)), first
