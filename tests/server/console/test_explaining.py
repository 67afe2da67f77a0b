"""Why a call came out as it did, in Chromium."""

import json

from tests.browser import click, expect, fits_the_width
from tests.server.console.auditing import servers, try_call  # noqa: F401
from toolveil.evaluation.cases import load_cases

BODY = 'Order number 415-555-0137 is late, says mira@example.com. Codeword "<b>soup</b>".'


def test_a_trial_is_explained_and_saved_as_a_corrected_case(page, server):
    try_call(page, json.dumps({"tool_name": "send", "arguments": {"body": BODY}}))
    find, miss = (
        page.locator("#findings .point", has_text="EMAIL"),
        page.locator("#near-misses .point", has_text="0137"),
    )
    expect(find).to_contain_text("Found by rules (email)")
    expect(miss).to_contain_text("the words before it name something harmless")
    miss.get_by_text("To redact it").click()
    expect(miss.locator("pre")).to_have_text("[custom.PHONE]\n" + r"pattern = '\b\d{3}-\d{3}-\d{4}\b'")
    assert fits_the_width(page)

    miss.get_by_label("This is personal").check()
    find.get_by_label("This is harmless").check()
    page.get_by_label("Other values that were missed").fill("late")
    click(page, "Download the case")
    expect(page.get_by_role("alert")).to_contain_text("CATEGORY=text")
    page.get_by_label("Other values that were missed").fill("SECRET=is late")
    click(page, "Explain them")
    expect(page.locator("#near-misses .point", has_text="is late")).to_contain_text("no detector came close")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the case").click()
    [case] = load_cases([download.value.path()])
    labelled = {BODY[label.start : label.end]: label.category for label in case.pii}
    assert (case.tool_name, case.arguments) == ("send", {"body": BODY})
    assert labelled.items() >= {"415-555-0137": "PHONE", "is late": "SECRET"}.items()
    assert "mira@example.com" not in labelled
    assert "555-0137" not in server.log()
