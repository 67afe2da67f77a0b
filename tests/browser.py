"""Real Chromium. Any script error, dialog, breach of the content security policy or outside request fails a test."""

import shutil
from contextlib import contextmanager

import pytest

from tests.parts import need, need_module

_PATIENCE_MS = 120_000
SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True},
}


# For one module only: Playwright keeps an event loop running in this thread.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    need_module("playwright")
    need(chromium, "Chromium")
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        expect.set_options(timeout=_PATIENCE_MS)
        yield playwright.chromium.launch(executable_path=chromium)


@contextmanager
def watched_page(browser, screen, site, **options):
    """A page that may load only what is under `site`."""
    trouble = []

    def note_error(message):
        # A refusal has a status of 4xx and a page that explains it. A 5xx is trouble.
        if message.type == "error" and "responded with a status of 4" not in message.text:
            trouble.append(message.text)

    with browser.new_context(base_url=site, **SCREENS[screen] | options) as context:
        context.set_default_timeout(_PATIENCE_MS)
        context.expose_function("noteTrouble", lambda what: trouble.append(what))
        context.add_init_script("addEventListener('securitypolicyviolation', e => noteTrouble(e.violatedDirective))")
        context.on("request", lambda request: request.url.startswith(site) or trouble.append(request.url))
        context.on("weberror", lambda error: trouble.append(error.error.message))
        context.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        context.on("console", note_error)
        yield context.new_page()
    assert trouble == []


def expect(subject):
    """Playwright's, which a module can import where Playwright is missing."""
    from playwright.sync_api import expect

    return expect(subject)


def press(page, key):
    """A key that leads to another page."""
    with page.expect_event("load"):
        page.keyboard.press(key)


def click(page, name, role="button"):
    """A button or link that leads to another page."""
    with page.expect_event("load"):
        page.get_by_role(role, name=name, exact=True).click()


def fits_the_width(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
